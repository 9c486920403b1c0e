//! Connecting, and opening names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anysem::{Rate, Spawn, Timer};
use redis::RedisResult;

use crate::error::{Error, ErrorKind};
use crate::handle::Handle;
use crate::layout::{self, Script, encode_limit, encode_rate};
use crate::line::{Line, Operation};
use crate::link::{Link, Timing, describe};
use crate::rate::RateLimiter;
use crate::runtime::Runtime;
use crate::semaphore::Semaphore;
use crate::server::Server;

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// One connection to a server or a Cluster, which reconnects by itself. Clones are cheap and
/// share it.
///
/// ```no_run
/// # async fn demo() -> Result<(), anysem_redis::Error> {
/// use anysem_redis::Client;
/// use anysem_tokio::Tokio;
/// use std::time::Duration;
///
/// let client = Client::builder(Tokio)
///     .lease(Duration::from_secs(30))
///     .timeout(Duration::from_secs(2))
///     .connect("redis://127.0.0.1:6379")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    link: Arc<Link>,
}

/// The settings of a [`Client`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    runtime: Arc<dyn Runtime>,
    timing: Timing,
}

impl Client {
    /// Starts a client on `runtime`: `Tokio` with this crate's feature `tokio`, or `Smol` with the
    /// feature `smol`.
    pub fn builder<R>(runtime: R) -> Builder
    where
        R: Timer<Sleep: Send + 'static> + Spawn + Send + Sync + 'static,
    {
        Builder {
            runtime: Arc::new(runtime),
            timing: Timing {
                lease: Duration::from_secs(10),
                timeout: Duration::from_secs(5),
            },
        }
    }

    /// Opens the semaphore `name`, and creates it if nobody has. A name may be any text.
    ///
    /// Open a name once and clone the result: each opening has a background task of its own.
    ///
    /// # Errors
    ///
    /// [`Mismatch`](ErrorKind::Mismatch) if the name is in use with another limit.
    /// [`InvalidInput`](ErrorKind::InvalidInput) if it is empty, or if `limit` is 0 or above
    /// [`u32::MAX`]. Also those of [every call](Semaphore#errors).
    pub async fn semaphore(&self, name: &str, limit: usize) -> Result<Semaphore, Error> {
        let setting = encode_limit(limit)?;
        let handle = self.open(&layout::SEMAPHORE, name, setting).await?;
        Ok(Semaphore { handle })
    }

    /// Like [`semaphore`](Self::semaphore), but if the name is in use it takes the limit as it
    /// finds it. For names whose limit is changed with [`Semaphore::set_limit`].
    pub async fn adopt_semaphore(
        &self,
        name: &str,
        limit_if_new: usize,
    ) -> Result<Semaphore, Error> {
        let setting = encode_limit(limit_if_new)?;
        let handle = self.adopt(&layout::SEMAPHORE, name, setting).await?;
        Ok(Semaphore { handle })
    }

    /// Opens the rate limiter `name`, and creates it if nobody has. It has nothing to do with a
    /// semaphore of the same name.
    ///
    /// # Errors
    ///
    /// [`Mismatch`](ErrorKind::Mismatch) if the name is in use with another rate.
    /// [`InvalidInput`](ErrorKind::InvalidInput) if it is empty. Also those of
    /// [every call](Semaphore#errors).
    pub async fn rate_limiter(&self, name: &str, rate: Rate) -> Result<RateLimiter, Error> {
        let handle = self.open(&layout::RATE, name, encode_rate(rate)).await?;
        Ok(RateLimiter { handle })
    }

    /// Like [`rate_limiter`](Self::rate_limiter), but if the name is in use it takes the rate as
    /// it finds it. For names whose rate is changed with [`RateLimiter::set_rate`].
    pub async fn adopt_rate_limiter(
        &self,
        name: &str,
        rate_if_new: Rate,
    ) -> Result<RateLimiter, Error> {
        let setting = encode_rate(rate_if_new);
        let handle = self.adopt(&layout::RATE, name, setting).await?;
        Ok(RateLimiter { handle })
    }

    async fn open(
        &self,
        script: &'static Script,
        name: &str,
        setting: String,
    ) -> Result<Arc<Handle>, Error> {
        let line = Line::new(self.link.clone(), script, name, setting.clone())?;
        let stored = line
            .call(Operation::Open, self.link.deadline())
            .await?
            .setting;
        if stored != setting {
            let (stored, wanted) = ((script.describe)(&stored), (script.describe)(&setting));
            let message = format!("{name:?} is in use with {stored}, but was opened with {wanted}");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(Handle::start(line))
    }

    async fn adopt(
        &self,
        script: &'static Script,
        name: &str,
        setting: String,
    ) -> Result<Arc<Handle>, Error> {
        let line = Line::new(self.link.clone(), script, name, setting)?;
        line.call(Operation::CHECK, self.link.deadline()).await?;
        Ok(Handle::start(line))
    }
}

impl Builder {
    /// How long a permit or a place in line outlives a process that died: from 100 ms to a day,
    /// 10 s by default.
    ///
    /// Leases are renewed three times in this span. Choose one several times longer than the
    /// longest pause of your process or network, and than it takes to connect.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.timing.lease = lease;
        self
    }

    /// How long a call keeps trying to reach the server before it fails: 5 s by default.
    ///
    /// It does not limit the wait for a permit. A connection that is silent for half this long,
    /// or for a third of the lease, is replaced and the call is sent again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timing.timeout = timeout;
        self
    }

    /// Connects to one server, at a URL such as `redis://user:password@host:6379/0`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a bad URL, lease or timeout,
    /// [`Rejected`](ErrorKind::Rejected) for a wrong password, and
    /// [`Unreachable`](ErrorKind::Unreachable) once the timeout has passed.
    pub async fn connect(self, url: &str) -> Result<Client, Error> {
        self.connect_to(Server::single(url)).await
    }

    /// Connects to a Cluster, given the URLs of some of its nodes. At least one of those must stay
    /// reachable.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub async fn connect_cluster(self, urls: &[impl AsRef<str>]) -> Result<Client, Error> {
        self.connect_to(Server::cluster(urls)).await
    }

    async fn connect_to(self, server: RedisResult<Server>) -> Result<Client, Error> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidInput, message);
        let Timing { lease, timeout } = self.timing;
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease) {
            let range = format!("from {SHORTEST_LEASE:?} to {LONGEST_LEASE:?}");
            return Err(invalid(format!("the lease must be {range}, not {lease:?}")));
        }
        if timeout.is_zero() {
            return Err(invalid("the timeout must be above zero".into()));
        }
        let server = server.map_err(|error| invalid(format!("bad URL: {}", describe(&error))))?;
        let link = Link::new(server, self.timing, self.runtime);
        link.call(link.deadline(), |_| async { Ok(()) }).await?;
        Ok(Client { link: link.into() })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("address", &self.link.server.address)
            .field("timing", &self.link.timing)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("timing", &self.timing)
            .finish_non_exhaustive()
    }
}
