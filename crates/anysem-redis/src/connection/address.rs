//! Where nodes are: the user's URLs, and the addresses that servers report.

use std::fmt;

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult};

/// A node, as a Cluster or a Sentinel names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    /// `None` for a Unix socket.
    pub(super) fn of(info: &ConnectionInfo) -> Option<Self> {
        match info.addr().clone() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some(Self { host, port })
            }
            _ => None,
        }
    }

    /// Reads `host:port`, where the host may be an IPv6 address.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: port.parse().ok()?,
        })
    }

    /// A Cluster node leaves the host empty to mean "the host on which you reached me".
    pub(super) fn reported_by(mut self, node: &ConnectionInfo) -> Self {
        if let (true, Some(reporter)) = (self.host.is_empty(), Self::of(node)) {
            self.host = reporter.host;
        }
        self
    }

    /// This address, with the credentials, database and TLS settings of `template`.
    pub(super) fn with_settings_of(&self, template: &ConnectionInfo) -> ConnectionInfo {
        let mut addr = template.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut addr
        {
            (*host, *port) = (self.host.clone(), self.port);
        }
        template.clone().set_addr(addr)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(super) fn parse_url(url: &str) -> RedisResult<ConnectionInfo> {
    let info = url.into_connection_info()?;
    // Calls overlap on a connection, and Nagle's algorithm would hold the later ones back.
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Ok(info.set_tcp_settings(tcp))
}

pub(super) fn parse_urls(urls: &[impl AsRef<str>]) -> RedisResult<Vec<ConnectionInfo>> {
    if urls.is_empty() {
        return Err(bad_url("the list of URLs is empty"));
    }
    urls.iter().map(|url| parse_url(url.as_ref())).collect()
}

pub(super) fn bad_url(reason: &'static str) -> redis::RedisError {
    (redis::ErrorKind::InvalidClientConfig, reason).into()
}

/// Hosts and ports alone, for messages.
pub(super) fn list(nodes: &[ConnectionInfo]) -> String {
    let addresses: Vec<_> = nodes.iter().map(|node| node.addr().to_string()).collect();
    addresses.join(", ")
}
