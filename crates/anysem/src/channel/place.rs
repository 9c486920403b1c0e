//! A receiver's place in line.

use core::ops::Deref;

use super::shared::Shared;

/// Counts a receiver as waiting. It must outlive that receiver's acquire of `Shared::values`.
pub(super) struct Place<T, S: Deref<Target = Shared<T>>>(Option<S>);

impl<T, S: Deref<Target = Shared<T>> + Clone> Place<T, S> {
    pub(super) fn new(shared: &S) -> Self {
        let is_owed = shared.join_line();
        // First, since the permit may run a waker that panics.
        let place = Self(Some(shared.clone()));
        shared.values.add_permits(usize::from(is_owed));
        place
    }

    /// Takes a value, once the acquire has failed or its permit has been forgotten.
    pub(super) fn pop(mut self) -> Option<T> {
        self.0.take()?.leave_line_with_value()
    }
}

impl<T, S: Deref<Target = Shared<T>>> Drop for Place<T, S> {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.leave_line();
        }
    }
}
