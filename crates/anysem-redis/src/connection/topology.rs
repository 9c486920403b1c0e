//! One server, a Cluster or a primary under Sentinel, behind one interface.

use std::sync::Arc;

use redis::cluster::NodeAddress;
use redis::cluster_routing::Slot;
use redis::{ConnectionInfo, RedisResult};

use super::address::{self, bad_url, parse_url, parse_urls};
use super::cluster::Cluster;
use super::context::Context;
use super::failure::Failure;
use super::node::Node;
use super::sentinel::Sentinels;
use crate::timing::Timing;

/// Where the user said to connect. It holds passwords, so it is not `Debug`.
pub(crate) enum Target {
    Single(ConnectionInfo),
    Cluster(Vec<(NodeAddress, ConnectionInfo)>),
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        service: String,
        template: ConnectionInfo,
    },
}

impl Target {
    pub(crate) fn single(url: &str) -> RedisResult<Self> {
        parse_url(url).map(Self::Single)
    }

    pub(crate) fn cluster(urls: &[impl AsRef<str>]) -> RedisResult<Self> {
        let seed = |info: ConnectionInfo| Ok((NodeAddress::try_from(info.addr())?, info));
        let seeds: RedisResult<_> = parse_urls(urls)?.into_iter().map(seed).collect();
        seeds.map(Self::Cluster)
    }

    pub(crate) fn sentinel(urls: &[impl AsRef<str>], primary: &str) -> RedisResult<Self> {
        let expected = "name the primary with a URL such as redis://mymaster";
        let template = parse_url(primary).map_err(|_| bad_url(expected))?;
        let name = NodeAddress::try_from(template.addr()).map_err(|_| bad_url(expected))?;
        Ok(Self::Sentinel {
            sentinels: parse_urls(urls)?,
            service: name.host().to_owned(),
            template,
        })
    }

    pub(crate) fn default_timing(&self) -> Timing {
        match self {
            Self::Single(_) => Timing::ONE_SERVER,
            Self::Cluster(_) => Timing::CLUSTER,
            Self::Sentinel { .. } => Timing::SENTINEL,
        }
    }

    /// Hosts and ports alone, for messages.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Single(server) => server.addr().to_string(),
            Self::Cluster(seeds) => address::list(seeds.iter().map(|(_, info)| info)),
            Self::Sentinel {
                sentinels, service, ..
            } => {
                format!("{service} (Sentinel at {})", address::list(sentinels))
            }
        }
    }
}

pub(super) enum Topology {
    Single(Arc<Node>),
    Cluster(Arc<Cluster>),
    Sentinel(Arc<Sentinels>),
}

impl Topology {
    pub(super) fn new(context: &Arc<Context>, target: Target) -> Self {
        match target {
            Target::Single(server) => Self::Single(Node::new(context, server)),
            Target::Cluster(seeds) => Self::Cluster(Arc::new(Cluster::new(context, seeds))),
            Target::Sentinel {
                sentinels,
                service,
                template,
            } => Self::Sentinel(Arc::new(Sentinels::new(
                context, sentinels, service, template,
            ))),
        }
    }

    /// The node that serves `slot`, as far as is known.
    pub(super) fn primary(&self, slot: Option<Slot>) -> Option<Arc<Node>> {
        match self {
            Self::Single(node) => Some(node.clone()),
            Self::Cluster(cluster) => cluster.primary(slot),
            Self::Sentinel(sentinels) => sentinels.primary(),
        }
    }

    /// Asks again which nodes are primaries, because one is unknown or has failed.
    pub(super) async fn refresh(&self) -> Result<(), Failure> {
        match self {
            Self::Single(_) => Ok(()),
            Self::Cluster(cluster) => cluster.refresh().await,
            Self::Sentinel(sentinels) => sentinels.refresh().await,
        }
    }

    pub(super) fn close(&self) {
        match self {
            Self::Single(node) => node.close(),
            Self::Cluster(cluster) => cluster.close(),
            Self::Sentinel(sentinels) => sentinels.close(),
        }
    }
}

impl Drop for Topology {
    fn drop(&mut self) {
        self.close();
    }
}
