//! A receiver that waits for a value.

use core::borrow::Borrow;

use anysem_core::{AcquireError, Semaphore};

use super::shared::{Queue, Shared};

/// A reference to a channel, borrowed or counted.
pub(super) trait Handle: Clone {
    type Queue: Queue;

    fn shared(&self) -> &Shared<Self::Queue, impl Borrow<Semaphore>>;
}

impl<Q: Queue, S: Borrow<Semaphore>> Handle for &Shared<Q, S> {
    type Queue = Q;

    fn shared(&self) -> &Shared<Q, impl Borrow<Semaphore>> {
        self
    }
}

/// Counts a receiver as waiting. It must outlive that receiver's acquire of `Shared::values`.
pub(super) struct Waiter<H: Handle>(Option<H>);

impl<T, H: Handle<Queue: Queue<Value = T>>> Waiter<H> {
    pub(super) fn new(channel: &H) -> Self {
        let shared = channel.shared();
        let is_owed = shared.add_waiter();
        // First, since the permit may run a waker that panics.
        let waiter = Self(Some(channel.clone()));
        shared.values().add_permits(usize::from(is_owed));
        waiter
    }

    /// Takes a value, once the acquire's permit has been forgotten. After the end, which fails the
    /// acquire, it takes whatever is left.
    pub(super) fn pop(mut self, _acquired: Result<(), AcquireError>) -> Option<T> {
        self.0.take()?.shared().remove_waiter_and_pop()
    }
}

impl<H: Handle> Drop for Waiter<H> {
    fn drop(&mut self) {
        if let Some(channel) = &self.0 {
            channel.shared().remove_waiter();
        }
    }
}
