//! Where nodes are: the user's URLs, and the addresses that servers report.
//!
//! The `redis` crate has its own ways to read the second kind, but keeps them private.

use redis::cluster::NodeAddress;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult};

/// A node as `reporter` names it. An empty host means the one on which the reporter was reached,
/// and `?` that the node's address is unknown.
pub(super) fn reported(host: &str, port: u16, reporter: &ConnectionInfo) -> Option<NodeAddress> {
    match host.trim_matches(['[', ']']) {
        "?" => None,
        "" | "0.0.0.0" | "::" => {
            let reporter = NodeAddress::try_from(reporter.addr()).ok()?;
            Some(NodeAddress::new(reporter.host(), port))
        }
        host => Some(NodeAddress::new(host, port)),
    }
}

/// The node at `address`, with the credentials, database and TLS settings of `template`.
pub(super) fn with_settings(address: &NodeAddress, template: &ConnectionInfo) -> ConnectionInfo {
    let mut addr = template.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut addr {
        (*host, *port) = (address.host().to_owned(), address.port());
    }
    template.clone().set_addr(addr)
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
pub(super) fn list<'a>(nodes: impl IntoIterator<Item = &'a ConnectionInfo>) -> String {
    let addresses: Vec<_> = nodes
        .into_iter()
        .map(|node| node.addr().to_string())
        .collect();
    addresses.join(", ")
}
