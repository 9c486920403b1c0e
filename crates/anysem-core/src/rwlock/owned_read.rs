//! Reading through an `Arc` of the lock, with a guard that can move into a spawned task.

use alloc::sync::Arc;
use core::marker::PhantomData;

use super::RwLock;
use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::guard::{ReadGuard, guard_traits, never_closed};
use crate::permit::Permit;

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl<T: ?Sized> RwLock<T> {
    /// Like [`read`](Self::read), for a guard that keeps the lock alive. [`OwnedRwLockReadGuard`]
    /// has an example.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes the lock on if it was granted.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn read_owned(self: Arc<Self>) -> ReadLockOwned<T> {
        ReadLockOwned(Acquiring::new(self, 1, 0))
    }

    /// Like [`try_read`](Self::try_read), for a guard that keeps the lock alive.
    ///
    /// # Errors
    ///
    /// If a writer holds the lock, anyone waits for it, or it has as many readers as it allows.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_read_owned(self: Arc<Self>) -> Result<OwnedRwLockReadGuard<T>, TryLockError> {
        let permit = Permit::try_acquire(self, 1).map_err(|_| TryLockError::RW_LOCK)?;
        Ok(OwnedRwLockReadGuard::new(ReadGuard::new(permit)))
    }

    /// Like [`blocking_read`](Self::blocking_read), for a guard that keeps the lock alive.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        OwnedRwLockReadGuard::new(ReadGuard::new(never_closed(self.read_owned().0.block())))
    }
}

/// The future of [`RwLock::read_owned`]. [`OwnedRwLockReadGuard`] has an example.
///
/// It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct ReadLockOwned<T: ?Sized>(Acquiring<Arc<RwLock<T>>>);

lock_future!(
    [T: ?Sized] ReadLockOwned<T> => OwnedRwLockReadGuard<T>,
    |result| OwnedRwLockReadGuard::new(ReadGuard::new(never_closed(result)))
);

/// Shared access to the value of a [`RwLock<T>`], or to a part `U` of it. It keeps the lock alive,
/// and dropping it ends the access.
///
/// # Example: read on another thread or task
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use std::sync::Arc;
///
/// let samples = Arc::new(anysem::RwLock::new(vec![1, 2, 3]));
/// let guard = Arc::clone(&samples).read_owned().await;
/// let sum = std::thread::spawn(move || guard.iter().sum::<u32>());
///
/// samples.write().await.clear(); // waits for the reader
/// assert_eq!(sum.join().unwrap(), 6);
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
pub struct OwnedRwLockReadGuard<T: ?Sized, U: ?Sized = T>(
    ReadGuard<Arc<RwLock<T>>, U>,
    /// Invariant: only the lifetimes in `U` say how long a mapped part lasts, so none may grow.
    PhantomData<fn(&U) -> &U>,
);

guard_traits!([T, U] OwnedRwLockReadGuard<T, U> => U);

impl<T: ?Sized, U: ?Sized> OwnedRwLockReadGuard<T, U> {
    #[inline]
    pub(super) fn new(guard: ReadGuard<Arc<RwLock<T>>, U>) -> Self {
        Self(guard, PhantomData)
    }

    /// Narrows the guard to a part of the value.
    ///
    /// `U` must be `'static`, because the new guard's type no longer shows what `U` borrows.
    ///
    /// Call it as `OwnedRwLockReadGuard::map(guard, f)`.
    #[inline]
    pub fn map<F, V: ?Sized>(this: Self, f: F) -> OwnedRwLockReadGuard<T, V>
    where
        F: FnOnce(&U) -> &V,
        U: 'static,
    {
        OwnedRwLockReadGuard::new(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, V: ?Sized>(this: Self, f: F) -> Result<OwnedRwLockReadGuard<T, V>, Self>
    where
        F: FnOnce(&U) -> Option<&V>,
        U: 'static,
    {
        this.0
            .try_map(f)
            .map(OwnedRwLockReadGuard::new)
            .map_err(Self::new)
    }

    /// The lock that this guard reads.
    #[inline]
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.0.handle()
    }
}
