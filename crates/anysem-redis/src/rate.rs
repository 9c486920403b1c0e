//! The shared rate limiter.

use std::fmt;
use std::sync::Arc;

use anysem::Rate;

use crate::error::Error;
use crate::handle::Handle;
use crate::layout::encode_rate;
use crate::line::Operation;

/// Makes callers in every process with the same server and name keep to one [`Rate`].
///
/// [`Client::rate_limiter`](crate::Client::rate_limiter) opens one. Clones are cheap. The rate
/// [means](Rate#meaning) what it does locally, with a start dated by the server at its grant. The
/// caller learns of it a network delay later.
///
/// ```no_run
/// # async fn demo(client: anysem_redis::Client) -> Result<(), anysem_redis::Error> {
/// use anysem::Rate;
///
/// let quota = client.rate_limiter("geocoder", Rate::per_minute(600)).await?;
/// quota.acquire().await?;
/// # Ok(()) }
/// ```
///
/// # Fairness
///
/// Requests are served in the order in which they reach the server, so cheap ones cannot starve a
/// costly one. The server tells the first in line when to come back, and nobody polls.
///
/// # Cancel safety
///
/// Dropping an acquire gives up its place. Tokens that the server had granted stay spent.
///
/// # Errors
///
/// As for [every call](crate::Semaphore#errors) of a semaphore.
#[derive(Clone)]
pub struct RateLimiter {
    pub(crate) handle: Arc<Handle>,
}

impl RateLimiter {
    /// Waits until the rate allows one more start, and counts it.
    pub async fn acquire(&self) -> Result<(), Error> {
        self.acquire_many(1).await
    }

    /// Waits until the rate allows a start that costs `cost` tokens, and counts it. A cost of zero
    /// never has to wait.
    ///
    /// # Errors
    ///
    /// [`TooCostly`](crate::ErrorKind::TooCostly) if `cost` is above the rate's
    /// [`window_limit`](Rate::window_limit), on arrival or on reaching the head of the queue.
    pub async fn acquire_many(&self, cost: u32) -> Result<(), Error> {
        self.handle.acquire(cost).await.map(drop)
    }

    /// Counts one start and gives `true`, if the rate allows it now and nobody is waiting.
    pub async fn try_acquire(&self) -> Result<bool, Error> {
        self.try_acquire_many(1).await
    }

    /// Counts a start that costs `cost` tokens and gives `true`, if the rate allows it now and
    /// nobody is waiting.
    ///
    /// # Errors
    ///
    /// [`TooCostly`](crate::ErrorKind::TooCostly) if `cost` is above the rate's
    /// [`window_limit`](Rate::window_limit).
    pub async fn try_acquire_many(&self, cost: u32) -> Result<bool, Error> {
        Ok(self.handle.try_acquire(cost).await?.is_some())
    }

    /// Changes the rate for every process, and for those already waiting. The starts of the last
    /// period count against the new rate.
    pub async fn set_rate(&self, rate: Rate) -> Result<(), Error> {
        self.handle.call(Operation::Set(&encode_rate(rate))).await?;
        Ok(())
    }

    /// How many requests wait, in all processes.
    pub async fn queued(&self) -> Result<usize, Error> {
        Ok(self.handle.call(Operation::CHECK).await?.waiters)
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.handle.line.name;
        f.debug_tuple("RateLimiter").field(name).finish()
    }
}
