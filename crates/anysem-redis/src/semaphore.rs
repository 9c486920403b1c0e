//! The shared semaphore.

use std::fmt;
use std::sync::Arc;

use crate::error::Error;
#[cfg(doc)]
use crate::error::ErrorKind;
use crate::handle::Handle;
use crate::lease::Lease;
use crate::permit::Permit;
use crate::words::encode_limit;

/// A weighted semaphore that every process with the same server and name shares.
///
/// [`Client::semaphore`](crate::Client::semaphore) opens one. Clones are cheap.
///
/// # Fairness
///
/// Requests are served in the order in which they reach the server, from whichever process. A
/// heavy one at the head holds up lighter ones behind it. A waiter's place is leased like a
/// permit: if the lease is lost, the waiter queues again at the back.
///
/// # Errors
///
/// Besides what each method lists, any call may fail as [`Unreachable`](ErrorKind::Unreachable),
/// [`Rejected`](ErrorKind::Rejected), [`UnknownLayout`](ErrorKind::UnknownLayout) or
/// [`Closed`](ErrorKind::Closed). If the client [waits for replicas], an acquire may also fail as
/// [`Unconfirmed`](ErrorKind::Unconfirmed), and a `try_acquire` with a lease that it lost meanwhile.
///
/// [waits for replicas]: crate::Builder::wait_for_replicas
///
/// # Examples
///
/// ## Allow eight uploads at a time, across all processes
///
/// ```no_run
/// use anysem_redis::{Client, Error};
///
/// async fn upload(client: &Client) -> Result<(), Error> {
///     let uploads = client.semaphore("uploads", 8).await?;
///     let permit = uploads.acquire().await?;
///     println!("uploading");
///     permit.release().await
/// }
/// ```
#[derive(Clone)]
pub struct Semaphore {
    pub(crate) handle: Arc<Handle>,
}

impl Semaphore {
    /// Waits for one permit, for as long as the server can be reached.
    ///
    /// # Errors
    ///
    /// Those of [every call](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place, and the permit if it was granted.
    ///
    /// # Examples
    ///
    /// ## Give up after ten seconds in the queue
    ///
    /// ```no_run
    /// use std::time::Duration;
    ///
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn upload(uploads: &Semaphore) -> Result<(), Error> {
    ///     match tokio::time::timeout(Duration::from_secs(10), uploads.acquire()).await {
    ///         Ok(permit) => permit?.run(async { println!("uploading") }).await?,
    ///         Err(_) => println!("too busy"),
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub async fn acquire(&self) -> Result<Permit, Error> {
        self.acquire_many(1).await
    }

    /// Waits for `n` permits, for as long as the server can be reached. Zero never has to wait.
    ///
    /// # Errors
    ///
    /// [`TooHeavy`](ErrorKind::TooHeavy) if `n` is above the limit, on arrival or on reaching the
    /// head of the queue.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place, and any permits that it was granted.
    ///
    /// # Examples
    ///
    /// ## Count a large export as several small ones
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn export(memory: &Semaphore, gigabytes: u32) -> Result<(), Error> {
    ///     let permit = memory.acquire_many(gigabytes).await?;
    ///     permit.run(async { println!("exporting") }).await
    /// }
    /// ```
    pub async fn acquire_many(&self, n: u32) -> Result<Permit, Error> {
        Ok(Permit::new(Lease::acquire(&self.handle, n).await?, n))
    }

    /// Takes one permit, or gives `None` if none is free or somebody is queued.
    ///
    /// # Errors
    ///
    /// Those of [every call](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future returns the permit if it was granted.
    ///
    /// # Examples
    ///
    /// ## Skip a job that another process is running
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn clean_up(lock: &Semaphore) -> Result<(), Error> {
    ///     match lock.try_acquire().await? {
    ///         Some(permit) => permit.run(async { println!("cleaning up") }).await,
    ///         None => Ok(()),
    ///     }
    /// }
    /// ```
    pub async fn try_acquire(&self) -> Result<Option<Permit>, Error> {
        self.try_acquire_many(1).await
    }

    /// Takes `n` permits, or gives `None` if too few are free or somebody is queued.
    ///
    /// Permits that were dropped from this semaphore or its clones are returned first.
    ///
    /// # Errors
    ///
    /// [`TooHeavy`](ErrorKind::TooHeavy) if `n` is above the limit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future returns any permits that it was granted.
    ///
    /// # Examples
    ///
    /// ## Run maintenance only if all eight permits are free
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn compact_if_idle(uploads: &Semaphore) -> Result<(), Error> {
    ///     match uploads.try_acquire_many(8).await? {
    ///         Some(all) => all.run(async { println!("compacting") }).await,
    ///         None => Ok(()),
    ///     }
    /// }
    /// ```
    pub async fn try_acquire_many(&self, n: u32) -> Result<Option<Permit>, Error> {
        let grant = Lease::try_acquire(&self.handle, n).await?;
        Ok(grant.map(|grant| Permit::new(grant, n)))
    }

    /// Waits for one permit, runs `job` under it, and releases it.
    ///
    /// For more weight, or to give the job its fencing token, acquire first and call
    /// [`Permit::run`].
    ///
    /// # Errors
    ///
    /// If the acquire fails, the job never starts. If [the lease is lost](Error::is_lease_lost),
    /// the job is dropped and not polled again.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job and gives up its place or its permit.
    ///
    /// # Examples
    ///
    /// ## Stop a job if its permit is lost
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn render(renderers: &Semaphore) -> Result<String, Error> {
    ///     renderers.run(async { String::from("a page") }).await
    /// }
    /// ```
    pub async fn run<F: Future>(&self, job: F) -> Result<F::Output, Error> {
        self.acquire().await?.run(job).await
    }

    /// Changes the limit for every process. Holders keep their permits: after a cut, nobody is
    /// served until enough have returned. Open such a name with
    /// [`Client::adopt_semaphore`](crate::Client::adopt_semaphore).
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `limit` is 0 or above [`u32::MAX`].
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped or fails, the limit may have been changed or not.
    ///
    /// # Examples
    ///
    /// ## Halve the limit when the upstream is overloaded
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn back_off(slots: &Semaphore) -> Result<(), Error> {
    ///     let limit = slots.counts().await?.limit();
    ///     slots.set_limit(limit.div_ceil(2)).await
    /// }
    /// ```
    pub async fn set_limit(&self, limit: usize) -> Result<(), Error> {
        self.handle.set(&encode_limit(limit)?).await
    }

    /// The limit and its use across all processes, at one instant.
    ///
    /// Permits that were dropped from this semaphore or its clones are returned first.
    ///
    /// # Errors
    ///
    /// Those of [every call](Self#errors).
    ///
    /// # Examples
    ///
    /// ## Turn work away when the queue is long
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn is_overloaded(uploads: &Semaphore) -> Result<bool, Error> {
    ///     Ok(uploads.counts().await?.queued() > 100)
    /// }
    /// ```
    pub async fn counts(&self) -> Result<Counts, Error> {
        let reply = self.handle.check().await?;
        Ok(Counts {
            limit: reply.capacity,
            held: reply.held,
            queued: reply.waiters,
        })
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.handle.name();
        f.debug_tuple("Semaphore").field(name).finish()
    }
}

/// What [`Semaphore::counts`] saw.
///
/// # Examples
///
/// ## Report how busy a limit is
///
/// ```no_run
/// use anysem_redis::{Error, Semaphore};
///
/// async fn report(uploads: &Semaphore) -> Result<(), Error> {
///     let counts = uploads.counts().await?;
///     println!("{} of {} in use, {} waiting", counts.held(), counts.limit(), counts.queued());
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    limit: usize,
    held: usize,
    queued: usize,
}

impl Counts {
    /// The limit in force.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The permits that are taken. After a cut in the limit, it may be above the limit. While the
    /// name recovers from a loss on the server, all of them count as taken.
    pub fn held(&self) -> usize {
        self.held
    }

    /// How many requests wait, whatever their weights.
    pub fn queued(&self) -> usize {
        self.queued
    }

    /// What `try_acquire_many` could take: as with the local semaphore, 0 while somebody is queued.
    pub fn available_permits(&self) -> usize {
        match self.queued {
            0 => self.limit.saturating_sub(self.held),
            _ => 0,
        }
    }
}
