//! Permits, leased from the server.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::error::Error;
use crate::lease::Lease;

/// Permits of a [`Semaphore`](crate::Semaphore), leased from the server.
///
/// A background task renews the lease for as long as this exists, and returns the permits after it
/// is dropped. A process that is about to exit should call [`release`](Self::release), or the
/// permits may stay taken until the lease runs out.
///
/// Unlike a local permit, this one can be [lost](Self::lost) while it is held.
///
/// # Examples
///
/// ## Rebuild an index alone, and fence off a holder that was paused
///
/// ```no_run
/// use anysem_redis::{Error, Semaphore};
///
/// /// The index refuses writes whose token is lower than the highest that it has seen.
/// async fn rebuild_index(fencing_token: u64) {}
///
/// async fn rebuild_alone(lock: &Semaphore) -> Result<(), Error> {
///     let permit = lock.acquire().await?;
///     let token = permit.token();
///     permit.run(rebuild_index(token)).await
/// }
/// ```
#[must_use = "the permits are released when this is dropped"]
pub struct Permit {
    lease: Lease,
    token: u64,
    weight: u32,
}

impl Permit {
    pub(crate) fn new((lease, token): (Lease, u64), weight: u32) -> Self {
        Self {
            lease,
            token,
            weight,
        }
    }

    /// The fencing token, which is higher than that of every earlier grant of this name.
    ///
    /// Send it along with each write. With a limit of 1, a resource that refuses tokens lower than
    /// the highest it has seen is safe from a holder that was paused past its lease. Tokens go on
    /// rising after the server loses its keys, unless its clock is set back too and
    /// nobody who saw them has called since.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// How many permits this holds.
    pub fn num_permits(&self) -> usize {
        self.weight as usize
    }

    /// Whether the lease is known to be lost. It asks nothing of the server, and once it is true
    /// it stays true.
    pub fn is_lost(&self) -> bool {
        self.lease.loss().is_some()
    }

    /// Waits until the lease is lost, and says why: [`LeaseExpired`] or [`LeaseRevoked`].
    ///
    /// A lease that cannot be renewed counts as lost when nine tenths of it have passed, which is
    /// before the server would give the permits to somebody else.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    ///
    /// [`LeaseExpired`]: crate::ErrorKind::LeaseExpired
    /// [`LeaseRevoked`]: crate::ErrorKind::LeaseRevoked
    ///
    /// # Examples
    ///
    /// ## Lead until the lease is lost
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn lead(leadership: &Semaphore) -> Result<(), Error> {
    ///     let permit = leadership.acquire().await?;
    ///     println!("this process leads");
    ///     let cause = permit.lost().await;
    ///     println!("it no longer does: {cause}");
    ///     Ok(())
    /// }
    /// ```
    pub async fn lost(&self) -> Error {
        self.lease.lost().await
    }

    /// Runs `job` while the lease lasts, then releases the permits.
    ///
    /// # Errors
    ///
    /// Only if [the lease is lost](Error::is_lease_lost). The job is then dropped and not polled
    /// again; if it had just finished, its output is dropped, since it may have overlapped with
    /// another holder. A release that fails does not cost a finished job its output.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job and then the permits.
    ///
    /// # Examples
    ///
    /// ## Start again if the lease is lost
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Semaphore};
    ///
    /// async fn export(exports: &Semaphore) -> Result<(), Error> {
    ///     loop {
    ///         let permit = exports.acquire().await?;
    ///         match permit.run(async { println!("exporting") }).await {
    ///             Ok(()) => return Ok(()),
    ///             Err(loss) => eprintln!("starting again: {loss}"),
    ///         }
    ///     }
    /// }
    /// ```
    pub async fn run<F: Future>(self, job: F) -> Result<F::Output, Error> {
        let output = {
            let (mut job, mut lost) = (pin!(job), pin!(self.lost()));
            poll_fn(|cx| match (lost.as_mut().poll(cx), self.lease.loss()) {
                // After a pause the job may be woken before the lease's timer has fired.
                (Poll::Ready(loss), _) | (_, Some(loss)) => Poll::Ready(Err(loss)),
                (Poll::Pending, None) => job.as_mut().poll(cx).map(Ok),
            })
            .await?
        };
        match self.release().await {
            Err(loss) if loss.is_lease_lost() => Err(loss),
            _ => Ok(output),
        }
    }

    /// Returns the permits and waits for the server to confirm it.
    ///
    /// # Errors
    ///
    /// - If [the lease had been lost](Error::is_lease_lost). Whoever holds the permits now keeps
    ///   them.
    /// - Those of [every call](crate::Semaphore#errors). The release is then tried again in the
    ///   background, and the permits come back within one lease.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future is like dropping the permit.
    ///
    /// # Examples
    ///
    /// ## Find out whether the permit was held to the end
    ///
    /// ```no_run
    /// use anysem_redis::{Error, Permit};
    ///
    /// async fn finish(permit: Permit) -> Result<(), Error> {
    ///     match permit.release().await {
    ///         Err(loss) if loss.is_lease_lost() => eprintln!("another holder may have run: {loss}"),
    ///         outcome => outcome?,
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub async fn release(self) -> Result<(), Error> {
        self.lease.release().await
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("name", &self.lease.handle.name())
            .field("permits", &self.weight)
            .field("token", &self.token)
            .field("lost", &self.is_lost())
            .finish()
    }
}
