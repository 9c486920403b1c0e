//! Writing through an `Arc` of the lock, with a guard that can move into a spawned task.

use alloc::sync::Arc;

use super::RwLock;
use super::owned_read::OwnedRwLockReadGuard;
use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::guard::{MappedGuard, WriteGuard, guard_traits, never_closed};
use crate::permit::Permit;

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl<T: ?Sized> RwLock<T> {
    /// Like [`write`](Self::write), for a guard that keeps the lock alive.
    /// [`OwnedRwLockWriteGuard`] has an example.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, which lets the readers behind it in. If it
    /// was granted the lock, it passes the lock on.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn write_owned(self: Arc<Self>) -> WriteLockOwned<T> {
        let all = self.permits;
        WriteLockOwned(Acquiring::new(self, all, 0))
    }

    /// Like [`try_write`](Self::try_write), for a guard that keeps the lock alive.
    ///
    /// # Errors
    ///
    /// If anyone holds the lock or waits for it.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_write_owned(self: Arc<Self>) -> Result<OwnedRwLockWriteGuard<T>, TryLockError> {
        let all = self.permits;
        let permit = Permit::try_acquire(self, all).map_err(|_| TryLockError::RW_LOCK)?;
        Ok(OwnedRwLockWriteGuard::new(permit))
    }

    /// Like [`blocking_write`](Self::blocking_write), for a guard that keeps the lock alive.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        OwnedRwLockWriteGuard::new(never_closed(self.write_owned().0.block()))
    }
}

/// The future of [`RwLock::write_owned`]. [`OwnedRwLockWriteGuard`] has an example.
///
/// It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct WriteLockOwned<T: ?Sized>(Acquiring<Arc<RwLock<T>>>);

lock_future!(
    [T: ?Sized] WriteLockOwned<T> => OwnedRwLockWriteGuard<T>,
    |result| OwnedRwLockWriteGuard::new(never_closed(result))
);

/// A [`RwLockWriteGuard`](crate::RwLockWriteGuard) that keeps its lock alive. Dropping this
/// unlocks it.
///
/// # Example: load a value in the background while readers wait
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use std::sync::Arc;
///
/// let config = Arc::new(anysem::RwLock::new(String::new()));
/// let mut guard = Arc::clone(&config).write_owned().await;
/// std::thread::spawn(move || guard.push_str("loaded"));
/// assert_eq!(*config.read().await, "loaded");
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
pub struct OwnedRwLockWriteGuard<T: ?Sized>(WriteGuard<Arc<RwLock<T>>, T>);

guard_traits!([T] OwnedRwLockWriteGuard<T> => mut T);

impl<T: ?Sized> OwnedRwLockWriteGuard<T> {
    #[inline]
    fn new(permit: Permit<Arc<RwLock<T>>>) -> Self {
        // SAFETY: this module asks only for all of the lock's permits.
        Self(unsafe { WriteGuard::new(permit) })
    }

    /// Narrows the guard to a part of the value. [`OwnedRwLockMappedWriteGuard`] has an example.
    ///
    /// Call it as `OwnedRwLockWriteGuard::map(guard, f)`.
    #[inline]
    pub fn map<F, U: ?Sized>(this: Self, f: F) -> OwnedRwLockMappedWriteGuard<T, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        OwnedRwLockMappedWriteGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, U: ?Sized>(
        this: Self,
        f: F,
    ) -> Result<OwnedRwLockMappedWriteGuard<T, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        this.0
            .try_map(f)
            .map(OwnedRwLockMappedWriteGuard)
            .map_err(Self)
    }

    /// Turns the guard into a mapped guard of the whole value.
    #[inline]
    pub fn into_mapped(this: Self) -> OwnedRwLockMappedWriteGuard<T> {
        Self::map(this, |value| value)
    }

    /// Turns exclusive access into shared access, with no writer in between. The readers at the
    /// head of the line come in.
    #[inline]
    pub fn downgrade(self) -> OwnedRwLockReadGuard<T> {
        OwnedRwLockReadGuard::new(self.0.downgrade())
    }

    /// Like [`downgrade`](Self::downgrade), to a part of the value. `f` runs before any reader
    /// comes in.
    #[inline]
    pub fn downgrade_map<F, U: ?Sized>(this: Self, f: F) -> OwnedRwLockReadGuard<T, U>
    where
        F: FnOnce(&T) -> &U,
    {
        OwnedRwLockReadGuard::new(this.0.downgrade_map(f))
    }

    /// Like [`downgrade_map`](Self::downgrade_map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still exclusive, if `f` returns `None`.
    #[inline]
    pub fn try_downgrade_map<F, U: ?Sized>(
        this: Self,
        f: F,
    ) -> Result<OwnedRwLockReadGuard<T, U>, Self>
    where
        F: FnOnce(&T) -> Option<&U>,
    {
        let part = this.0.try_downgrade_map(f).map_err(Self)?;
        Ok(OwnedRwLockReadGuard::new(part))
    }

    /// The lock that this guard holds.
    #[inline]
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.0.handle()
    }
}

/// Exclusive access to a part `U` of a [`RwLock<T>`]'s value, from [`OwnedRwLockWriteGuard::map`].
/// It keeps the lock alive, and dropping it unlocks the lock.
///
/// # Example: hand one field to another thread or task
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{OwnedRwLockWriteGuard, RwLock};
/// use std::sync::Arc;
///
/// let server = Arc::new(RwLock::new(("localhost", 0)));
/// let guard = Arc::clone(&server).write_owned().await;
/// let mut port = OwnedRwLockWriteGuard::map(guard, |(_host, port)| port);
/// std::thread::spawn(move || *port = 8080);
/// assert_eq!(server.read().await.1, 8080);
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
pub struct OwnedRwLockMappedWriteGuard<T: ?Sized, U: ?Sized = T>(MappedGuard<Arc<RwLock<T>>, U>);

guard_traits!([T, U] OwnedRwLockMappedWriteGuard<T, U> => mut U);

impl<T: ?Sized, U: ?Sized> OwnedRwLockMappedWriteGuard<T, U> {
    /// Narrows the guard further.
    ///
    /// `U` must be `'static`, because the new guard's type no longer shows what `U` borrows.
    ///
    /// Call it as `OwnedRwLockMappedWriteGuard::map(guard, f)`.
    #[inline]
    pub fn map<F, V: ?Sized>(this: Self, f: F) -> OwnedRwLockMappedWriteGuard<T, V>
    where
        F: FnOnce(&mut U) -> &mut V,
        U: 'static,
    {
        OwnedRwLockMappedWriteGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, V: ?Sized>(
        this: Self,
        f: F,
    ) -> Result<OwnedRwLockMappedWriteGuard<T, V>, Self>
    where
        F: FnOnce(&mut U) -> Option<&mut V>,
        U: 'static,
    {
        this.0
            .try_map(f)
            .map(OwnedRwLockMappedWriteGuard)
            .map_err(Self)
    }

    /// The lock that this guard holds.
    #[inline]
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.0.handle()
    }
}
