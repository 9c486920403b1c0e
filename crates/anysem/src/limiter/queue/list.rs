//! Doubly linked lists of jobs.

use super::entry::{Entry, Links};
use super::slab::{Id, PagedSlab};

pub(super) type Entries = PagedSlab<Entry>;

/// A lane, or the offers.
pub(super) type PlaceList = List<0>;
/// The jobs that wait, by arrival.
pub(super) type ArrivalList = List<1>;
/// The jobs of one flow, in whatever state.
pub(super) type FlowList = List<2>;

/// A list through one pair of each entry's links.
#[derive(Clone, Copy, Default)]
pub(super) struct List<const LINKS: usize> {
    pub(super) front: Option<Id>,
    pub(super) back: Option<Id>,
}

impl<const LINKS: usize> List<LINKS> {
    #[inline]
    pub(super) fn after(entries: &Entries, id: Id) -> Option<Id> {
        entries[id].links[LINKS].next
    }

    #[inline]
    pub(super) fn before(entries: &Entries, id: Id) -> Option<Id> {
        entries[id].links[LINKS].previous
    }

    #[inline]
    pub(super) fn push_back(&mut self, entries: &mut Entries, id: Id) {
        let previous = self.back.replace(id);
        entries[id].links[LINKS] = Links {
            previous,
            next: None,
        };
        *self.link_after(entries, previous) = Some(id);
    }

    #[inline]
    pub(super) fn remove(&mut self, entries: &mut Entries, id: Id) {
        let Links { previous, next } = entries[id].links[LINKS];
        *self.link_after(entries, previous) = next;
        match next {
            Some(next) => entries[next].links[LINKS].previous = previous,
            None => self.back = previous,
        }
    }

    #[inline]
    fn link_after<'a>(
        &'a mut self,
        entries: &'a mut Entries,
        id: Option<Id>,
    ) -> &'a mut Option<Id> {
        match id {
            Some(id) => &mut entries[id].links[LINKS].next,
            None => &mut self.front,
        }
    }
}
