//! Blocking a thread for a limited time.

use core::task::Poll;
use core::time::Duration;

use crate::AcquireTimeoutError;
use crate::acquire::Acquiring;
use crate::engine::Waiter;
use crate::permit::{Handle, Permit};

impl<H: Handle> Acquiring<H> {
    pub(crate) fn block_for(self, limit: Duration) -> Result<Permit<H>, AcquireTimeoutError> {
        match self.block_with(|waiter| park_for(waiter, limit)) {
            Poll::Ready(result) => result.map_err(|_| AcquireTimeoutError::Closed),
            Poll::Pending => Err(AcquireTimeoutError::TimedOut),
        }
    }
}

/// Parks until `waiter` is settled or `limit` has passed.
#[cfg(not(all(loom, feature = "loom")))]
fn park_for(waiter: &Waiter, limit: Duration) {
    use crate::engine::State;
    use std::{thread, time::Instant};

    let start = Instant::now();
    let mut left = limit;
    while waiter.state() == State::WAITING && !left.is_zero() {
        thread::park_timeout(left);
        left = limit.saturating_sub(start.elapsed());
    }
    // Parking may have used up a wake-up meant for an executor further up this stack.
    thread::current().unpark();
}

/// loom has no clock. The time runs out at once, and the model tries the grant before and after.
#[cfg(all(loom, feature = "loom"))]
fn park_for(_waiter: &Waiter, _limit: Duration) {}
