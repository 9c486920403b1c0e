//! A slab that gives its memory back, whichever entries stay behind.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};

use slab::Slab;

const PAGE_SIZE: usize = 512;

/// Names an entry until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) NonZeroU32);

impl Id {
    /// That of the first entry in a new slab.
    pub(super) const FIRST: Self = Self(NonZeroU32::MIN);

    #[inline]
    fn at(position: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(position as u32))
    }

    #[inline]
    fn position(self) -> usize {
        (self.0.get() - 1) as usize
    }
}

/// Its entries are in pages. The first is kept, and the others are freed as they empty.
pub(super) struct PagedSlab<T> {
    first: Slab<T>,
    later: Vec<Slab<T>>,
    /// The lowest is filled first, so that high pages drain.
    with_room: BinaryHeap<Reverse<usize>>,
    /// The page that emptied last. It is freed only when another does, so that a size that hovers
    /// around a page's edge does not allocate each time.
    spare: usize,
}

impl<T> Default for PagedSlab<T> {
    fn default() -> Self {
        Self {
            first: Slab::new(),
            later: Vec::new(),
            with_room: BinaryHeap::new(),
            spare: 0,
        }
    }
}

/// The page among the later ones, and the index in it.
fn locate(id: Id) -> (usize, usize) {
    let position = id.position().wrapping_sub(PAGE_SIZE);
    (position / PAGE_SIZE, position % PAGE_SIZE)
}

impl<T> PagedSlab<T> {
    pub(super) fn get(&self, id: Id) -> Option<&T> {
        let (page, index) = locate(id);
        let later = || self.later.get(page)?.get(index);
        self.first.get(id.position()).or_else(later)
    }

    #[inline]
    pub(super) fn insert(&mut self, value: T) -> Id {
        if self.first.len() < PAGE_SIZE {
            return Id::at(self.first.insert(value));
        }
        self.insert_later(value)
    }

    #[cold]
    fn insert_later(&mut self, value: T) -> Id {
        if self.with_room.is_empty() {
            let fits = (self.later.len() + 2) * PAGE_SIZE < u32::MAX as usize;
            assert!(fits, "a limiter cannot hold 2^32 jobs or keys");
            self.with_room.push(Reverse(self.later.len()));
            self.later.push(Slab::with_capacity(PAGE_SIZE));
        }
        let page = self.with_room.as_slice()[0].0;
        let index = self.later[page].insert(value);
        if self.later[page].len() == PAGE_SIZE {
            self.with_room.pop();
        }
        Id::at((page + 1) * PAGE_SIZE + index)
    }

    #[inline]
    pub(super) fn remove(&mut self, id: Id) -> T {
        if id.position() < PAGE_SIZE {
            return self.first.remove(id.position());
        }
        self.remove_later(id)
    }

    #[cold]
    fn remove_later(&mut self, id: Id) -> T {
        let (page, index) = locate(id);
        let len = self.later[page].len();
        if len == PAGE_SIZE {
            self.with_room.push(Reverse(page));
        } else if len == 1 {
            let previous = &mut self.later[core::mem::replace(&mut self.spare, page)];
            if previous.is_empty() {
                *previous = Slab::new();
            }
        }
        self.later[page].remove(index)
    }
}

#[cold]
fn later<T>(pages: &[Slab<T>], id: Id) -> &T {
    let (page, index) = locate(id);
    &pages[page][index]
}

#[cold]
fn later_mut<T>(pages: &mut [Slab<T>], id: Id) -> &mut T {
    let (page, index) = locate(id);
    &mut pages[page][index]
}

impl<T> Index<Id> for PagedSlab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        let first = self.first.get(id.position());
        first.unwrap_or_else(|| later(&self.later, id))
    }
}

impl<T> IndexMut<Id> for PagedSlab<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        let first = self.first.get_mut(id.position());
        first.unwrap_or_else(|| later_mut(&mut self.later, id))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn pages_are_filled_from_the_lowest_and_all_but_one_are_freed_when_empty() {
        let mut slab = PagedSlab::default();
        for _ in 0..2 {
            let ids = Vec::from_iter((0..4 * PAGE_SIZE).map(|value| slab.insert(value)));
            // From each page in turn, so that they empty one right after the other.
            for value in (0..ids.len()).map(|it| it % 4 * PAGE_SIZE + it / 4) {
                let id = ids[value];
                assert_eq!(id.position() / PAGE_SIZE, value / PAGE_SIZE);
                assert_eq!((slab.get(id), slab[id]), (Some(&value), value));
                assert_eq!((slab.remove(id), slab.get(id)), (value, None));
            }
            let is_kept = slab.later.iter().map(|page| page.capacity() > 0);
            assert!(is_kept.eq([false, false, true]));
        }
    }
}
