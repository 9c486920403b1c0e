//! Reading through a borrowed lock.

use super::RwLock;
use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::guard::{ReadGuard, Reader, guard_traits, never_closed};
use crate::permit::Permit;

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access: until no writer holds the lock or is ahead in line.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes the lock on if it was granted.
    ///
    /// # Example: look something up
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let prices = anysem::RwLock::new(vec![("tea", 3), ("cake", 5)]);
    /// let total: u32 = prices.read().await.iter().map(|(_, price)| price).sum();
    /// assert_eq!(total, 8);
    /// # });
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn read(&self) -> ReadLock<'_, T> {
        ReadLock(Acquiring::new(self, 1, 0))
    }

    /// Takes shared access if that needs no waiting.
    ///
    /// # Errors
    ///
    /// If a writer holds the lock, anyone waits for it, or it has as many readers as it allows.
    ///
    /// # Example: read only if nobody is writing
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let status = anysem::RwLock::new("ready");
    /// assert_eq!(*status.try_read()?, "ready");
    ///
    /// let _writer = status.try_write()?;
    /// assert!(status.try_read().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_read(&self) -> Result<RwLockReadGuard<'_, T>, TryLockError> {
        let permit = Permit::try_acquire(self, 1).map_err(|_| TryLockError::RW_LOCK)?;
        Ok(RwLockReadGuard::new(permit))
    }

    /// Blocks this thread until it has shared access. It waits in the same line as tasks do.
    ///
    /// Called from a task, it stalls that executor thread, and may deadlock.
    ///
    /// # Example: read from a plain thread
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// static LIMIT: anysem::RwLock<u32> = anysem::RwLock::new(10);
    ///
    /// let reader = std::thread::spawn(|| *LIMIT.blocking_read());
    /// assert_eq!(reader.join().unwrap(), 10);
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_read(&self) -> RwLockReadGuard<'_, T> {
        RwLockReadGuard::new(never_closed(self.read().0.block()))
    }
}

/// The future of [`RwLock::read`], which has an example. It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct ReadLock<'a, T: ?Sized>(Acquiring<&'a RwLock<T>>);

lock_future!(
    ['a, T: ?Sized] ReadLock<'a, T> => RwLockReadGuard<'a, T>,
    |result| RwLockReadGuard::new(never_closed(result))
);

/// Shared access to the value of a borrowed [`RwLock`], or to a part of it. Dropping this ends it.
///
/// # Example: lend out one entry of a table
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{RwLock, RwLockReadGuard};
///
/// async fn entry(table: &RwLock<Vec<String>>, index: usize) -> Option<RwLockReadGuard<'_, String>> {
///     RwLockReadGuard::try_map(table.read().await, |table| table.get(index)).ok()
/// }
///
/// let table = RwLock::new(vec!["first".to_owned()]);
/// assert_eq!(*entry(&table, 0).await.unwrap(), "first");
/// assert!(entry(&table, 1).await.is_none());
/// # });
/// ```
#[must_use = "dropping the guard unlocks the lock at once"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized + 'a>(pub(super) ReadGuard<Reader<'a>, T>);

guard_traits!([T] RwLockReadGuard<'_, T> => T);

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    #[inline]
    fn new(permit: Permit<&'a RwLock<T>>) -> Self {
        Self(ReadGuard::new(permit).erase())
    }

    /// Narrows the guard to a part of the value.
    ///
    /// Call it as `RwLockReadGuard::map(guard, f)`.
    ///
    /// # Example: lend out one field for reading
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use anysem::{RwLock, RwLockReadGuard};
    ///
    /// let server = RwLock::new(("localhost", 80));
    /// let port = RwLockReadGuard::map(server.read().await, |(_host, port)| port);
    /// assert_eq!(*port, 80);
    /// # });
    /// ```
    #[inline]
    pub fn map<F, U: ?Sized>(this: Self, f: F) -> RwLockReadGuard<'a, U>
    where
        F: FnOnce(&T) -> &U,
    {
        RwLockReadGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<F, U: ?Sized>(this: Self, f: F) -> Result<RwLockReadGuard<'a, U>, Self>
    where
        F: FnOnce(&T) -> Option<&U>,
    {
        this.0.try_map(f).map(RwLockReadGuard).map_err(Self)
    }
}
