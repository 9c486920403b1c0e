//! The guard that counts one piece of work in its pool.

use core::mem;
use core::ops::Deref;
use core::task::Waker;

use anysem_core::diagnostics::Trace;
use anysem_core::{AcquireError, SemaphorePermit};

use super::Pool;
use super::state::Stage;

/// What a job holds while it runs.
pub(crate) trait JobGuard {
    /// Calls `poll`, and tells diagnostics that what it waits for keeps this guard held.
    fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R;
}

/// The priority of work that was granted a permit just before the pool was paused or shrunk, and so
/// goes back to the head of the queue.
pub(super) const HEAD_OF_QUEUE: i8 = i8::MAX;

/// Dropping it takes the work out of the pool's counts, and frees its slot if it has one.
pub(crate) struct Registration<P: Deref<Target = Pool>> {
    pool: P,
    stage: Stage,
    pub(super) trace: Trace,
}

impl<P: Deref<Target = Pool>> Registration<P> {
    /// Work that the pool does not count yet.
    pub(super) fn new(pool: P, trace: Trace) -> Self {
        let stage = Stage::Unregistered;
        Self { pool, stage, trace }
    }

    /// Work that keeps the pool from being idle.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(crate) fn unfinished(pool: P) -> Self {
        let mut stage = Stage::Unregistered;
        // Nothing follows from this change, so it can skip `Pool::update`.
        pool.state
            .with(|state| state.change_stage(&mut stage, Stage::Unfinished));
        Self {
            pool,
            stage,
            trace: Trace::here(),
        }
    }

    /// Records it as a holder, for the task of `waker` or else for this thread.
    #[inline(always)]
    pub(super) fn trace_holding(&mut self, waker: Option<&Waker>) {
        self.trace.holding(&self.pool.resource, 1, waker);
    }

    pub(super) fn pool(&self) -> &P {
        &self.pool
    }

    pub(super) fn join_queue(&mut self) {
        self.pool
            .update(|state| state.change_stage(&mut self.stage, Stage::Queued));
    }

    /// Starts running if a slot is free and nobody is queued.
    #[inline]
    pub(super) fn try_start(&mut self) -> bool {
        let permit = self.pool.slots.try_acquire();
        permit.map(SemaphorePermit::forget).is_ok() && self.start()
    }

    /// Starts running on a permit that the pool's semaphore granted. Fails if a pause or a lower
    /// limit has come since.
    #[inline]
    pub(super) fn start_with(&mut self, grant: Result<SemaphorePermit<'_>, AcquireError>) -> bool {
        grant.expect("a pool never closes its semaphore").forget();
        self.start()
    }

    /// The caller has forgotten one permit.
    #[inline]
    fn start(&mut self) -> bool {
        self.pool.update(|state| {
            let fits = state.running < state.capacity();
            if fits {
                state.change_stage(&mut self.stage, Stage::Running);
            } else {
                state.permits -= 1;
            }
            fits
        })
    }

    /// Moves the work to a registration with another handle on the same pool.
    pub(super) fn transfer<Q: Deref<Target = Pool>>(&mut self, pool: Q) -> Registration<Q> {
        let stage = mem::replace(&mut self.stage, Stage::Unregistered);
        Registration {
            pool,
            stage,
            trace: self.trace.take(),
        }
    }
}

impl<P: Deref<Target = Pool>> JobGuard for Registration<P> {
    #[inline(always)]
    fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R {
        self.trace.run_job(waker, poll)
    }
}

impl<P: Deref<Target = Pool>> Drop for Registration<P> {
    #[inline]
    fn drop(&mut self) {
        if self.stage != Stage::Unregistered {
            self.pool
                .update(|state| state.change_stage(&mut self.stage, Stage::Unregistered));
        }
    }
}
