//! Finds the primary of a hash slot.
//!
//! The `redis` crate's Cluster client is not used, because it holds up every call while it waits
//! for any one silent node, and may replace a subscribed connection without saying so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, select_ok};
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use redis::{ConnectionInfo, Value, from_redis_value_ref};

use super::address::Address;
use super::failure::{Failure, Remedy};
use super::node::{Context, Node};

pub(super) const SLOTS: u16 = 16384;
/// How long one node has to give the slot map before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(50);

pub(crate) fn hash_slot(tag: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) % SLOTS
}

#[derive(Default)]
struct SlotMap {
    /// The first slot of each range, with its last slot and its primary.
    ranges: BTreeMap<u16, (u16, Address)>,
    /// What `MOVED` has said since.
    moved: HashMap<u16, Address>,
    /// Primaries and replicas, any of which can be asked for the next map.
    members: HashSet<Address>,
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
                let (host, port) = (host.unwrap_or_default(), number(port)?);
                let address = Address { host, port }.reported_by(reporter);
                if index == 0 {
                    let range = (number(last)?, address.clone());
                    map.ranges.insert(number(first)?, range);
                }
                map.members.insert(address);
            }
        }
        Some(map)
    }

    fn primary(&self, slot: u16) -> Option<&Address> {
        self.moved.get(&slot).or_else(|| {
            let (_, (last, primary)) = self.ranges.range(..=slot).next_back()?;
            (slot <= *last).then_some(primary)
        })
    }
}

#[derive(Default)]
struct State {
    map: SlotMap,
    /// The nodes that calls have gone to.
    nodes: HashMap<Address, Arc<Node>>,
}

type Refresh = Shared<BoxFuture<'static, Result<(), Failure>>>;

pub(super) struct Cluster {
    context: Arc<Context>,
    /// The nodes that the user named. All other nodes get the settings of the first.
    seeds: Vec<ConnectionInfo>,
    state: Arc<Mutex<State>>,
    refresh: Mutex<Option<Refresh>>,
}

impl Cluster {
    pub(super) fn new(context: &Arc<Context>, seeds: Vec<ConnectionInfo>) -> Self {
        Self {
            context: context.clone(),
            seeds,
            state: Arc::default(),
            refresh: Mutex::default(),
        }
    }

    pub(super) fn primary(&self, slot: u16) -> Option<Arc<Node>> {
        let address = self.state.lock().map.primary(slot)?.clone();
        Some(self.node(address))
    }

    pub(super) fn node(&self, address: Address) -> Arc<Node> {
        let mut state = self.state.lock();
        let node = state.nodes.entry(address).or_insert_with_key(|address| {
            let info = address.with_settings_of(&self.seeds[0]);
            Arc::new(Node::new(&self.context, info))
        });
        node.clone()
    }

    pub(super) fn record_move(&self, slot: u16, primary: Address) {
        self.state.lock().map.moved.insert(slot, primary);
    }

    /// Fetches the slot map. Callers share one fetch, and calls that need none go on meanwhile.
    pub(super) fn refresh(&self) -> Refresh {
        let mut current = self.refresh.lock();
        current.take_if(|refresh| refresh.peek().is_some());
        let start = || {
            let (context, state) = (self.context.clone(), self.state.clone());
            let candidates = self.known_nodes();
            let refresh = async move {
                let attempt = || fetch_from_any(&context, &candidates);
                let map = context.dialer.hedged(attempt).await?;
                adopt(&state, map);
                Ok(())
            };
            refresh.boxed().shared()
        };
        current.get_or_insert_with(start).clone()
    }

    fn known_nodes(&self) -> Vec<ConnectionInfo> {
        let mut members = self.state.lock().map.members.clone();
        for seed in self.seeds.iter().filter_map(Address::of) {
            members.remove(&seed);
        }
        let info = |address: Address| address.with_settings_of(&self.seeds[0]);
        let seeds = self.seeds.iter().cloned();
        seeds.chain(members.into_iter().map(info)).collect()
    }

    pub(super) fn close(&self) {
        adopt(&self.state, SlotMap::default());
    }
}

/// Puts `map` in force, and disconnects from the nodes that are no primaries in it.
fn adopt(state: &Mutex<State>, map: SlotMap) {
    let primaries: HashSet<_> = map.ranges.values().map(|(_, node)| node.clone()).collect();
    let mut state = state.lock();
    state.map = map;
    let retired = state.nodes.extract_if(|node, _| !primaries.contains(node));
    let retired: Vec<_> = retired.collect();
    drop(state);
    for (_, node) in retired {
        node.close();
    }
}

/// Asks in random order, so that a node with an outdated view is not believed for ever.
async fn fetch_from_any(context: &Context, nodes: &[ConnectionInfo]) -> Result<SlotMap, Failure> {
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.shuffle(&mut rand::rng());
    let mut fetches = Vec::new();
    for (turn, node) in (0..).zip(nodes) {
        fetches.push(fetch(context, node, HEAD_START * turn).boxed());
    }
    Ok(select_ok(fetches).await?.0)
}

async fn fetch(
    context: &Context,
    node: &ConnectionInfo,
    delay: Duration,
) -> Result<SlotMap, Failure> {
    let dialer = &context.dialer;
    dialer.runtime.sleep(delay).await;
    let mut connection = dialer.dial(node, dialer.config.clone()).await?;
    let mut command = redis::cmd("CLUSTER");
    let rows: Vec<Vec<Value>> = command.arg("SLOTS").query_async(&mut connection).await?;
    match SlotMap::parse(&rows, node) {
        Some(map) if !map.ranges.is_empty() => Ok(map),
        Some(_) => Err(Failure::new(Remedy::Wait, "the Cluster serves no slots")),
        None => Err(Failure::rejected("its slot map makes no sense")),
    }
}
