//! An acquire with options.

use crate::acquire::Acquiring;
use crate::engine::MAX_PERMITS;
use crate::permit::Permit;
use crate::{Acquire, Semaphore, SemaphorePermit, TryAcquireError};

/// A weight that is known to fit in the word, and a priority.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) permits: usize,
    pub(crate) priority: i8,
}

impl Terms {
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
#[derive(Debug, Clone, Copy)]
#[must_use = "a request takes no permit until it is acquired"]
pub struct Request<'a> {
    pub(crate) semaphore: &'a Semaphore,
    pub(crate) terms: Terms,
}

impl<'a> Request<'a> {
    /// Sets the priority, which is 0 by default. Higher goes first.
    ///
    /// # Fairness
    ///
    /// Priority is strict: a steady stream of higher requests starves the lower ones.
    #[inline]
    pub fn priority(mut self, priority: i8) -> Self {
        self.terms.priority = priority;
        self
    }

    /// Waits for the permits, as [`Semaphore::acquire_many`] does.
    #[inline]
    pub fn acquire(self) -> Acquire<'a> {
        Acquire(Acquiring::new(
            self.semaphore,
            self.terms.permits,
            self.terms.priority,
        ))
    }

    /// Takes the permits if they are free now. It never passes a waiter, whatever the priority.
    ///
    /// # Errors
    ///
    /// As for [`Semaphore::try_acquire`].
    #[inline]
    pub fn try_acquire(self) -> Result<SemaphorePermit<'a>, TryAcquireError> {
        Permit::try_acquire(self.semaphore, self.terms.permits).map(SemaphorePermit)
    }

    /// Blocks this thread until it has the permits, as [`Semaphore::blocking_acquire`] does.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    #[cfg(feature = "std")]
    pub fn blocking_acquire(self) -> Result<SemaphorePermit<'a>, crate::AcquireError> {
        self.acquire().0.block().map(SemaphorePermit)
    }
}
