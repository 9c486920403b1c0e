//! One server or a Cluster, behind one interface.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use redis::aio::{AsyncPushSender, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterConfig};
use redis::cluster_async::ClusterConnection;
use redis::{
    Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo, ProtocolVersion, RedisError,
    RedisResult, RetryMethod,
};

use crate::listener::Listener;

/// Where to connect. It holds the password, so it is not `Debug`.
pub(crate) struct Server {
    /// Hosts and ports alone, for messages.
    pub(crate) address: String,
    dialer: Dialer,
}

enum Dialer {
    Single(Box<redis::Client>),
    /// With the nodes that the user named.
    Cluster(Box<ClusterClient>, Vec<redis::Client>),
}

#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    /// The Cluster client cannot hold the subscription: when it follows a redirection it may replace
    /// a node's connection, and neither subscribes again nor tells. Any node hears every message.
    Cluster(ClusterConnection, Listener),
}

fn parse_url(url: &str) -> RedisResult<ConnectionInfo> {
    let info = url.into_connection_info()?;
    // RESP3 lets replies and notices share one connection.
    let redis = info.redis_settings().clone();
    // Calls overlap on that connection, and Nagle's algorithm would hold the later ones back.
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Ok(info
        .set_redis_settings(redis.set_protocol(ProtocolVersion::RESP3))
        .set_tcp_settings(tcp))
}

impl Server {
    pub(crate) fn single(url: &str) -> RedisResult<Self> {
        let info = parse_url(url)?;
        Ok(Self {
            address: info.addr().to_string(),
            dialer: Dialer::Single(Box::new(redis::Client::open(info)?)),
        })
    }

    pub(crate) fn cluster(urls: &[impl AsRef<str>]) -> RedisResult<Self> {
        let nodes = urls.iter().map(|url| parse_url(url.as_ref()));
        let nodes = nodes.collect::<RedisResult<Vec<_>>>()?;
        let addresses: Vec<_> = nodes.iter().map(|node| node.addr().to_string()).collect();
        let seeds = nodes.iter().cloned().map(redis::Client::open);
        let seeds = seeds.collect::<RedisResult<_>>()?;
        let client = ClusterClient::builder(nodes)
            .tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))
            // The default pause, over a second, is long beside a lease.
            .min_retry_wait(10)
            .max_retry_wait(250)
            .build()?;
        Ok(Self {
            address: addresses.join(", "),
            dialer: Dialer::Cluster(Box::new(client), seeds),
        })
    }

    /// Whether time or a new connection may cure the error.
    pub(crate) fn may_recover_from(&self, error: &RedisError) -> bool {
        // The Cluster client passes on a failed handshake as the text of an I/O error.
        let says = |code| error.detail().is_some_and(|text| text.contains(code));
        let denied = says("WRONGPASS") || says("NOAUTH");
        if denied || error.kind() == redis::ErrorKind::AuthenticationFailed {
            return false;
        }
        match error.retry_method() {
            // The Cluster client gives up on a redirection when its target is down.
            RetryMethod::MovedRedirect | RetryMethod::AskRedirect => {
                matches!(self.dialer, Dialer::Cluster(..))
            }
            RetryMethod::NoRetry => error.is_io_error() || error.code() == Some("BUSY"),
            _ => true,
        }
    }

    /// Connects and subscribes to `channel`. The caller limits how long this may take.
    pub(crate) async fn dial(
        self: Arc<Self>,
        channel: String,
        pushes: impl AsyncPushSender + Clone,
    ) -> RedisResult<Connection> {
        match &self.dialer {
            Dialer::Single(client) => {
                let listener = Listener::dial(client, &channel, pushes).await?;
                Ok(Connection::Single(listener.connection))
            }
            Dialer::Cluster(client, seeds) => {
                let config = ClusterConfig::new().set_push_sender(pushes.clone());
                let connection = client.get_async_connection_with_config(config).await?;
                let listen = |seed| Listener::dial(seed, &channel, pushes.clone()).boxed();
                let (listener, _slower) = select_ok(seeds.iter().map(listen)).await?;
                Ok(Connection::Cluster(connection, listener))
            }
        }
    }
}

impl Connection {
    pub(crate) async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(connection).await,
            Self::Cluster(connection, listener) => {
                listener.check()?;
                command.query_async(connection).await
            }
        }
    }
}
