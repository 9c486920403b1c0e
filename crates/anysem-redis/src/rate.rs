//! The shared rate limiter.

use std::fmt;
use std::sync::Arc;

use anysem::Rate;

use crate::error::Error;
use crate::handle::Handle;
use crate::lease::Lease;
use crate::words::encode_rate;

/// Makes callers in every process with the same server and name keep to one [`Rate`].
///
/// [`Client::rate_limiter`](crate::Client::rate_limiter) opens one. Clones are cheap. The rate
/// [means](Rate#meaning) what it does locally, with a start dated by the server at its grant. The
/// caller learns of it a network delay later.
///
/// # Fairness
///
/// Requests are served in the order in which they reach the server, so cheap ones cannot starve a
/// costly one. The server tells the first waiter when to come back, and nobody polls.
///
/// # Errors
///
/// As for [every call](crate::Semaphore#errors) of a semaphore.
///
/// # Examples
///
/// ## Keep to 600 calls a minute, across all processes
///
/// ```no_run
/// use anysem::Rate;
/// use anysem_redis::{Client, Error};
///
/// async fn geocode(client: &Client, addresses: &[&str]) -> Result<(), Error> {
///     let quota = client.rate_limiter("geocoder", Rate::per_minute(600)).await?;
///     for address in addresses {
///         quota.acquire().await?;
///         println!("looking up {address}");
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct RateLimiter {
    pub(crate) handle: Arc<Handle>,
}

impl RateLimiter {
    /// Waits until the rate allows one more start, and counts it.
    ///
    /// # Errors
    ///
    /// Those of [every call](crate::Semaphore#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place. Tokens that the server had granted stay spent.
    ///
    /// # Examples
    ///
    /// ## Wait for the rate before each call
    ///
    /// ```no_run
    /// use anysem_redis::{Error, RateLimiter};
    ///
    /// async fn look_up(quota: &RateLimiter, address: &str) -> Result<(), Error> {
    ///     quota.acquire().await?;
    ///     println!("looking up {address}");
    ///     Ok(())
    /// }
    /// ```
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
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place. Tokens that the server had granted stay spent.
    ///
    /// # Examples
    ///
    /// ## Charge a batch by its size
    ///
    /// ```no_run
    /// use anysem_redis::{Error, RateLimiter};
    ///
    /// async fn send_batch(quota: &RateLimiter, messages: u32) -> Result<(), Error> {
    ///     quota.acquire_many(messages).await?;
    ///     println!("sending {messages}");
    ///     Ok(())
    /// }
    /// ```
    pub async fn acquire_many(&self, cost: u32) -> Result<(), Error> {
        Lease::acquire(&self.handle, cost).await.map(drop)
    }

    /// Counts one start and gives `true`, if the rate allows it now and nobody is waiting.
    ///
    /// # Errors
    ///
    /// Those of [every call](crate::Semaphore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, tokens that the server had granted stay spent.
    ///
    /// # Examples
    ///
    /// ## Allow five logins at once, and never six in a minute
    ///
    /// ```no_run
    /// use anysem::Rate;
    /// use anysem_redis::{Client, Error};
    ///
    /// async fn may_log_in(client: &Client) -> Result<bool, Error> {
    ///     let logins = client.rate_limiter("logins", Rate::per_minute(5).unpaced()).await?;
    ///     logins.try_acquire().await
    /// }
    /// ```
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
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, tokens that the server had granted stay spent.
    ///
    /// # Examples
    ///
    /// ## Refuse a batch that does not fit now
    ///
    /// ```no_run
    /// use anysem_redis::{Error, RateLimiter};
    ///
    /// async fn status_for(quota: &RateLimiter, messages: u32) -> Result<u16, Error> {
    ///     Ok(if quota.try_acquire_many(messages).await? { 202 } else { 429 })
    /// }
    /// ```
    pub async fn try_acquire_many(&self, cost: u32) -> Result<bool, Error> {
        Ok(Lease::try_acquire(&self.handle, cost).await?.is_some())
    }

    /// Changes the rate for every process, and for those already waiting. The starts of the last
    /// period count against the new rate.
    ///
    /// # Errors
    ///
    /// Those of [every call](crate::Semaphore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped or fails, the rate may have been changed or not.
    ///
    /// # Examples
    ///
    /// ## Let the newest deployment's rate win
    ///
    /// ```no_run
    /// use anysem::Rate;
    /// use anysem_redis::{Client, Error, RateLimiter};
    ///
    /// async fn open(client: &Client, configured: Rate) -> Result<RateLimiter, Error> {
    ///     let quota = client.adopt_rate_limiter("upstream", configured).await?;
    ///     quota.set_rate(configured).await?;
    ///     Ok(quota)
    /// }
    /// ```
    pub async fn set_rate(&self, rate: Rate) -> Result<(), Error> {
        self.handle.set(&encode_rate(rate)).await
    }

    /// How many requests wait, in all processes.
    ///
    /// # Errors
    ///
    /// Those of [every call](crate::Semaphore#errors).
    pub async fn queued(&self) -> Result<usize, Error> {
        Ok(self.handle.check().await?.waiters)
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.handle.name();
        f.debug_tuple("RateLimiter").field(name).finish()
    }
}
