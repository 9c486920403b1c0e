//! The forms that keep an `Arc` of the mutex, and so can move into a spawned task.

use alloc::sync::Arc;

use super::Mutex;
use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::guard::{MappedGuard, WriteGuard, guard_traits, never_closed};
use crate::permit::Permit;

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl<T: ?Sized> Mutex<T> {
    /// Like [`lock`](Self::lock), for a guard that keeps the mutex alive. [`OwnedMutexGuard`] has
    /// an example.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes the lock on if it was granted.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn lock_owned(self: Arc<Self>) -> LockOwned<T> {
        LockOwned(Acquiring::new(self, 1, 0))
    }

    /// Like [`try_lock`](Self::try_lock), for a guard that keeps the mutex alive.
    ///
    /// # Errors
    ///
    /// If the lock is held, or promised to a waiter.
    ///
    /// # Example: save in the background unless a save is running
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use std::sync::Arc;
    ///
    /// let file = Arc::new(anysem::Mutex::new(String::new()));
    /// let mut guard = Arc::clone(&file).try_lock_owned()?;
    /// assert!(Arc::clone(&file).try_lock_owned().is_err());
    ///
    /// std::thread::spawn(move || guard.push_str("saved"));
    /// assert_eq!(*file.blocking_lock_owned(), "saved");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_lock_owned(self: Arc<Self>) -> Result<OwnedMutexGuard<T>, TryLockError> {
        let permit = Permit::try_acquire(self, 1).map_err(|_| TryLockError::MUTEX)?;
        Ok(OwnedMutexGuard::new(permit))
    }

    /// Like [`blocking_lock`](Self::blocking_lock), for a guard that keeps the mutex alive.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        OwnedMutexGuard::new(never_closed(self.lock_owned().0.block()))
    }
}

/// The future of [`Mutex::lock_owned`]. [`OwnedMutexGuard`] has an example.
///
/// It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct LockOwned<T: ?Sized>(Acquiring<Arc<Mutex<T>>>);

lock_future!(
    [T: ?Sized] LockOwned<T> => OwnedMutexGuard<T>,
    |result| OwnedMutexGuard::new(never_closed(result))
);

/// A [`MutexGuard`](crate::MutexGuard) that keeps its mutex alive. Dropping this unlocks it.
///
/// # Example: hand the lock to another thread or task
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use std::sync::Arc;
///
/// let journal = Arc::new(anysem::Mutex::new(String::new()));
/// let mut guard = Arc::clone(&journal).lock_owned().await;
/// std::thread::spawn(move || guard.push_str("saved"));
/// assert_eq!(*journal.lock().await, "saved");
/// # });
/// ```
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
pub struct OwnedMutexGuard<T: ?Sized>(WriteGuard<Arc<Mutex<T>>, T>);

guard_traits!([T] OwnedMutexGuard<T> => mut T);

impl<T: ?Sized> OwnedMutexGuard<T> {
    #[inline]
    fn new(permit: Permit<Arc<Mutex<T>>>) -> Self {
        // SAFETY: this module asks only for one permit, which is all that a mutex has.
        Self(unsafe { WriteGuard::new(permit) })
    }

    /// Narrows the guard to a part of the value. [`OwnedMappedMutexGuard`] has an example.
    ///
    /// Call it as `OwnedMutexGuard::map(guard, f)`.
    #[inline]
    pub fn map<U: ?Sized, F>(this: Self, f: F) -> OwnedMappedMutexGuard<T, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        OwnedMappedMutexGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<U: ?Sized, F>(this: Self, f: F) -> Result<OwnedMappedMutexGuard<T, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        this.0.try_map(f).map(OwnedMappedMutexGuard).map_err(Self)
    }

    /// The mutex that this guard locks.
    #[inline]
    pub fn mutex(this: &Self) -> &Arc<Mutex<T>> {
        this.0.handle()
    }
}

/// Access to a part `U` of a [`Mutex<T>`]'s value, from [`OwnedMutexGuard::map`]. It keeps the
/// mutex alive, and dropping it unlocks the mutex.
///
/// # Example: hand one field to another thread or task
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{Mutex, OwnedMutexGuard};
/// use std::sync::Arc;
///
/// let download = Arc::new(Mutex::new(("report.pdf", Vec::new())));
/// let guard = Arc::clone(&download).lock_owned().await;
/// let mut bytes = OwnedMutexGuard::map(guard, |(_name, bytes)| bytes);
/// std::thread::spawn(move || bytes.extend([1_u8, 2]));
/// assert_eq!(download.lock().await.1, [1, 2]);
/// # });
/// ```
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
pub struct OwnedMappedMutexGuard<T: ?Sized, U: ?Sized = T>(MappedGuard<Arc<Mutex<T>>, U>);

guard_traits!([T, U] OwnedMappedMutexGuard<T, U> => mut U);

impl<T: ?Sized, U: ?Sized> OwnedMappedMutexGuard<T, U> {
    /// Narrows the guard further.
    ///
    /// `U` must be `'static`, because the new guard's type no longer shows what `U` borrows.
    ///
    /// Call it as `OwnedMappedMutexGuard::map(guard, f)`.
    #[inline]
    pub fn map<V: ?Sized, F>(this: Self, f: F) -> OwnedMappedMutexGuard<T, V>
    where
        F: FnOnce(&mut U) -> &mut V,
        U: 'static,
    {
        OwnedMappedMutexGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<V: ?Sized, F>(this: Self, f: F) -> Result<OwnedMappedMutexGuard<T, V>, Self>
    where
        F: FnOnce(&mut U) -> Option<&mut V>,
        U: 'static,
    {
        this.0.try_map(f).map(OwnedMappedMutexGuard).map_err(Self)
    }
}
