//! A client's settings, and connecting.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anysem::{Spawn, Timer};
use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult};

use crate::client::Client;
use crate::connection::{Connection, Context, Settings, Target, describe};
use crate::error::{Error, ErrorKind};
use crate::layout;
use crate::runtime::Runtime;
use crate::timing::Timing;

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// The settings of a [`Client`]. [`Client::builder`] makes one.
///
/// # Examples
///
/// ## Connect with a longer lease and a shorter timeout
///
/// ```no_run
/// use std::time::Duration;
///
/// use anysem_redis::{Client, Error};
/// use anysem_tokio::Tokio;
///
/// async fn connect() -> Result<Client, Error> {
///     Client::builder(Tokio)
///         .lease(Duration::from_secs(30))
///         .timeout(Duration::from_secs(2))
///         .connect("redis://127.0.0.1:6379")
///         .await
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
    /// Unset, they depend on how long the servers take to fail over.
    lease: Option<Duration>,
    timeout: Option<Duration>,
}

impl Client {
    /// Starts a client on `runtime`: `Tokio` with this crate's feature `tokio`, or `Smol` with the
    /// feature `smol`. [`Builder`] has an example.
    pub fn builder<R>(runtime: R) -> Builder
    where
        R: Timer<Sleep: Send + 'static> + Spawn + Send + Sync + 'static,
    {
        Builder {
            settings: Settings {
                runtime: Runtime::new(runtime),
                key_prefix: String::new(),
                replicas: 0,
                info_hook: Arc::new(Ok),
                config: AsyncConnectionConfig::new(),
            },
            lease: None,
            timeout: None,
        }
    }
}

impl Builder {
    /// How long a permit or a place in the queue outlives a process that died: from 100 ms to a
    /// day. By default it is 10 s, or 60 s on a Cluster and 90 s under Sentinel, to outlast a
    /// failover at their default timings.
    ///
    /// Leases are renewed three times in this span. Choose one at least twice as long as the
    /// longest pause of your process or network, and as it takes to connect or to fail over.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// How long a call keeps trying to reach the server before it fails. By default it is 5 s, or
    /// 30 s on a Cluster and 45 s under Sentinel.
    ///
    /// It does not limit the wait for a permit. A connection that is silent for half this long
    /// (2.5 s by default) or for a third of the lease is replaced, and the call is sent again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Puts `prefix` before every key and channel. Clients share a name only if their prefixes are
    /// the same. It may be any text without `{` and `}`, and is empty by default.
    ///
    /// # Examples
    ///
    /// ## Share a server with another application
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn connect(url: &str) -> Result<Client, Error> {
    ///     // The keys begin with "billing:anysem:".
    ///     Client::builder(Tokio).key_prefix("billing:").connect(url).await
    /// }
    /// ```
    pub fn key_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.key_prefix = prefix.into();
        self
    }

    /// Makes an acquire return only once `count` replicas have its grant: 0 by default.
    ///
    /// If one of those replicas is promoted, it knows of the permit. This is Redis's `WAIT`, which
    /// makes a lost grant less likely and does not rule it out: a replica that did not confirm may
    /// be the one that is promoted. Renewals, releases and changes of a limit are not confirmed.
    ///
    /// Each acquire takes two more round trips, on a second connection, and shares them with the
    /// acquires beside it. If too few replicas answer within the [timeout](Self::timeout), it fails
    /// as [`Unconfirmed`](ErrorKind::Unconfirmed). Its permits are then returned, but a rate's
    /// tokens stay spent.
    ///
    /// # Examples
    ///
    /// ## Keep permits across a failover to the only replica
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn connect(url: &str) -> Result<Client, Error> {
    ///     Client::builder(Tokio).wait_for_replicas(1).connect(url).await
    /// }
    /// ```
    pub fn wait_for_replicas(mut self, count: u32) -> Self {
        self.settings.replicas = count;
        self
    }

    /// Has `adjust` change the `redis` crate's description of a server before each connection to
    /// it: for a private CA, a client certificate, or a password that is read anew.
    ///
    /// It is called for every node of a Cluster and for every Sentinel too. If it fails, the call
    /// that needed the connection fails as [`InvalidInput`](ErrorKind::InvalidInput).
    ///
    /// # Examples
    ///
    /// ## Use a private CA, a client certificate and a password from files
    ///
    /// This needs the `redis` crate's feature `tokio-rustls-comp`, and a crypto provider for
    /// `rustls`.
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    /// use redis::TlsCertificates;
    ///
    /// async fn connect() -> Result<Client, Error> {
    ///     Client::builder(Tokio)
    ///         .connection_info(|server| {
    ///             let password = std::fs::read_to_string("redis-password")?;
    ///             let settings = server.redis_settings().clone().set_password(password.trim());
    ///             let certificates = TlsCertificates {
    ///                 root_cert: Some(std::fs::read("ca.pem")?),
    ///                 client_tls: Some(redis::ClientTlsConfig {
    ///                     client_cert: std::fs::read("client.pem")?,
    ///                     client_key: std::fs::read("client.key")?,
    ///                 }),
    ///             };
    ///             let server = server.set_redis_settings(settings);
    ///             let client = redis::Client::build_with_tls(server, certificates)?;
    ///             Ok(client.get_connection_info().clone())
    ///         })
    ///         .connect("rediss://localhost:6380")
    ///         .await
    /// }
    /// ```
    pub fn connection_info<F>(mut self, adjust: F) -> Self
    where
        F: Fn(ConnectionInfo) -> RedisResult<ConnectionInfo> + Send + Sync + 'static,
    {
        self.settings.info_hook = Arc::new(adjust);
        self
    }

    /// Gives the `redis` crate's settings for each connection to a server that holds data, such as
    /// a provider of credentials or a DNS resolver. Leave the timeouts and the push sender unset:
    /// this crate sets its own.
    ///
    /// # Examples
    ///
    /// ## Log in with tokens that expire
    ///
    /// This needs the `redis` crate's feature `token-based-authentication`. An open connection logs
    /// in again with each new token.
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    /// use redis::{AsyncConnectionConfig, StreamingCredentialsProvider};
    ///
    /// async fn connect(
    ///     url: &str,
    ///     tokens: impl StreamingCredentialsProvider + 'static,
    /// ) -> Result<Client, Error> {
    ///     let config = AsyncConnectionConfig::new().set_credentials_provider(tokens);
    ///     Client::builder(Tokio).connection_config(config).connect(url).await
    /// }
    /// ```
    pub fn connection_config(mut self, config: AsyncConnectionConfig) -> Self {
        self.settings.config = config;
        self
    }

    /// Connects to one server, at a URL such as `redis://user:password@host:6379/0`.
    ///
    /// # Errors
    ///
    /// - [`InvalidInput`](ErrorKind::InvalidInput) for a bad URL, lease, timeout or prefix, or a
    ///   runtime whose feature is off.
    /// - [`Rejected`](ErrorKind::Rejected) for a wrong password, a missing permission, a Redis
    ///   older than 6.2, or a server that may evict keys.
    /// - [`Unreachable`](ErrorKind::Unreachable) once the timeout has passed.
    ///
    /// # Examples
    ///
    /// ## Connect to a server on this machine
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn connect() -> Result<Client, Error> {
    ///     Client::builder(Tokio).connect("redis://127.0.0.1:6379").await
    /// }
    /// ```
    pub async fn connect(self, url: &str) -> Result<Client, Error> {
        self.connect_to(Target::single(url)).await
    }

    /// Connects to a Cluster, given the URLs of some of its nodes. It finds the other nodes by
    /// itself, and uses the credentials and scheme of the first URL for them.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    ///
    /// # Examples
    ///
    /// ## Name two nodes, in case one is down
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn connect() -> Result<Client, Error> {
    ///     let nodes = ["redis://127.0.0.1:7000", "redis://127.0.0.1:7001"];
    ///     Client::builder(Tokio).connect_cluster(&nodes).await
    /// }
    /// ```
    pub async fn connect_cluster(self, urls: &[impl AsRef<str>]) -> Result<Client, Error> {
        self.connect_to(Target::cluster(urls)).await
    }

    /// Connects to the primary that the Sentinels at `sentinel_urls` name, and follows it when it
    /// fails over. A background task listens to their events, and asks them ten times in a lease.
    ///
    /// `primary` is the primary's URL, with the name that the Sentinels know it by in place of its
    /// host and port.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). Also [`Rejected`](ErrorKind::Rejected) if no Sentinel
    /// knows the name.
    ///
    /// # Examples
    ///
    /// ## Follow the primary called `mymaster`
    ///
    /// ```no_run
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn connect() -> Result<Client, Error> {
    ///     let sentinels = ["redis://127.0.0.1:26379", "redis://127.0.0.1:26380"];
    ///     let primary = "redis://user:password@mymaster/0";
    ///     Client::builder(Tokio).connect_sentinel(&sentinels, primary).await
    /// }
    /// ```
    pub async fn connect_sentinel(
        self,
        sentinel_urls: &[impl AsRef<str>],
        primary: &str,
    ) -> Result<Client, Error> {
        let target = Target::sentinel(sentinel_urls, primary);
        self.connect_to(target).await
    }

    async fn connect_to(self, target: RedisResult<Target>) -> Result<Client, Error> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidInput, message);
        let target = target.map_err(|error| invalid(format!("bad URL: {}", describe(&error))))?;
        let timing = target.default_timing().with(self.lease, self.timeout);
        let Timing { lease, timeout, .. } = timing;
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease) {
            let range = format!("from {SHORTEST_LEASE:?} to {LONGEST_LEASE:?}");
            return Err(invalid(format!("the lease must be {range}, not {lease:?}")));
        }
        if timeout.is_zero() {
            return Err(invalid("the timeout must be above zero".into()));
        }
        layout::check_prefix(&self.settings.key_prefix)?;
        let context = Context::new(self.settings, timing);
        let connection = Arc::new(Connection::open(target, context).await?);
        Ok(Client { connection })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("lease", &self.lease)
            .field("timeout", &self.timeout)
            .field("key_prefix", &self.settings.key_prefix)
            .field("replicas", &self.settings.replicas)
            .finish_non_exhaustive()
    }
}
