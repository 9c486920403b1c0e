//! The forms that keep an `Arc` of the semaphore, and so can move into a spawned task.

use alloc::sync::Arc;
use core::fmt;

use crate::acquire::{Acquiring, acquire_future};
use crate::permit::Permit;
use crate::request::Options;
use crate::semaphore::widen;
use crate::{AcquireError, Semaphore, TryAcquireError};

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl Semaphore {
    /// Like [`acquire`](Self::acquire), for a permit that keeps the semaphore alive.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes on any permits it was granted.
    ///
    /// # Example: limit how many threads or tasks are spawned
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use std::sync::Arc;
    ///
    /// let workers = Arc::new(anysem::Semaphore::new(2));
    /// for job in 0..10 {
    ///     let permit = Arc::clone(&workers).acquire_owned().await?;
    ///     std::thread::spawn(move || {
    ///         println!("job {job}");
    ///         drop(permit);
    ///     });
    /// }
    /// let _all_finished = workers.acquire_many(2).await?;
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire_owned(self: Arc<Self>) -> AcquireOwned {
        self.request_owned(1).acquire()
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
    /// Dropping the future gives up its place in line, and passes on any permits it was granted.
    ///
    /// # Example: keep a buffer's share of memory with the buffer
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use std::sync::Arc;
    ///
    /// let kilobytes = Arc::new(anysem::Semaphore::new(1024));
    /// let permit = Arc::clone(&kilobytes).acquire_many_owned(64).await?;
    /// let buffer = (vec![0_u8; 64 * 1024], permit);
    /// assert_eq!(kilobytes.available_permits(), 960);
    ///
    /// std::thread::spawn(move || drop(buffer)).join().unwrap();
    /// assert_eq!(kilobytes.available_permits(), 1024);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn acquire_many_owned(self: Arc<Self>, n: u32) -> AcquireOwned {
        self.request_owned(widen(n)).acquire()
    }

    /// Like [`try_acquire`](Self::try_acquire), for a permit that keeps the semaphore alive.
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    ///
    /// # Example: start a refresh unless one is running
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use std::sync::Arc;
    ///
    /// let refreshes = Arc::new(anysem::Semaphore::new(1));
    /// let permit = Arc::clone(&refreshes).try_acquire_owned()?;
    /// assert!(Arc::clone(&refreshes).try_acquire_owned().is_err());
    /// std::thread::spawn(move || drop(permit));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.request_owned(1).try_acquire()
    }

    /// Like [`try_acquire_many`](Self::try_acquire_many), for permits that keep the semaphore alive.
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Example: refuse an upload that does not fit
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use std::sync::Arc;
    ///
    /// let megabytes = Arc::new(anysem::Semaphore::new(100));
    /// let _first = Arc::clone(&megabytes).try_acquire_many_owned(80)?;
    /// assert!(Arc::clone(&megabytes).try_acquire_many_owned(30).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.request_owned(widen(n)).try_acquire()
    }

    /// Like [`blocking_acquire`](Self::blocking_acquire), for a permit that keeps the semaphore
    /// alive.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    ///
    /// # Example: run at most two threads at a time
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use std::sync::Arc;
    ///
    /// let threads = Arc::new(anysem::Semaphore::new(2));
    /// for job in 0..10 {
    ///     let permit = Arc::clone(&threads).blocking_acquire_owned()?;
    ///     std::thread::spawn(move || {
    ///         println!("job {job}");
    ///         drop(permit);
    ///     });
    /// }
    /// let all_finished = threads.blocking_acquire_many_owned(2)?;
    /// assert_eq!(all_finished.num_permits(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.request_owned(1).blocking_acquire()
    }

    /// Like [`blocking_acquire_many`](Self::blocking_acquire_many), for permits that keep the
    /// semaphore alive.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn blocking_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.request_owned(widen(n)).blocking_acquire()
    }

    /// Like [`request`](Self::request), for permits that keep the semaphore alive.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn request_owned(self: Arc<Self>, n: usize) -> OwnedRequest {
        OwnedRequest {
            semaphore: self,
            options: Options::new(n),
        }
    }
}

/// A [`Request`](crate::Request) that keeps its semaphore alive, from
/// [`Semaphore::request_owned`].
///
/// # Example: move urgent work's permits to another thread or task
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use std::sync::Arc;
///
/// let megabytes = Arc::new(anysem::Semaphore::new(512));
/// let permit = Arc::clone(&megabytes).request_owned(200).priority(1).acquire().await?;
/// std::thread::spawn(move || drop(permit)).join().unwrap();
/// assert_eq!(megabytes.available_permits(), 512);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Debug, Clone)]
#[must_use = "a request takes no permit until it is acquired"]
pub struct OwnedRequest {
    semaphore: Arc<Semaphore>,
    options: Options,
}

impl OwnedRequest {
    /// Like [`Request::priority`](crate::Request::priority).
    #[inline]
    pub fn priority(mut self, priority: i8) -> Self {
        self.options.priority = priority;
        self
    }

    /// Like [`Request::acquire`](crate::Request::acquire).
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes on any permits it was granted.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(self) -> AcquireOwned {
        AcquireOwned(Acquiring::new(
            self.semaphore,
            self.options.permits,
            self.options.priority,
        ))
    }

    /// Like [`Request::try_acquire`](crate::Request::try_acquire).
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(self) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        Permit::try_acquire(self.semaphore, self.options.permits).map(OwnedSemaphorePermit)
    }

    /// Like [`Request::blocking_acquire`](crate::Request::blocking_acquire).
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(self) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.acquire().0.block().map(OwnedSemaphorePermit)
    }

    /// Blocks this thread for at most `limit`, as [`Semaphore::blocking_acquire_timeout`] does.
    ///
    /// # Errors
    ///
    /// If the time runs out or the semaphore is closed. It then holds no permit and no place in line.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire_timeout(
        self,
        limit: core::time::Duration,
    ) -> Result<OwnedSemaphorePermit, crate::AcquireTimeoutError> {
        self.acquire().0.block_for(limit).map(OwnedSemaphorePermit)
    }
}

/// The future of [`Semaphore::acquire_owned`] and its kin. It joins the queue when first polled.
///
/// # Example: store a wait in a struct
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{AcquireOwned, Semaphore};
/// use std::{pin::Pin, sync::Arc};
///
/// struct Download {
///     turn: Pin<Box<AcquireOwned>>,
/// }
///
/// let downloads = Arc::new(Semaphore::new(4));
/// let download = Download { turn: Box::pin(downloads.acquire_owned()) };
/// assert_eq!(download.turn.await?.num_permits(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct AcquireOwned(Acquiring<Arc<Semaphore>>);

acquire_future!(
    [] AcquireOwned => Result<OwnedSemaphorePermit, AcquireError>,
    |result| result.map(OwnedSemaphorePermit)
);

/// A [`SemaphorePermit`](crate::SemaphorePermit) that keeps its semaphore alive. Dropping this
/// gives the permits back.
///
/// # Panics
///
/// The drop panics if the semaphore would pass [`Semaphore::MAX_PERMITS`].
///
/// # Example: count a connection for as long as it lives
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{OwnedSemaphorePermit, Semaphore};
/// use std::sync::Arc;
///
/// struct Connection {
///     _permit: OwnedSemaphorePermit,
/// }
///
/// let limit = Arc::new(Semaphore::new(100));
/// let connection = Connection { _permit: Arc::clone(&limit).try_acquire_owned()? };
/// assert_eq!(limit.available_permits(), 99);
/// drop(connection);
/// assert_eq!(limit.available_permits(), 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a permit gives it back at once"]
#[clippy::has_significant_drop]
pub struct OwnedSemaphorePermit(pub(crate) Permit<Arc<Semaphore>>);

impl OwnedSemaphorePermit {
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
    pub fn semaphore(&self) -> &Arc<Semaphore> {
        &self.0.handle
    }

    /// How many permits this guard holds.
    #[inline]
    pub fn num_permits(&self) -> usize {
        self.0.count()
    }
}

impl fmt::Debug for OwnedSemaphorePermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("OwnedSemaphorePermit", f)
    }
}
