//! The shared semaphore.

use std::fmt;
use std::sync::Arc;

use crate::error::Error;
use crate::handle::Handle;
use crate::layout::encode_limit;
use crate::line::Operation;
use crate::permit::Permit;

/// A weighted semaphore that every process with the same server and name shares.
///
/// [`Client::semaphore`](crate::Client::semaphore) opens one. Clones are cheap.
///
/// ```no_run
/// # async fn demo(client: anysem_redis::Client) -> Result<(), anysem_redis::Error> {
/// let uploads = client.semaphore("uploads", 8).await?;
///
/// let permit = uploads.acquire_many(3).await?;
/// assert!(uploads.counts().await?.held() >= 3);
/// permit.release().await?;
/// # Ok(()) }
/// ```
///
/// # Fairness
///
/// Requests are served in the order in which they reach the server, from whichever process. A
/// heavy one at the head holds up lighter ones behind it. A waiter's place is leased like a
/// permit: if the lease is lost, the waiter queues again at the back.
///
/// # Errors
///
/// Besides what each method lists, any call may fail as [`Unreachable`](crate::ErrorKind::Unreachable),
/// [`Rejected`](crate::ErrorKind::Rejected) or [`UnknownLayout`](crate::ErrorKind::UnknownLayout).
#[derive(Clone)]
pub struct Semaphore {
    pub(crate) handle: Arc<Handle>,
}

impl Semaphore {
    /// Waits for one permit. See [`acquire_many`](Self::acquire_many).
    pub async fn acquire(&self) -> Result<Permit, Error> {
        self.acquire_many(1).await
    }

    /// Waits for `n` permits, for as long as the server can be reached. Zero never has to wait.
    ///
    /// # Errors
    ///
    /// [`TooHeavy`](crate::ErrorKind::TooHeavy) if `n` is above the limit, on arrival or on reaching the
    /// head of the queue.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place, and any permits that it was granted.
    pub async fn acquire_many(&self, n: u32) -> Result<Permit, Error> {
        Ok(Permit::new(self.handle.acquire(n).await?, n))
    }

    /// Takes one permit if it is free. See [`try_acquire_many`](Self::try_acquire_many).
    pub async fn try_acquire(&self) -> Result<Option<Permit>, Error> {
        self.try_acquire_many(1).await
    }

    /// Takes `n` permits, or gives `None` if they are short or somebody is queued.
    ///
    /// Permits that were dropped from this semaphore or its clones are returned first.
    ///
    /// # Errors
    ///
    /// [`TooHeavy`](crate::ErrorKind::TooHeavy) if `n` is above the limit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future returns any permits that it was granted.
    pub async fn try_acquire_many(&self, n: u32) -> Result<Option<Permit>, Error> {
        let grant = self.handle.try_acquire(n).await?;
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
    /// the job is dropped where it stands.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job and gives up its place or its permit.
    pub async fn run<F: Future>(&self, job: F) -> Result<F::Output, Error> {
        self.acquire().await?.run(job).await
    }

    /// Changes the limit for every process. Holders keep their permits: after a cut, nobody is
    /// served until enough have returned.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `limit` is 0 or above [`u32::MAX`].
    pub async fn set_limit(&self, limit: usize) -> Result<(), Error> {
        let setting = encode_limit(limit)?;
        self.handle.call(Operation::Set(&setting)).await?;
        Ok(())
    }

    /// The limit and its use across all processes, at one instant.
    ///
    /// Permits that were dropped from this semaphore or its clones are returned first.
    pub async fn counts(&self) -> Result<Counts, Error> {
        let reply = self.handle.call(Operation::CHECK).await?;
        Ok(Counts {
            limit: reply.capacity,
            held: reply.held,
            queued: reply.waiters,
        })
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.handle.line.name;
        f.debug_tuple("Semaphore").field(name).finish()
    }
}

/// What [`Semaphore::counts`] saw.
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

    /// The permits that are taken. After a cut in the limit, it may be above the limit.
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
