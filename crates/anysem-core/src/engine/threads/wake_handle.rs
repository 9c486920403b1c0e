//! What a waiter wakes, where there are threads: a task or a parked thread.

use core::task::Waker;

use crate::engine::{State, Waiter};
use crate::sync::thread::{self, Thread};
use crate::unwind;

pub(crate) enum WakeHandle {
    Task(Waker),
    /// Not wrapped in a waker, which would allocate.
    Thread(Thread),
}

impl From<Waker> for WakeHandle {
    #[inline]
    fn from(waker: Waker) -> Self {
        Self::Task(waker)
    }
}

impl WakeHandle {
    pub(crate) fn this_thread() -> Self {
        Self::Thread(thread::current())
    }

    #[inline]
    pub(in crate::engine) fn will_wake(&self, waker: &Waker) -> bool {
        matches!(self, Self::Task(own) if own.will_wake(waker))
    }

    #[inline]
    pub(super) fn wake(self) {
        match self {
            Self::Task(waker) => unwind::wake(waker),
            Self::Thread(thread) => unpark(thread),
        }
    }
}

#[cold]
fn unpark(thread: Thread) {
    thread.unpark();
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
