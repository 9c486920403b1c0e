//! A leased share of a semaphore.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::error::Error;
use crate::ticket::Ticket;

/// Permits of a [`Semaphore`](crate::Semaphore), leased from the server.
///
/// A background task renews the lease for as long as this exists, and returns the permits after it
/// is dropped. A process that is about to exit should call [`release`](Self::release), or the
/// permits may stay taken until the lease runs out.
///
/// Unlike a local permit, this one can be [lost](Self::lost) while it is held.
#[must_use = "the permits are released when this is dropped"]
pub struct Permit {
    ticket: Ticket,
    token: u64,
    weight: u32,
}

impl Permit {
    pub(crate) fn new((ticket, token): (Ticket, u64), weight: u32) -> Self {
        Self {
            ticket,
            token,
            weight,
        }
    }

    /// The fencing token, which is higher than that of every earlier grant of this name.
    ///
    /// Send it along with each write. With a limit of 1, a resource that refuses tokens lower than
    /// the highest it has seen is safe from a holder that was paused past its lease. Tokens go on
    /// rising after the server loses its keys, unless its clock is set back too.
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
        self.ticket.loss().is_some()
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
    pub async fn lost(&self) -> Error {
        self.ticket.lost().await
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
    pub async fn run<F: Future>(self, job: F) -> Result<F::Output, Error> {
        let output = {
            let (mut job, mut lost) = (pin!(job), pin!(self.lost()));
            poll_fn(|cx| match (lost.as_mut().poll(cx), self.ticket.loss()) {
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
    /// If [the lease had been lost](Error::is_lease_lost); whoever holds the permits now keeps
    /// them. Or if the call fails; the permits then come back within one lease.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future is like dropping the permit.
    pub async fn release(self) -> Result<(), Error> {
        self.ticket.release().await
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("name", &self.ticket.handle.line.name)
            .field("permits", &self.weight)
            .field("token", &self.token)
            .field("lost", &self.is_lost())
            .finish()
    }
}
