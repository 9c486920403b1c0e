//! A client's way to its servers: calls that find the right node, reconnect, and try again until a
//! deadline.
//!
//! The `redis` crate 1.8 does the protocol, TLS, logging in, multiplexing and the time limit of a
//! dial. It also parses addresses and redirections, hashes keys to slots, and sorts most errors.
//! Each file here says why the rest cannot be left to it.
//!
//! This one retries, because a script must know which attempt it is: the crate's own retries would
//! send a copy with the same generation, perhaps to another server.

mod address;
mod cluster;
mod context;
mod errand;
mod failure;
mod link;
mod node;
mod replicas;
mod sentinel;
mod topology;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, InfoDict};

pub(crate) use self::context::{Context, Settings};
pub(crate) use self::failure::{Failure, Remedy, describe};
use self::link::Link;
pub(crate) use self::link::Purpose;
use self::node::Node;
pub(crate) use self::topology::Target;
use self::topology::Topology;
use crate::error::{Error, ErrorKind};
use crate::registry::Registry;
use crate::runtime::Runtime;
use crate::timing::Timing;

const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// One try at a call.
pub(crate) struct Attempt {
    link: Arc<Link>,
    /// Whether the call follows a Cluster's `ASK`.
    asking: bool,
    /// See `Context::generation`.
    pub(crate) generation: u64,
    /// Whether an earlier attempt has failed, and so may have run on the server.
    pub(crate) is_repeat: bool,
}

impl Attempt {
    pub(crate) async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Failure> {
        self.link.query(command, self.asking).await
    }

    /// Names the server's process, so it changes with a restart and with a failover.
    pub(crate) fn run_id(&self) -> &str {
        &self.link.run_id
    }

    /// A client that opens an evicted name would take it for a new one. The keys cannot be made
    /// safe instead: without an expiry, those of a process that was killed would stay for ever.
    pub(crate) async fn refuse_eviction(&self) -> Result<(), Failure> {
        let memory: InfoDict = self.query(link::info("memory")).await?;
        let policy = memory.get::<String>("maxmemory_policy");
        match (memory.get::<u64>("maxmemory"), policy) {
            (Some(1..), Some(policy)) if policy != "noeviction" => Err(Failure::rejected(format!(
                "its maxmemory-policy is {policy}, so it may evict keys and give a permit out \
                 twice: set maxmemory-policy to noeviction"
            ))),
            _ => Ok(()),
        }
    }
}

/// Where a call goes and for how long it is tried.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// The hash slot of its keys, or `None` if any node that answers will do.
    pub(crate) slot: Option<Slot>,
    pub(crate) purpose: Purpose,
    pub(crate) deadline: Duration,
    /// Hears the cause of each failed attempt.
    pub(crate) on_failure: &'a (dyn Fn(&str) + Sync),
}

/// What a call has learned from its failed attempts.
#[derive(Default)]
struct Progress {
    needs_refresh: bool,
    /// The node that an `ASK` named for the next attempt.
    ask: Option<Arc<Node>>,
    has_failed: bool,
    /// How many connections were made, but then gave no reply in time.
    silences: u32,
}

pub(crate) struct Connection {
    /// Hosts and ports alone, for messages.
    pub(crate) address: String,
    pub(crate) context: Arc<Context>,
    topology: Topology,
}

impl Connection {
    pub(crate) async fn open(target: Target, context: Context) -> Result<Self, Error> {
        let context = Arc::new(context);
        let connection = Self {
            address: target.describe(),
            topology: Topology::new(&context, target),
            context,
        };
        let call = Call {
            slot: None,
            purpose: Purpose::Calls,
            deadline: connection.deadline(),
            on_failure: &|_| {},
        };
        let check = |attempt: Attempt| async move { attempt.refuse_eviction().await };
        connection.call(call, check).await?;
        Ok(connection)
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.context.runtime()
    }

    pub(crate) fn timing(&self) -> Timing {
        self.context.timing
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.context.registry
    }

    /// When a call that starts now must give up.
    pub(crate) fn deadline(&self) -> Duration {
        self.runtime().now().saturating_add(self.timing().timeout)
    }

    /// When a lease that is no longer renewed will have ended.
    pub(crate) fn lease_end(&self) -> Duration {
        self.runtime().now() + self.timing().lease
    }

    pub(crate) fn close(&self) {
        self.topology.close();
    }

    /// Runs `send` until it gets an answer, so the server may see it more than once.
    pub(crate) async fn call<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        call: Call<'_>,
        send: impl Fn(Attempt) -> F,
    ) -> Result<T, Error> {
        let runtime = self.runtime();
        let mut progress = Progress::default();
        let mut last = None;
        let mut pause = FIRST_PAUSE;
        while runtime.now() < call.deadline {
            let failure = match self.attempt(call, &mut progress, &send).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let is_redirect = matches!(failure.remedy, Remedy::Moved(_) | Remedy::Ask(_));
            if !is_redirect {
                progress.has_failed = true;
                (call.on_failure)(&failure.cause);
                if let Remedy::GiveUp(kind) = failure.remedy {
                    return Err(self.refusal(kind, failure.cause));
                }
                // The last attempt is often cut short, and an earlier one says more.
                if runtime.now() < call.deadline || !failure.is_silence() {
                    last = Some(failure);
                }
            }
            // A first redirection is routine. More of them may be a loop.
            if !(is_redirect && pause == FIRST_PAUSE) {
                let left = call.deadline.saturating_sub(runtime.now());
                runtime.sleep(pause.min(left)).await;
            }
            pause = (pause * 2).min(self.timing().retry_pause().max(2 * FIRST_PAUSE));
        }
        let Failure { remedy, cause } = last.unwrap_or_else(Failure::silence);
        if remedy == Remedy::WaitForReplicas {
            return Err(self.refusal(ErrorKind::Rejected, cause));
        }
        let (address, timeout) = (&self.address, self.timing().timeout);
        let message = format!("could not reach Redis at {address} within {timeout:?}: {cause}");
        Err(Error::new(ErrorKind::Unreachable, message))
    }

    async fn attempt<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        call: Call<'_>,
        progress: &mut Progress,
        send: impl Fn(Attempt) -> F,
    ) -> Result<T, Failure> {
        // Read before the connection is chosen, so that giving that one up supersedes the attempt.
        let generation = self.context.generation();
        let asking = progress.ask.is_some();
        let node = match progress.ask.take() {
            Some(node) => node,
            None => self.locate(call, progress).await?,
        };
        let exchange = async {
            let dial = self.limited(call, node.line(call.purpose).link()).await;
            let link = dial.inspect_err(|_| progress.needs_refresh = true)?;
            let attempt = Attempt {
                link: link.clone(),
                asking,
                generation,
                is_repeat: progress.has_failed,
            };
            let limit = match call.purpose {
                Purpose::Confirmations => self.timing().confirmation_limit(),
                _ => self.timing().reply_limit(progress.silences),
            };
            let silent_at = self.runtime().now().saturating_add(limit);
            let limit = silent_at.min(call.deadline);
            let failure = match self.runtime().until(limit, send(attempt)).await {
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(failure)) => failure,
                // The call ran out of time before the connection did.
                None if call.deadline < silent_at => return Err(Failure::silence()),
                None => Failure::silence(),
            };
            if failure.remedy == Remedy::Reconnect {
                progress.silences += u32::from(failure.is_silence());
                node.line(call.purpose).hang_up(&link, &failure.cause);
            }
            Err(self.follow(failure, call, &node, progress))
        };
        // A call does not sit out the silence of a primary that is known to have been replaced.
        match select(pin!(exchange), pin!(node.retired())).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(Failure::new(Remedy::Wait, "the primary has changed")),
        }
    }

    /// Works out where the next attempt goes, after `node` gave `failure`.
    fn follow(
        &self,
        failure: Failure,
        call: Call<'_>,
        node: &Node,
        progress: &mut Progress,
    ) -> Failure {
        match (&failure.remedy, &self.topology) {
            (Remedy::Reconnect | Remedy::FindPrimary, _) => progress.needs_refresh = true,
            (Remedy::Moved(target) | Remedy::Ask(target), Topology::Cluster(cluster)) => {
                match (cluster.redirected(node, target), &failure.remedy, call.slot) {
                    (Some(target), Remedy::Moved(_), Some(slot)) => cluster.moved(slot, target),
                    (Some(target), ..) => progress.ask = Some(target),
                    (None, ..) => {
                        progress.needs_refresh = true;
                        return Failure::unserved();
                    }
                }
            }
            (Remedy::Moved(_) | Remedy::Ask(_), _) => {
                let hint = " (it is part of a Cluster: use `connect_cluster`)";
                return Failure::rejected(failure.cause + hint);
            }
            _ => {}
        }
        failure
    }

    async fn locate(&self, call: Call<'_>, progress: &mut Progress) -> Result<Arc<Node>, Failure> {
        let needs_refresh = std::mem::take(&mut progress.needs_refresh);
        if let Some(node) = self.topology.primary(call.slot).filter(|_| !needs_refresh) {
            return Ok(node);
        }
        let refreshed = self.limited(call, self.topology.refresh()).await;
        // If nobody could be asked, the last known primary is still worth a try.
        let primary = self.topology.primary(call.slot);
        primary.ok_or_else(|| refreshed.err().unwrap_or_else(Failure::unserved))
    }

    /// Waits for a dial or a refresh, for as long as a server may stay silent. It goes on by itself
    /// after that, and the next attempt may find it done.
    async fn limited<T>(
        &self,
        call: Call<'_>,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let left = call.deadline.saturating_sub(self.runtime().now());
        let limit = left.min(self.timing().silence_limit());
        self.context.within(limit, step).await
    }

    fn refusal(&self, kind: ErrorKind, cause: String) -> Error {
        if kind != ErrorKind::Rejected {
            return Error::new(kind, cause);
        }
        let message = format!("Redis at {} refused the call: {cause}", self.address);
        Error::new(kind, message)
    }
}
