//! The barging forms that keep an `Arc` of the semaphore, and so can move into a spawned task.

use alloc::sync::Arc;
use core::fmt;

use super::BargingSemaphore;
use super::acquire::{Barging, try_acquire};
use super::permit::PermitHandle;
use crate::acquire::acquire_future;
use crate::permit::Permit;
use crate::semaphore::widen;
use crate::{AcquireError, TryAcquireError};

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl BargingSemaphore {
    /// Like [`acquire`](Self::acquire), for a permit that keeps the semaphore alive.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and passes on any permits kept for it.
    ///
    /// # Example: move a permit to another thread
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use anysem::BargingSemaphore;
    /// use std::sync::Arc;
    ///
    /// let workers = Arc::new(BargingSemaphore::new(1, 16));
    /// let permit = workers.clone().acquire_owned().await.unwrap();
    /// std::thread::spawn(move || drop(permit)).join().unwrap();
    /// assert_eq!(workers.available_permits(), 1);
    /// # });
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire_owned(self: Arc<Self>) -> BargingAcquireOwned {
        self.acquire_many_owned(1)
    }

    /// Like [`acquire_many`](Self::acquire_many), for permits that keep the semaphore alive.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and passes on any permits kept for it.
    #[inline]
    #[track_caller]
    pub fn acquire_many_owned(self: Arc<Self>, n: u32) -> BargingAcquireOwned {
        BargingAcquireOwned(Barging::new(self, widen(n)))
    }

    /// Like [`try_acquire`](Self::try_acquire), for a permit that keeps the semaphore alive.
    ///
    /// # Errors
    ///
    /// If no permit is free, the first waiter may not be overtaken again, or the semaphore is
    /// closed.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedBargingPermit, TryAcquireError> {
        self.try_acquire_many_owned(1)
    }

    /// Like [`try_acquire_many`](Self::try_acquire_many), for permits that keep the semaphore alive.
    ///
    /// # Errors
    ///
    /// If permits are short, the first waiter may not be overtaken again, or the semaphore is
    /// closed.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedBargingPermit, TryAcquireError> {
        try_acquire(self, widen(n)).map(OwnedBargingPermit)
    }
}

/// The future of [`BargingSemaphore::acquire_owned`] and
/// [`acquire_many_owned`](BargingSemaphore::acquire_many_owned). It arrives when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct BargingAcquireOwned(Barging<Arc<BargingSemaphore>>);

acquire_future!(
    [] BargingAcquireOwned => Result<OwnedBargingPermit, AcquireError>,
    |result| result.map(OwnedBargingPermit)
);

/// A [`BargingPermit`](crate::BargingPermit) that keeps its semaphore alive, from
/// [`BargingSemaphore::acquire_owned`]. Dropping this gives the permits back.
///
/// # Panics
///
/// The drop panics if the semaphore would pass [`BargingSemaphore::MAX_PERMITS`].
///
/// # Example: keep a permit in a struct
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{BargingSemaphore, OwnedBargingPermit};
/// use std::sync::Arc;
///
/// struct Connection {
///     _permit: OwnedBargingPermit,
/// }
///
/// let open = Arc::new(BargingSemaphore::new(100, 16));
/// let connection = Connection { _permit: Arc::clone(&open).try_acquire_owned()? };
/// assert_eq!(open.available_permits(), 99);
/// drop(connection);
/// assert_eq!(open.available_permits(), 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a permit gives it back at once"]
#[clippy::has_significant_drop]
pub struct OwnedBargingPermit(Permit<PermitHandle<Arc<BargingSemaphore>>>);

impl OwnedBargingPermit {
    /// Keeps the permits out of the semaphore for good.
    #[inline]
    pub fn forget(self) {
        self.0.forget();
    }

    /// Moves the permits of `other` into this guard.
    ///
    /// # Panics
    ///
    /// If they come from another semaphore, or the sum passes `isize::MAX`.
    #[track_caller]
    pub fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    /// Moves `n` permits into a new guard, or returns `None` if this one holds fewer.
    pub fn split(&mut self, n: usize) -> Option<Self> {
        self.0.split(n).map(Self)
    }

    /// The semaphore that the permits come from.
    #[inline]
    pub fn semaphore(&self) -> &Arc<BargingSemaphore> {
        &self.0.handle.0
    }

    /// How many permits this guard holds.
    #[inline]
    pub fn num_permits(&self) -> usize {
        self.0.count()
    }
}

impl fmt::Debug for OwnedBargingPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("OwnedBargingPermit", f)
    }
}
