//! One piece of work's entry in the ledger, and the permits it holds.

use core::mem;
use core::ops::Deref;

use anysem_core::{AcquireError, SemaphorePermit};

use super::Pool;
use super::ledger::{Ledger, Stage};

/// The priority of work that reached the head of the line just as the pool was paused or shrunk,
/// and so goes back to the head.
pub(crate) const HEAD_OF_LINE: i8 = i8::MAX;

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
    pub(crate) fn new(pool: P) -> Self {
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

    pub(crate) fn pool(&self) -> &P {
        &self.pool
    }

    /// Does what dropping it would.
    #[inline]
    pub(crate) fn leave(&mut self) {
        if self.entry.stage != Stage::Outside || self.has_slots() {
            self.release(Stage::Outside);
        }
    }

    pub(crate) fn has_slots(&self) -> bool {
        self.entry.slots > 0
    }

    /// Gives back its slots, but stays unfinished.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(crate) fn rest(&mut self) {
        self.release(Stage::Resting);
    }

    /// Takes `weight` slots if they are free and nobody is queued. [`Self::start`] comes next.
    #[inline]
    pub(crate) fn try_take(&mut self, weight: usize) -> bool {
        let taken = self.pool.slots.request(weight).try_acquire();
        taken.map(|permit| self.entry.keep(permit)).is_ok()
    }

    /// Takes over the slots that the pool's semaphore granted. [`Self::start`] comes next.
    pub(crate) fn take(&mut self, granted: Result<SemaphorePermit<'_>, AcquireError>) {
        self.entry
            .keep(granted.expect("a pool never closes its semaphore"));
    }

    /// Counts as queued, unless `max_queue` others already do.
    pub(crate) fn join_queue(&mut self, max_queue: usize) -> bool {
        self.pool.update(|ledger| {
            let has_room = ledger.queued < max_queue;
            if has_room {
                self.entry.move_to(Stage::Queued, ledger);
            }
            has_room
        })
    }

    /// Starts running on the slots it took. Fails, and gives them back, if a pause or a lower
    /// limit has come in between.
    #[inline]
    pub(crate) fn start(&mut self) -> bool {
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
    pub(crate) fn transfer<Q: Deref<Target = Pool>>(&mut self, pool: Q) -> Ticket<Q> {
        Ticket {
            pool,
            entry: mem::replace(&mut self.entry, Entry::OUTSIDE),
        }
    }

    fn release(&mut self, stage: Stage) {
        self.pool.update(|ledger| {
            self.entry.move_to(stage, ledger);
            self.entry.return_slots(ledger);
        });
    }
}

impl<P: Deref<Target = Pool>> Drop for Ticket<P> {
    fn drop(&mut self) {
        self.leave();
    }
}
