//! A barging acquire that had to queue: it is served, or woken to claim an offer.

use core::pin::Pin;
use core::task::{Poll, Waker, ready};

use super::BargingSemaphore;
use super::state::Head;
use crate::AcquireError;
use crate::acquire::{cancel, register};
use crate::engine::{State, Waiter};
use crate::unwind::Finally;

/// The priorities in the queue: a waiter that missed its offer goes back to the front.
const ARRIVAL: i8 = 0;
const MISSED: i8 = 1;

impl Head {
    pub(super) fn of(waiter: &Waiter) -> Self {
        Self {
            permits: waiter.weight(),
            missed_an_offer: waiter.priority() == MISSED,
        }
    }
}

pub(super) struct Wait {
    waiter: Waiter,
    /// The count of overtakes when it last found its permits gone.
    overtakes: usize,
}

impl Wait {
    #[inline]
    pub(super) fn new(permits: usize) -> Self {
        Self {
            waiter: Waiter::new(permits, ARRIVAL),
            overtakes: 0,
        }
    }

    /// Takes the permits once it can.
    ///
    /// # Safety
    ///
    /// The caller always passes the same semaphore. Unless this has returned `Ok`, it calls
    /// `cancel` before it drops the wait (I4). After either, it does not call this again.
    pub(super) unsafe fn poll(
        self: Pin<&mut Self>,
        semaphore: &BargingSemaphore,
        waker: &Waker,
    ) -> Poll<Result<(), AcquireError>> {
        // SAFETY: the waiter is not moved, and is overwritten only once it is settled.
        let this = unsafe { self.get_unchecked_mut() };
        let BargingSemaphore { state, queue, .. } = semaphore;
        let permits = this.waiter.weight();
        let fail_if_closed = || {
            if semaphore.is_closed() {
                Err(AcquireError(()))
            } else {
                Ok(())
            }
        };
        let serve_afterwards = || Finally(|| semaphore.release(0));

        if matches!(this.waiter.state(), State::NEW | State::WAITING) {
            let _serve = serve_afterwards();
            // SAFETY: passed on to the caller.
            ready!(unsafe { register(queue, &this.waiter, waker) })?;
        }
        fail_if_closed()?;
        if this.waiter.state() == State::SERVED || state.claim(permits) {
            return Poll::Ready(Ok(()));
        }

        // Cloned first: from `miss` until it is queued again, nobody else is served.
        let waker = waker.clone();
        // If it was overtaken just now, another release is likely soon, and to yield is cheaper than
        // to sleep and be woken. The bound on overtakes bounds these yields too.
        let overtakes = state.peek().overtakes();
        if overtakes > this.overtakes || !state.miss(permits) {
            this.overtakes = overtakes;
            waker.wake();
            return Poll::Pending;
        }
        let _serve = serve_afterwards();
        this.waiter = Waiter::new(permits, MISSED);
        // SAFETY: that waiter is new and pinned, and the caller keeps I4.
        unsafe { queue.enqueue(&this.waiter, waker.into()) };
        // A closed queue does not take the waiter, and does not wake it.
        fail_if_closed()?;
        Poll::Pending
    }

    /// Leaves the queue, and gives back whatever it was served or offered.
    ///
    /// # Safety
    ///
    /// As `poll` says. It is called once.
    #[inline(never)]
    pub(super) unsafe fn cancel(&self, semaphore: &BargingSemaphore) {
        let waiter = &self.waiter;
        let _give_back = Finally(|| {
            let has_offer = waiter.state() == State::OFFERED || waiter.priority() == MISSED;
            let has_permits =
                waiter.state() == State::SERVED || (has_offer && semaphore.state.withdraw());
            semaphore.release(if has_permits { waiter.weight() } else { 0 });
        });
        // SAFETY: passed on to the caller.
        unsafe { cancel(&semaphore.queue, waiter) };
    }
}
