//! A Cluster of three primaries, at the server's default settings.

use super::server::Port;
use super::{Server, until, until_caught_up};

/// The hash slot of the name "a", which the last primary serves. The first serves "b".
pub(crate) const SLOT_OF_A: u16 = 15495;

pub(crate) struct Cluster {
    pub(crate) nodes: [Server; 3],
    /// The ports on which the nodes talk to each other.
    buses: Vec<Port>,
}

fn start_node(buses: &mut Vec<Port>) -> Server {
    let (port, bus) = Port::reserve_with_bus();
    buses.push(bus);
    Server::on(port, &["--cluster-enabled", "yes"])
}

pub(crate) fn id(node: &Server) -> String {
    node.query(&["CLUSTER", "MYID"])
}

fn meet(node: &Server, other: &Server) {
    node.run(&format!("CLUSTER MEET 127.0.0.1 {}", other.port.number()));
}

impl Cluster {
    pub(crate) async fn start() -> Self {
        let mut buses = Vec::new();
        let nodes = [(); 3].map(|()| start_node(&mut buses));
        let ranges = [0..5461, 5461..10923, 10923..16384];
        for ((node, slots), epoch) in nodes.iter().zip(ranges).zip(1..) {
            let slots: String = slots.map(|slot| format!(" {slot}")).collect();
            node.run(&format!("CLUSTER ADDSLOTS{slots}"));
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
        }
        for (node, other) in [(0, 1), (0, 2), (1, 2)] {
            meet(&nodes[node], &nodes[other]);
        }
        let is_ready = |node: &Server| {
            let peers: String = node.query(&["CLUSTER", "NODES"]);
            node.says("CLUSTER INFO", "cluster_state:ok")
                && peers.matches(" connected ").count() == 3
        };
        until(async || nodes.iter().all(is_ready)).await;
        Self { nodes, buses }
    }

    /// Freezes a primary. The others go on serving, however long the test takes.
    pub(crate) fn freeze(&self, index: usize) {
        for node in &self.nodes {
            node.run("CONFIG SET cluster-require-full-coverage no");
        }
        self.nodes[index].freeze();
    }

    /// A replica of the last primary, once every node lists it.
    pub(crate) async fn add_replica(&mut self) -> Server {
        let replica = start_node(&mut self.buses);
        for node in &self.nodes {
            meet(&replica, node);
        }
        let (primary_id, replica_id) = (id(&self.nodes[2]), id(&replica));
        until(async || replica.says("CLUSTER SLOTS", &primary_id)).await;
        replica.run(&format!("CLUSTER REPLICATE {primary_id}"));
        self.until_it_follows(&replica, &self.nodes[2]).await;
        let lists_it = |node: &Server| node.says("CLUSTER SLOTS", &replica_id);
        until(async || self.nodes.iter().all(lists_it)).await;
        replica
    }

    /// Waits until `replica` has caught up and every node knows its role. A node refuses its vote
    /// to one that it takes for a primary, and the next election is a minute later.
    pub(crate) async fn until_it_follows(&self, replica: &Server, primary: &Server) {
        until_caught_up(primary, replica).await;
        let (replica_id, role) = (id(replica), format!("slave {}", id(primary)));
        let knows = |node: &Server| {
            let peers: String = node.query(&["CLUSTER", "NODES"]);
            let is_it = |line: &str| line.starts_with(&replica_id) && line.contains(&role);
            peers.lines().any(is_it)
        };
        until(async || self.nodes.iter().all(knows)).await;
    }
}
