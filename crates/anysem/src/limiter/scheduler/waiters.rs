//! Where the waiting jobs are kept.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};
use core::time::Duration;

use super::slab::{Id, KEPT, Pages};
use super::waiter::Waiter;
use crate::limiter::demand::Demand;

/// A [`PagedSlab`](super::slab::PagedSlab) whose vacant entries keep their last contents. So an
/// entry can be written without being read, and [reused](Waiter::reuse) without being written.
#[repr(C)]
pub(super) struct Waiters {
    first_vacant: Option<Id>,
    overflow: Pages<Waiter>,
    kept: Vec<Waiter>,
}

impl Waiters {
    pub(super) fn new() -> Self {
        Self {
            first_vacant: None,
            overflow: Pages::new(),
            kept: Vec::new(),
        }
    }

    /// Adds one that is queued, but in no list yet.
    #[inline(always)]
    pub(super) fn insert(&mut self, demand: &Demand, key: Id, number: u64, now: Duration) -> Id {
        let Some(id) = self.first_vacant else {
            return self.grow(Waiter::new(demand, key, number, now));
        };
        let waiter = &mut self.kept[id.position()];
        self.first_vacant = *waiter.next_vacant();
        waiter.reuse(demand, key, number, now);
        id
    }

    #[inline(never)]
    fn grow(&mut self, waiter: Waiter) -> Id {
        if self.kept.len() == KEPT {
            return self.overflow.insert(waiter);
        }
        self.kept.push(waiter);
        Id::at(self.kept.len() - 1)
    }

    /// Its waker must have been taken, to be dropped outside the lock.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) {
        debug_assert!(self[id].waker.is_none());
        match self.kept.get_mut(id.position()) {
            Some(waiter) => *waiter.next_vacant() = self.first_vacant.replace(id),
            None => drop(self.overflow.remove(id)),
        }
    }
}

impl Index<Id> for Waiters {
    type Output = Waiter;

    #[inline(always)]
    fn index(&self, id: Id) -> &Waiter {
        (self.kept.get(id.position())).unwrap_or_else(|| self.overflow.get(id))
    }
}

impl IndexMut<Id> for Waiters {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Waiter {
        (self.kept.get_mut(id.position())).unwrap_or_else(|| self.overflow.get_mut(id))
    }
}
