//! Blocking a thread until a waiter is settled.
//!
//! Not with `parking_lot`, whose unpark can allocate and can wait for a stopped thread.

use super::waiter::{State, Waiter};
use super::wake_handle::WakeHandle;
use crate::sync::thread;

impl WakeHandle {
    pub(crate) fn this_thread() -> Self {
        Self::Thread(thread::current())
    }
}

impl Waiter {
    /// Blocks on a waiter whose wake handle is this thread.
    pub(crate) fn park_until_settled(&self) {
        if self.state() != State::WAITING {
            return;
        }
        while self.state() == State::WAITING {
            thread::park();
        }
        // Parking may have used up a wake-up meant for an executor further up this stack.
        thread::current().unpark();
    }
}
