//! One piece of work's entry in the ledger, and the permits it holds.

use core::mem;
use core::ops::Deref;

use anysem_core::{AcquireError, SemaphorePermit};

use super::Pool;
use super::ledger::{Ledger, Stage};

/// The priority of work that reached the head of the line just as the pool was paused or shrunk,
/// and so goes back to the head.
pub(super) const HEAD_OF_LINE: i8 = i8::MAX;

/// Whatever stage it is dropped in, it leaves the books right.
pub(crate) struct Ticket<P: Deref<Target = Pool>> {
    pool: P,
    entry: Entry,
}

struct Entry {
    stage: Stage,
    /// Permits taken from the semaphore. They count as running only in [`Stage::Running`].
    slots: usize,
}

impl Entry {
    const OUTSIDE: Self = Self {
        stage: Stage::Outside,
        slots: 0,
    };

    fn keep(&mut self, permit: SemaphorePermit<'_>) {
        self.slots = permit.num_permits();
        permit.forget();
    }

    #[inline]
    fn move_to(&mut self, stage: Stage, ledger: &mut Ledger) {
        ledger.shift(mem::replace(&mut self.stage, stage), stage, self.slots);
    }

    fn return_slots(&mut self, ledger: &mut Ledger) {
        ledger.issued -= mem::take(&mut self.slots);
    }
}

impl<P: Deref<Target = Pool>> Ticket<P> {
    /// A ticket that the pool does not know of yet.
    pub(super) fn new(pool: P) -> Self {
        Self {
            pool,
            entry: Entry::OUTSIDE,
        }
    }

    /// A ticket that keeps the pool from being idle.
    #[inline]
    pub(crate) fn unfinished(pool: P) -> Self {
        let mut entry = Entry::OUTSIDE;
        // Nothing follows from this change, so it can skip `Pool::update`.
        (pool.ledger).with(|ledger| entry.move_to(Stage::Resting, ledger));
        Self { pool, entry }
    }

    pub(super) fn pool(&self) -> &P {
        &self.pool
    }

    /// Takes a slot if one is free and nobody is queued. [`Self::start`] comes next.
    #[inline]
    pub(super) fn try_take(&mut self) -> bool {
        let taken = self.pool.slots.try_acquire();
        taken.map(|permit| self.entry.keep(permit)).is_ok()
    }

    /// Takes over the slots that the pool's semaphore granted. [`Self::start`] comes next.
    pub(super) fn take(&mut self, granted: Result<SemaphorePermit<'_>, AcquireError>) {
        self.entry
            .keep(granted.expect("a pool never closes its semaphore"));
    }

    pub(super) fn join_queue(&mut self) {
        (self.pool).update(|ledger| self.entry.move_to(Stage::Queued, ledger));
    }

    /// Starts running on the slots it took. Fails, and gives them back, if a pause or a lower
    /// limit has come in between.
    #[inline]
    pub(super) fn start(&mut self) -> bool {
        self.pool.update(|ledger| {
            let fits = ledger.running + self.entry.slots <= ledger.capacity();
            if fits {
                self.entry.move_to(Stage::Running, ledger);
            } else {
                self.entry.return_slots(ledger);
            }
            fits
        })
    }

    /// Moves everything to a ticket with another handle on the same pool.
    pub(super) fn transfer<Q: Deref<Target = Pool>>(&mut self, pool: Q) -> Ticket<Q> {
        Ticket {
            pool,
            entry: mem::replace(&mut self.entry, Entry::OUTSIDE),
        }
    }
}

impl<P: Deref<Target = Pool>> Drop for Ticket<P> {
    #[inline]
    fn drop(&mut self) {
        if self.entry.stage != Stage::Outside || self.entry.slots > 0 {
            self.pool.update(|ledger| {
                self.entry.move_to(Stage::Outside, ledger);
                self.entry.return_slots(ledger);
            });
        }
    }
}
