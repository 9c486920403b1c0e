//! Writing through a borrowed lock.

use super::RwLock;
use super::read::RwLockReadGuard;
use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::engine::Engine;
use crate::guard::{MappedGuard, WriteGuard, guard_traits, never_closed};
use crate::permit::Permit;

impl<T: ?Sized> RwLock<T> {
    /// Waits for exclusive access: until every holder and everyone ahead in line has finished.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, which lets the readers behind it in. If it
    /// was granted the lock, it passes the lock on.
    ///
    /// # Example: add to a list
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let members = anysem::RwLock::new(Vec::new());
    /// members.write().await.push("node-1");
    /// assert_eq!(*members.read().await, ["node-1"]);
    /// # });
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn write(&self) -> WriteLock<'_, T> {
        WriteLock(Acquiring::new(self, self.permits, 0))
    }

    /// Takes exclusive access if the lock is free now.
    ///
    /// # Errors
    ///
    /// If anyone holds the lock or waits for it.
    ///
    /// # Example: clear a cache only while it is unused
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let cache = anysem::RwLock::new(vec![1, 2]);
    /// let reader = cache.try_read()?;
    /// assert!(cache.try_write().is_err());
    ///
    /// drop(reader);
    /// cache.try_write()?.clear();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_write(&self) -> Result<RwLockWriteGuard<'_, T>, TryLockError> {
        let permit = Permit::try_acquire(self, self.permits).map_err(|_| TryLockError::RW_LOCK)?;
        Ok(RwLockWriteGuard::new(permit))
    }

    /// Blocks this thread until it has exclusive access. It waits in the same line as tasks do.
    ///
    /// Called from a task, it stalls that executor thread, and may deadlock.
    ///
    /// # Example: write from a plain thread
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// static LIMIT: anysem::RwLock<u32> = anysem::RwLock::new(10);
    ///
    /// std::thread::spawn(|| *LIMIT.blocking_write() = 20).join().unwrap();
    /// assert_eq!(*LIMIT.try_read()?, 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_write(&self) -> RwLockWriteGuard<'_, T> {
        RwLockWriteGuard::new(never_closed(self.write().0.block()))
    }
}

/// The future of [`RwLock::write`], which has an example. It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct WriteLock<'a, T: ?Sized>(Acquiring<&'a RwLock<T>>);

lock_future!(
    ['a, T: ?Sized] WriteLock<'a, T> => RwLockWriteGuard<'a, T>,
    |result| RwLockWriteGuard::new(never_closed(result))
);

/// Exclusive access to the value of a borrowed [`RwLock`]. Dropping this unlocks it.
///
/// # Example: fill a cache, then share it
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let cache = anysem::RwLock::new(None);
/// let mut writer = cache.write().await;
/// *writer = Some("page");
///
/// let reader = writer.downgrade(); // no other writer can come in between
/// assert_eq!(*reader, Some("page"));
/// assert!(cache.try_read().is_ok());
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
// Its handle makes it `Send` only if the value is `Sync` too, which `downgrade` needs.
pub struct RwLockWriteGuard<'a, T: ?Sized>(WriteGuard<&'a RwLock<T>, T>);

guard_traits!([T] RwLockWriteGuard<'_, T> => mut T);

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    #[inline]
    fn new(permit: Permit<&'a RwLock<T>>) -> Self {
        // SAFETY: this module asks only for all of the lock's permits.
        Self(unsafe { WriteGuard::new(permit) })
    }

    /// Narrows the guard to a part of the value. [`RwLockMappedWriteGuard`] has an example.
    ///
    /// Call it as `RwLockWriteGuard::map(guard, f)`.
    #[inline]
    pub fn map<F, U: ?Sized>(this: Self, f: F) -> RwLockMappedWriteGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        RwLockMappedWriteGuard(this.0.map(f).erase())
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, U: ?Sized>(this: Self, f: F) -> Result<RwLockMappedWriteGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        let part = this.0.try_map(f).map_err(Self)?;
        Ok(RwLockMappedWriteGuard(part.erase()))
    }

    /// Turns the guard into a mapped guard of the whole value.
    #[inline]
    pub fn into_mapped(this: Self) -> RwLockMappedWriteGuard<'a, T> {
        Self::map(this, |value| value)
    }

    /// Turns exclusive access into shared access, with no writer in between. The readers at the
    /// head of the line come in.
    #[inline]
    pub fn downgrade(self) -> RwLockReadGuard<'a, T> {
        RwLockReadGuard(self.0.downgrade().erase())
    }

    /// Like [`downgrade`](Self::downgrade), to a part of the value. `f` runs before any reader
    /// comes in.
    ///
    /// # Example: add an entry, and go on reading it
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use anysem::{RwLock, RwLockWriteGuard};
    ///
    /// let versions = RwLock::new(vec!["1.0"]);
    /// let mut writer = versions.write().await;
    /// writer.push("1.1");
    ///
    /// let latest = RwLockWriteGuard::downgrade_map(writer, |all| &all[all.len() - 1]);
    /// assert_eq!(*latest, "1.1");
    /// assert!(versions.try_read().is_ok());
    /// # });
    /// ```
    #[inline]
    pub fn downgrade_map<F, U: ?Sized>(this: Self, f: F) -> RwLockReadGuard<'a, U>
    where
        F: FnOnce(&T) -> &U,
    {
        RwLockReadGuard(this.0.downgrade_map(f).erase())
    }

    /// Like [`downgrade_map`](Self::downgrade_map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still exclusive, if `f` returns `None`.
    #[inline]
    pub fn try_downgrade_map<F, U: ?Sized>(this: Self, f: F) -> Result<RwLockReadGuard<'a, U>, Self>
    where
        F: FnOnce(&T) -> Option<&U>,
    {
        let part = this.0.try_downgrade_map(f).map_err(Self)?;
        Ok(RwLockReadGuard(part.erase()))
    }
}

/// Exclusive access to a part of a [`RwLock`]'s value, from [`RwLockWriteGuard::map`]. Dropping
/// this unlocks the lock.
///
/// # Example: lend out one field for writing
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{RwLock, RwLockWriteGuard};
///
/// let server = RwLock::new(("localhost", 80));
/// let mut port = RwLockWriteGuard::map(server.write().await, |(_host, port)| port);
/// *port = 8080;
/// drop(port);
/// assert_eq!(*server.read().await, ("localhost", 8080));
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
pub struct RwLockMappedWriteGuard<'a, T: ?Sized + 'a>(MappedGuard<&'a Engine, T>);

guard_traits!([T] RwLockMappedWriteGuard<'_, T> => mut T);

impl<'a, T: ?Sized> RwLockMappedWriteGuard<'a, T> {
    /// Narrows the guard further.
    ///
    /// Call it as `RwLockMappedWriteGuard::map(guard, f)`.
    #[inline]
    pub fn map<F, U: ?Sized>(this: Self, f: F) -> RwLockMappedWriteGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        RwLockMappedWriteGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, U: ?Sized>(this: Self, f: F) -> Result<RwLockMappedWriteGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        this.0.try_map(f).map(RwLockMappedWriteGuard).map_err(Self)
    }
}
