//! A receiver that waits for a value.

use core::ops::Deref;

use anysem_core::AcquireError;

use super::shared::Shared;

/// Counts a receiver as waiting. It must outlive that receiver's acquire of `Shared::values`.
pub(super) struct Waiter<T, S: Deref<Target = Shared<T>>>(Option<S>);

impl<T, S: Deref<Target = Shared<T>> + Clone> Waiter<T, S> {
    pub(super) fn new(shared: &S) -> Self {
        let is_owed = shared.add_waiter();
        // First, since the permit may run a waker that panics.
        let waiter = Self(Some(shared.clone()));
        shared.values.add_permits(usize::from(is_owed));
        waiter
    }

    /// Takes a value, once the acquire's permit has been forgotten. After the end, which fails the
    /// acquire, it takes whatever is left.
    pub(super) fn pop(mut self, _acquired: Result<(), AcquireError>) -> Option<T> {
        self.0.take()?.remove_waiter_and_pop()
    }
}

impl<T, S: Deref<Target = Shared<T>>> Drop for Waiter<T, S> {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.remove_waiter();
        }
    }
}
