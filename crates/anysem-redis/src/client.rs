//! Opening names, and shutting down.

use std::fmt;
use std::sync::Arc;

use anysem::Rate;
use futures_util::future::join_all;

use crate::connection::Connection;
use crate::error::{Error, ErrorKind};
use crate::handle::Handle;
use crate::layout::{self, Script};
use crate::protocol::Operation;
use crate::rate::RateLimiter;
use crate::resource::Resource;
use crate::semaphore::Semaphore;
use crate::words::{encode_limit, encode_rate};

/// A connection to one server, to a Cluster or to a primary under Sentinel. It reconnects by
/// itself. Clones are cheap and share it.
///
/// # Examples
///
/// ## Connect, and run a job under a shared limit
///
/// ```no_run
/// use anysem_redis::{Client, Error};
/// use anysem_tokio::Tokio;
///
/// #[tokio::main]
/// async fn main() -> Result<(), Error> {
///     let client = Client::builder(Tokio).connect("redis://127.0.0.1:6379").await?;
///     let exports = client.semaphore("exports", 4).await?;
///     exports.run(async { println!("one of at most four") }).await?;
///     client.shutdown().await
/// }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) connection: Arc<Connection>,
}

impl Client {
    /// Opens the semaphore `name`, and creates it if nobody has. A name may be any text.
    ///
    /// Open a name once and clone the result: each opening has a background task of its own.
    ///
    /// # Errors
    ///
    /// - [`Mismatch`](ErrorKind::Mismatch) if the name is in use with another limit.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if the name is empty, or if `limit` is 0 or
    ///   above [`u32::MAX`].
    /// - Those of [every call](Semaphore#errors).
    ///
    /// # Examples
    ///
    /// ## Let each customer run two imports at a time
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error, Semaphore};
    ///
    /// async fn imports_of(client: &Client, customer: &str) -> Result<Semaphore, Error> {
    ///     client.semaphore(&format!("imports:{customer}"), 2).await
    /// }
    /// ```
    pub async fn semaphore(&self, name: &str, limit: usize) -> Result<Semaphore, Error> {
        let setting = encode_limit(limit)?;
        let handle = self.open(&layout::SEMAPHORE, name, setting, false).await?;
        Ok(Semaphore { handle })
    }

    /// Like [`semaphore`](Self::semaphore), but if the name is in use it takes the limit as it
    /// finds it. For names whose limit is changed with [`Semaphore::set_limit`].
    ///
    /// # Errors
    ///
    /// As for [`semaphore`](Self::semaphore), but never [`Mismatch`](ErrorKind::Mismatch).
    ///
    /// # Examples
    ///
    /// ## Let the newest deployment's limit win
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error, Semaphore};
    ///
    /// async fn open(client: &Client, configured: usize) -> Result<Semaphore, Error> {
    ///     let slots = client.adopt_semaphore("upstream", configured).await?;
    ///     slots.set_limit(configured).await?;
    ///     Ok(slots)
    /// }
    /// ```
    pub async fn adopt_semaphore(
        &self,
        name: &str,
        limit_if_new: usize,
    ) -> Result<Semaphore, Error> {
        let setting = encode_limit(limit_if_new)?;
        let handle = self.open(&layout::SEMAPHORE, name, setting, true).await?;
        Ok(Semaphore { handle })
    }

    /// Opens the rate limiter `name`, and creates it if nobody has. It has nothing to do with a
    /// semaphore of the same name.
    ///
    /// # Errors
    ///
    /// - [`Mismatch`](ErrorKind::Mismatch) if the name is in use with another rate.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if the name is empty.
    /// - Those of [every call](Semaphore#errors).
    ///
    /// # Examples
    ///
    /// ## Share 100 calls a second, in bursts of up to 10
    ///
    /// ```no_run
    /// use anysem::Rate;
    /// use anysem_redis::{Client, Error, RateLimiter};
    ///
    /// async fn open(client: &Client) -> Result<RateLimiter, Error> {
    ///     client.rate_limiter("upstream", Rate::per_second(100).burst(10)).await
    /// }
    /// ```
    pub async fn rate_limiter(&self, name: &str, rate: Rate) -> Result<RateLimiter, Error> {
        let setting = encode_rate(rate);
        let handle = self.open(&layout::RATE, name, setting, false).await?;
        Ok(RateLimiter { handle })
    }

    /// Like [`rate_limiter`](Self::rate_limiter), but if the name is in use it takes the rate as
    /// it finds it. For names whose rate is changed with [`RateLimiter::set_rate`].
    ///
    /// # Errors
    ///
    /// As for [`rate_limiter`](Self::rate_limiter), but never [`Mismatch`](ErrorKind::Mismatch).
    ///
    /// # Examples
    ///
    /// ## Keep a rate that an operator has changed
    ///
    /// ```no_run
    /// use anysem::Rate;
    /// use anysem_redis::{Client, Error, RateLimiter};
    ///
    /// async fn open(client: &Client) -> Result<RateLimiter, Error> {
    ///     client.adopt_rate_limiter("upstream", Rate::per_second(100)).await
    /// }
    /// ```
    pub async fn adopt_rate_limiter(
        &self,
        name: &str,
        rate_if_new: Rate,
    ) -> Result<RateLimiter, Error> {
        let setting = encode_rate(rate_if_new);
        let handle = self.open(&layout::RATE, name, setting, true).await?;
        Ok(RateLimiter { handle })
    }

    /// Returns every permit and every place in a queue that this client and its clones hold, and
    /// disconnects. Call it before the process exits, so that others need not wait out its leases.
    ///
    /// Its limiters close, and their running jobs end as `LeaseLost`.
    /// Waiters and later calls fail as [`Closed`](ErrorKind::Closed). Holders are told
    /// [`LeaseRevoked`](ErrorKind::LeaseRevoked), so a job under `run` is not polled again. This
    /// does not wait for them to stop: to let jobs finish, await them first.
    ///
    /// # Errors
    ///
    /// Those of [every call](Semaphore#errors). The client is shut down all the same, and what it
    /// could not return is freed within one lease.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the shutdown stands, and the permits are returned in the background.
    ///
    /// # Examples
    ///
    /// ## Let the jobs finish, then leave
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use tokio::task::JoinSet;
    ///
    /// async fn stop(client: Client, jobs: JoinSet<()>) -> Result<(), Error> {
    ///     jobs.join_all().await;
    ///     client.shutdown().await
    /// }
    /// ```
    pub async fn shutdown(&self) -> Result<(), Error> {
        let connection = &self.connection;
        // In this order: an acquire under way either sees the error, or is in a table by now and is
        // superseded by its own release.
        let closed = Error::new(ErrorKind::Closed, "the client was shut down");
        connection.registry().close(closed);
        connection.context.supersede_calls();
        let tables = connection.registry().tables();

        let message = "the lease was lost: the client was shut down";
        let revoked = Error::new(ErrorKind::LeaseRevoked, message);
        let lease_end = connection.lease_end();
        for table in &tables {
            table.revoke_all(&revoked, lease_end);
            table.close(lease_end);
        }
        let outcomes = join_all(tables.iter().map(|table| table.releases.flush())).await;
        connection.close();
        outcomes.into_iter().collect()
    }

    /// One that `adopts` takes whatever setting it finds.
    async fn open(
        &self,
        script: &'static Script,
        name: &str,
        setting: String,
        adopts: bool,
    ) -> Result<Arc<Handle>, Error> {
        let resource = Resource::new(self.connection.clone(), script, name, &setting)?;
        let deadline = self.connection.deadline();
        resource.call(Operation::Open { adopts }, deadline).await?;
        Ok(Handle::start(resource))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("address", &self.connection.address)
            .field("timing", &self.connection.timing())
            .field("key_prefix", &self.connection.context.settings.key_prefix)
            .finish_non_exhaustive()
    }
}
