//! An acquire with options.

use crate::acquire::Acquiring;
use crate::engine::MAX_PERMITS;
use crate::permit::Permit;
use crate::{Acquire, Semaphore, SemaphorePermit, TryAcquireError};

/// A weight that is known to fit in the word, and a priority.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    pub(crate) permits: usize,
    pub(crate) priority: i8,
}

impl Options {
    #[inline]
    #[track_caller]
    pub(crate) fn new(permits: usize) -> Self {
        assert!(
            permits <= MAX_PERMITS,
            "cannot request more than MAX_PERMITS permits"
        );
        Self {
            permits,
            priority: 0,
        }
    }
}

/// A number of permits to acquire and the priority to wait at, from [`Semaphore::request`].
///
/// # Example: let urgent work go first
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let megabytes = anysem::Semaphore::new(512);
/// let permit = megabytes.request(200).priority(1).acquire().await?;
/// assert_eq!(permit.num_permits(), 200);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use = "a request takes no permit until it is acquired"]
pub struct Request<'a> {
    pub(crate) semaphore: &'a Semaphore,
    pub(crate) options: Options,
}

impl<'a> Request<'a> {
    /// Sets the priority, which is 0 by default. Higher goes first.
    ///
    /// # Fairness
    ///
    /// Priority is strict: a steady stream of higher requests starves the lower ones.
    #[inline]
    pub fn priority(mut self, priority: i8) -> Self {
        self.options.priority = priority;
        self
    }

    /// Waits for the permits, as [`Semaphore::acquire_many`] does.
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
    pub fn acquire(self) -> Acquire<'a> {
        Acquire(Acquiring::new(
            self.semaphore,
            self.options.permits,
            self.options.priority,
        ))
    }

    /// Takes the permits if they are free now. It never passes a waiter, whatever the priority.
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(self) -> Result<SemaphorePermit<'a>, TryAcquireError> {
        Permit::try_acquire(self.semaphore, self.options.permits).map(SemaphorePermit)
    }

    /// Blocks this thread until it has the permits, as [`Semaphore::blocking_acquire`] does.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(self) -> Result<SemaphorePermit<'a>, crate::AcquireError> {
        self.acquire().0.block().map(SemaphorePermit)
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
    ) -> Result<SemaphorePermit<'a>, crate::AcquireTimeoutError> {
        self.acquire().0.block_for(limit).map(SemaphorePermit)
    }
}
