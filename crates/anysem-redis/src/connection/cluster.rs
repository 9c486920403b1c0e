//! Finds the primary of a hash slot.
//!
//! The `redis` crate's Cluster client does not fit. While it fetches the slot map it sends no call
//! to any node, and the fetch waits for every node, so one silent node holds up all names. It also
//! replaces connections without saying so, and cannot send `WAIT` on a connection of its own.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use redis::cluster::NodeAddress;
use redis::cluster_routing::Slot;
use redis::{ConnectionInfo, Value, from_redis_value_ref};

use super::address;
use super::context::Context;
use super::errand::Errand;
use super::failure::{Failure, Remedy};
use super::link::Purpose;
use super::node::{Line, Node};

/// How long one node has to give the slot map before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(50);

#[derive(Default)]
struct SlotMap {
    ranges: Vec<(RangeInclusive<u16>, NodeAddress)>,
    /// Primaries and replicas, any of which can be asked for the next map.
    members: Vec<NodeAddress>,
}

impl SlotMap {
    /// Reads the reply that `reporter` gave to `CLUSTER SLOTS`.
    fn parse(rows: &[Vec<Value>], reporter: &ConnectionInfo) -> Option<Self> {
        let number = |value| from_redis_value_ref::<u16>(value).ok();
        let mut map = Self::default();
        for row in rows {
            let ([first, last], nodes) = row.split_first_chunk()?;
            for (index, node) in nodes.iter().enumerate() {
                let [host, port] = node.as_sequence()?.first_chunk()?;
                let host = from_redis_value_ref::<Option<String>>(host).ok()?;
                let address = address::reported(&host.unwrap_or_default(), number(port)?, reporter);
                if let (0, Some(primary)) = (index, address.clone()) {
                    map.ranges.push((number(first)?..=number(last)?, primary));
                }
                map.members.extend(address);
            }
        }
        Some(map)
    }

    /// A `Slot` does not show its number, hence the search.
    fn primary(&self, slot: Slot) -> Option<&NodeAddress> {
        let number = (0..=u16::MAX).find(|&number| Slot::new(number) == Some(slot))?;
        let (_, primary) = self.ranges.iter().find(|(it, _)| it.contains(&number))?;
        Some(primary)
    }
}

#[derive(Default)]
struct State {
    map: SlotMap,
    /// The node that gave the map, and so is known to answer.
    reporter: Option<NodeAddress>,
    /// Where the slots in use are, by the map or by a `MOVED` since.
    routes: HashMap<Slot, Arc<Node>>,
    /// The nodes that calls have gone to.
    nodes: HashMap<NodeAddress, Arc<Node>>,
    /// The seeds and the members.
    informants: HashMap<NodeAddress, Arc<Line>>,
}

pub(super) struct Cluster {
    context: Arc<Context>,
    /// The nodes that the user named. All other nodes get the settings of the first.
    seeds: Vec<(NodeAddress, ConnectionInfo)>,
    state: Mutex<State>,
    fetch: Errand,
}

impl Cluster {
    pub(super) fn new(context: &Arc<Context>, seeds: Vec<(NodeAddress, ConnectionInfo)>) -> Self {
        let cluster = Self {
            context: context.clone(),
            seeds,
            state: Mutex::default(),
            fetch: Errand::default(),
        };
        cluster.close();
        cluster
    }

    /// The primary of `slot`, or without one a node that is known to answer.
    pub(super) fn primary(&self, slot: Option<Slot>) -> Option<Arc<Node>> {
        let mut state = self.state.lock();
        let Some(slot) = slot else {
            let reporter = state.reporter.clone()?;
            return Some(self.node(&mut state, reporter));
        };
        if let Some(node) = state.routes.get(&slot) {
            return Some(node.clone());
        }
        let primary = state.map.primary(slot)?.clone();
        let node = self.node(&mut state, primary);
        state.routes.insert(slot, node.clone());
        Some(node)
    }

    /// The `target` of a `MOVED` or an `ASK` from `source`, if its address is known.
    pub(super) fn redirected(&self, source: &Node, target: &str) -> Option<Arc<Node>> {
        let (host, port) = target.rsplit_once(':')?;
        let address = address::reported(host, port.parse().ok()?, source.info())?;
        Some(self.node(&mut self.state.lock(), address))
    }

    pub(super) fn moved(&self, slot: Slot, primary: Arc<Node>) {
        self.state.lock().routes.insert(slot, primary);
    }

    fn node(&self, state: &mut State, address: NodeAddress) -> Arc<Node> {
        let new = |address: &_| Node::new(&self.context, self.info(address));
        state.nodes.entry(address).or_insert_with_key(new).clone()
    }

    fn info(&self, address: &NodeAddress) -> ConnectionInfo {
        let own = self.seeds.iter().find(|(seed, _)| seed == address);
        address::with_settings(address, &own.unwrap_or(&self.seeds[0]).1)
    }

    /// Fetches the slot map. Callers share one fetch, and calls that need none go on meanwhile.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<(), Failure> {
        let fetch = || self.clone().fetch_from_any().boxed();
        self.fetch.run(self.context.runtime(), fetch).await
    }

    /// Asks in random order, so that a node with an outdated view is not believed for ever.
    async fn fetch_from_any(self: Arc<Self>) -> Result<(), Failure> {
        let mut informants: Vec<_> = self.state.lock().informants.clone().into_iter().collect();
        informants.shuffle(&mut rand::rng());
        let mut fetches = Vec::new();
        for (turn, (address, line)) in (0..).zip(informants) {
            let head_starts = self.context.runtime().sleep(HEAD_START * turn);
            fetches.push(Box::pin(async move {
                head_starts.await;
                fetch(&line).await.map(|map| (map, address))
            }));
        }
        let ((map, reporter), _) = select_ok(fetches).await?;
        self.adopt(map, Some(reporter));
        Ok(())
    }

    /// Puts `map` in force, and disconnects from the nodes that it has no use for.
    fn adopt(&self, map: SlotMap, reporter: Option<NodeAddress>) {
        let mut state = self.state.lock();
        let mut informants = HashMap::new();
        for address in self.seeds.iter().map(|(seed, _)| seed).chain(&map.members) {
            let new = || Line::new(&self.context, self.info(address), Purpose::SlotMap, None);
            let line = state.informants.get(address).cloned().unwrap_or_else(new);
            informants.insert(address.clone(), line);
        }
        let is_primary = |node: &_| map.ranges.iter().any(|(_, primary)| primary == node);
        let (nodes, retired) = state.nodes.drain().partition(|(node, _)| is_primary(node));
        *state = State {
            map,
            reporter,
            routes: HashMap::new(),
            nodes,
            informants,
        };
        drop(state);
        for node in retired.into_values() {
            node.retire();
        }
    }

    /// Goes back to knowing only the seeds, with no connection open.
    pub(super) fn close(&self) {
        self.state.lock().informants.clear();
        self.adopt(SlotMap::default(), None);
    }
}

async fn fetch(line: &Arc<Line>) -> Result<SlotMap, Failure> {
    let mut question = redis::pipe();
    let (rows,): (Vec<Vec<Value>>,) = line.ask(question.cmd("CLUSTER").arg("SLOTS")).await?;
    match SlotMap::parse(&rows, &line.endpoint.info) {
        Some(map) if !map.ranges.is_empty() => Ok(map),
        Some(_) => Err(Failure::new(Remedy::Wait, "the Cluster serves no slots")),
        None => Err(Failure::rejected("its slot map makes no sense")),
    }
}
