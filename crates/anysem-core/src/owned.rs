//! The forms that keep an `Arc` of the semaphore, and so can move into a spawned task.

use alloc::sync::Arc;
use core::fmt;

use crate::acquire::{Acquiring, acquire_future};
use crate::permit::Permit;
use crate::request::Terms;
use crate::semaphore::widen;
use crate::{AcquireError, Semaphore, TryAcquireError};

// Repeats the module's condition, which the docs of `anysem` would not show.
#[cfg(feature = "alloc")]
impl Semaphore {
    /// Like [`acquire`](Self::acquire), for a permit that keeps the semaphore alive.
    ///
    /// ```
    /// # futures_executor::block_on(async {
    /// # use {anysem_core::Semaphore, std::sync::Arc};
    /// let semaphore = Arc::new(Semaphore::new(1));
    /// let permit = semaphore.clone().acquire_owned().await.unwrap();
    /// std::thread::spawn(move || drop(permit)).join().unwrap();
    /// assert_eq!(semaphore.available_permits(), 1);
    /// # });
    /// ```
    #[inline]
    pub fn acquire_owned(self: Arc<Self>) -> AcquireOwned {
        self.request_owned(1).acquire()
    }

    /// Like [`acquire_many`](Self::acquire_many), for permits that keep the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn acquire_many_owned(self: Arc<Self>, n: u32) -> AcquireOwned {
        self.request_owned(widen(n)).acquire()
    }

    /// Like [`try_acquire`](Self::try_acquire), for a permit that keeps the semaphore alive.
    #[inline]
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.request_owned(1).try_acquire()
    }

    /// Like [`try_acquire_many`](Self::try_acquire_many), for permits that keep the semaphore alive.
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
    #[cfg(feature = "std")]
    pub fn blocking_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.request_owned(1).blocking_acquire()
    }

    /// Like [`blocking_acquire_many`](Self::blocking_acquire_many), for permits that keep the
    /// semaphore alive.
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn blocking_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.request_owned(widen(n)).blocking_acquire()
    }

    /// Like [`request`](Self::request), for permits that keep the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn request_owned(self: Arc<Self>, n: usize) -> OwnedRequest {
        OwnedRequest {
            semaphore: self,
            terms: Terms::new(n),
        }
    }
}

/// A [`Request`](crate::Request) that keeps its semaphore alive, from
/// [`Semaphore::request_owned`].
#[derive(Debug, Clone)]
#[must_use = "a request takes no permit until it is acquired"]
pub struct OwnedRequest {
    semaphore: Arc<Semaphore>,
    terms: Terms,
}

impl OwnedRequest {
    /// Like [`Request::priority`](crate::Request::priority).
    #[inline]
    pub fn priority(mut self, priority: i8) -> Self {
        self.terms.priority = priority;
        self
    }

    /// Like [`Request::acquire`](crate::Request::acquire).
    #[inline]
    pub fn acquire(self) -> AcquireOwned {
        AcquireOwned(Acquiring::new(
            self.semaphore,
            self.terms.permits,
            self.terms.priority,
        ))
    }

    /// Like [`Request::try_acquire`](crate::Request::try_acquire).
    #[inline]
    pub fn try_acquire(self) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        Permit::try_acquire(self.semaphore, self.terms.permits).map(OwnedSemaphorePermit)
    }

    /// Like [`Request::blocking_acquire`](crate::Request::blocking_acquire).
    #[cfg(feature = "std")]
    pub fn blocking_acquire(self) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.acquire().0.block().map(OwnedSemaphorePermit)
    }
}

/// The future of [`Semaphore::acquire_owned`] and its kin. It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct AcquireOwned(Acquiring<Arc<Semaphore>>);

acquire_future!(
    [] AcquireOwned => Result<OwnedSemaphorePermit, AcquireError>,
    |result| result.map(OwnedSemaphorePermit)
);

/// A [`SemaphorePermit`](crate::SemaphorePermit) that keeps its semaphore alive. Dropping this
/// gives the permits back.
#[must_use = "dropping a permit gives it back at once"]
#[clippy::has_significant_drop]
pub struct OwnedSemaphorePermit(Permit<Arc<Semaphore>>);

impl OwnedSemaphorePermit {
    /// Keeps the permits out of the semaphore for good.
    #[inline]
    pub fn forget(self) {
        self.0.forget();
    }

    /// Like [`SemaphorePermit::merge`](crate::SemaphorePermit::merge), panics included.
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
