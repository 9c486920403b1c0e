//! What a waiter wakes: a task, or a parked thread.

use core::task::Waker;

use crate::sync::thread::Thread;
use crate::unwind;

pub(crate) enum WakeHandle {
    Task(Waker),
    /// Not wrapped in a waker, which would allocate.
    #[allow(dead_code, reason = "nothing parks on bare metal")]
    Thread(Thread),
}

impl From<Waker> for WakeHandle {
    #[inline]
    fn from(waker: Waker) -> Self {
        Self::Task(waker)
    }
}

impl WakeHandle {
    #[inline]
    pub(super) fn will_wake(&self, waker: &Waker) -> bool {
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
