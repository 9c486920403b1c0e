//! The form that keeps an `Arc` of the mutex, and so can move into a spawned task.

use alloc::sync::Arc;
use core::marker::PhantomData;

use super::{Mutex, guard_access, never_closed};
use crate::acquire::{Acquiring, acquire_future};
use crate::engine::Engine;
use crate::permit::{Handle, Permit};

impl<T: ?Sized> Handle for Arc<Mutex<T>> {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.engine
    }
}

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl<T: ?Sized> Mutex<T> {
    /// Like [`lock`](Self::lock), for a guard that keeps the mutex alive.
    #[inline]
    pub fn lock_owned(self: Arc<Self>) -> LockOwned<T> {
        LockOwned(Acquiring::new(self, 1, 0))
    }
}

/// The future of [`Mutex::lock_owned`]. It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct LockOwned<T: ?Sized>(Acquiring<Arc<Mutex<T>>>);

acquire_future!(
    [T: ?Sized] LockOwned<T> => OwnedMutexGuard<T>,
    |result| OwnedMutexGuard(never_closed(result), PhantomData)
);

/// A [`MutexGuard`](crate::MutexGuard) that keeps its mutex alive. Dropping this unlocks it.
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
// The box stands for the value: `Sync` only if that is, and always `Unpin`.
pub struct OwnedMutexGuard<T: ?Sized>(Permit<Arc<Mutex<T>>>, PhantomData<alloc::boxed::Box<T>>);

guard_access!(OwnedMutexGuard<T>);
