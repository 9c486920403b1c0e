//! The jobs of one key at one priority.

use alloc::collections::BTreeMap;

use smallvec::SmallVec;

use super::heap::Handle;
use super::list::{Entries, FlowList, PlaceList};
use super::shares::Account;
use super::slab::Id;
use crate::limiter::demand::Class;
use crate::rate::time::Nanos;

pub(super) struct Flow {
    pub(super) priority: i8,
    /// Its key's flow of the next lower priority.
    pub(super) next: Option<Id>,
    pub(super) account: Account,
    /// In whatever state.
    pub(super) jobs: FlowList,
    pub(super) backing_off: usize,
    pub(super) lanes: SmallVec<[Lane; 1]>,
    /// When its last job left, if it has none.
    pub(super) idle_since: Nanos,
}

impl Flow {
    #[inline]
    pub(super) fn new(priority: i8, next: Option<Id>, account: Account) -> Self {
        Self {
            priority,
            next,
            account,
            jobs: FlowList::default(),
            backing_off: 0,
            lanes: SmallVec::new(),
            idle_since: 0,
        }
    }

    /// The index of the lane for such jobs, which is added if there is none.
    #[inline]
    pub(super) fn find_lane(&mut self, class: Class, is_evictable: bool) -> usize {
        let is_it = |lane: &Lane| lane.class == class && lane.is_evictable == is_evictable;
        self.lanes.iter().position(is_it).unwrap_or_else(|| {
            self.lanes.push(Lane {
                class,
                is_evictable,
                arrived: PlaceList::default(),
                returned: BTreeMap::new(),
                listing: Handle::default(),
            });
            self.lanes.len() - 1
        })
    }
}

/// The queued jobs of a flow that are alike in whom they may pass and whether they may be evicted.
/// So only the first of each lane needs looking at.
pub(super) struct Lane {
    pub(super) class: Class,
    pub(super) is_evictable: bool,
    arrived: PlaceList,
    /// Jobs that came back to a place before the last, by their numbers. Finding such a place in
    /// the list would take a search.
    returned: BTreeMap<u64, Id>,
    pub(super) listing: Handle,
}

impl Lane {
    /// The oldest job's number, and that job.
    #[inline]
    pub(super) fn first(&self, entries: &Entries) -> Option<(u64, Id)> {
        let arrived = self.arrived.front.map(|id| (entries[id].number, id));
        match self.returned.first_key_value() {
            Some((&number, &id)) if arrived.is_none_or(|it| number < it.0) => Some((number, id)),
            _ => arrived,
        }
    }

    /// Returns whether the job is now the first.
    #[inline]
    pub(super) fn insert(&mut self, entries: &mut Entries, id: Id, number: u64) -> bool {
        if self
            .arrived
            .back
            .is_none_or(|last| entries[last].number < number)
        {
            self.arrived.push_back(entries, id);
        } else {
            self.returned.insert(number, id);
        }
        self.first(entries).is_some_and(|first| first.1 == id)
    }

    #[inline]
    pub(super) fn remove(&mut self, entries: &mut Entries, id: Id) {
        if self.returned.is_empty() || self.returned.remove(&entries[id].number).is_none() {
            self.arrived.remove(entries, id);
        }
    }
}
