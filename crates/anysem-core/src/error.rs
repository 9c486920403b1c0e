//! Why no permit or lock was given.

use core::error::Error;
use core::fmt;

/// An acquire failed because the semaphore is [closed](crate::Semaphore::close).
///
/// # Example: stop a worker at shutdown
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let jobs = anysem::Semaphore::new(2);
/// let mut done = 0;
/// while let Ok(job) = jobs.acquire().await {
///     job.forget();
///     done += 1;
///     jobs.close();
/// }
/// assert_eq!(done, 1);
/// # });
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AcquireError(pub(crate) ());

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TryAcquireError::Closed.fmt(f)
    }
}

impl Error for AcquireError {}

/// Why a `try_acquire` gave no permit.
///
/// # Example: choose an HTTP status
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{Semaphore, TryAcquireError};
///
/// let requests = Semaphore::new(0);
/// let status = match requests.try_acquire() {
///     Ok(_permit) => 200,
///     Err(TryAcquireError::NoPermits) => 429,
///     Err(TryAcquireError::Closed) => 503,
/// };
/// assert_eq!(status, 429);
/// ```
// Exhaustive on purpose: programs written for tokio match on these two.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum TryAcquireError {
    /// The semaphore is [closed](crate::Semaphore::close).
    Closed,
    /// Too few permits are free, or someone is queued for them.
    NoPermits,
}

impl fmt::Display for TryAcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "semaphore closed",
            Self::NoPermits => "no permits available",
        })
    }
}

impl Error for TryAcquireError {}

/// Why a `blocking_acquire_timeout` gave no permit.
///
/// # Example: tell a busy resource from a shutdown
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{AcquireTimeoutError, Semaphore};
///
/// let printers = Semaphore::new(0);
/// let status = match printers.blocking_acquire_timeout(std::time::Duration::from_millis(10)) {
///     Ok(_permit) => "printing",
///     Err(AcquireTimeoutError::TimedOut) => "busy",
///     Err(AcquireTimeoutError::Closed) => "shut down",
/// };
/// assert_eq!(status, "busy");
/// ```
#[cfg(feature = "std")]
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum AcquireTimeoutError {
    /// The semaphore is [closed](crate::Semaphore::close).
    Closed,
    /// The time ran out.
    TimedOut,
}

#[cfg(feature = "std")]
impl fmt::Display for AcquireTimeoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => TryAcquireError::Closed.fmt(f),
            Self::TimedOut => f.write_str("timed out waiting for permits"),
        }
    }
}

#[cfg(feature = "std")]
impl Error for AcquireTimeoutError {}

/// A `try_*` call on a [`Mutex`](crate::Mutex) or [`RwLock`](crate::RwLock) failed, because the
/// lock is held or promised to a waiter.
///
/// # Example: fall back to a default while the lock is busy
///
/// ```
/// # use anysem_core as anysem;
/// let level = anysem::Mutex::new(7);
/// let _busy = level.try_lock()?;
/// assert_eq!(level.try_lock().map_or(0, |level| *level), 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TryLockError {
    is_mutex: bool,
}

impl TryLockError {
    pub(crate) const MUTEX: Self = Self { is_mutex: true };
    pub(crate) const RW_LOCK: Self = Self { is_mutex: false };
}

impl fmt::Display for TryLockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_mutex {
            "the mutex is locked"
        } else {
            "the RwLock is locked"
        })
    }
}

impl Error for TryLockError {}

#[cfg(feature = "defmt")]
impl defmt::Format for AcquireError {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "AcquireError");
    }
}
