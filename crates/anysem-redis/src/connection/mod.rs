//! A client's way to its servers: calls that find the right node, reconnect, and try again until a
//! deadline.

mod address;
mod cluster;
mod dialer;
mod failure;
mod node;
mod sentinel;
mod topology;

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisResult};

use self::cluster::SLOTS;
pub(crate) use self::cluster::hash_slot;
pub(crate) use self::dialer::Dialer;
pub(crate) use self::failure::{Failure, Remedy, describe};
pub(crate) use self::node::Purpose;
use self::node::{Context, Dial, Node};
pub(crate) use self::topology::Target;
use self::topology::Topology;
use crate::error::{Error, ErrorKind};
use crate::layout;
use crate::registry::Registry;
use crate::runtime::Runtime;
use crate::timing::Timing;

const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// One try at a call.
pub(crate) struct Attempt {
    connection: MultiplexedConnection,
    /// Whether the call follows a Cluster's `ASK`.
    asking: bool,
    /// See `Context::generation`.
    pub(crate) generation: u64,
    /// Whether an earlier attempt may have run on the server.
    pub(crate) is_repeat: bool,
}

impl Attempt {
    pub(crate) async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        if !self.asking {
            return command.query_async(&mut self.connection).await;
        }
        let mut commands = redis::pipe();
        commands.cmd("ASKING").add_command(command.clone());
        let mut replies = self
            .connection
            .send_packed_commands(&commands, 0, 2)
            .await?;
        let reply = replies.pop().unwrap_or(redis::Value::Nil);
        // If `ASKING` was refused, that explains the reply after it.
        redis::Value::Array(replies).extract_error()?;
        Ok(T::from_redis_value(reply.extract_error()?)?)
    }
}

/// Where a call goes and for how long it is tried.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// The hash slot of its keys, or `None` if any primary will do.
    pub(crate) slot: Option<u16>,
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
    may_have_run: bool,
    /// How many connections were made, but then gave no reply in time.
    silences: u32,
}

pub(crate) struct Connection {
    /// Random, so that no two clients share a request id or a channel.
    pub(crate) client_id: String,
    /// Hosts and ports alone, for messages.
    pub(crate) address: String,
    pub(crate) context: Arc<Context>,
    topology: Topology,
}

impl Connection {
    pub(crate) async fn open(target: Target, dialer: Dialer, prefix: &str) -> Result<Self, Error> {
        let client_id = format!("{:032x}", rand::random::<u128>());
        let context = Context::new(dialer, layout::channel(prefix, &client_id));
        let connection = Self {
            client_id,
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
        connection.call(call, |_| async { Ok(()) }).await?;
        Ok(connection)
    }

    pub(crate) fn runtime(&self) -> &(dyn Runtime + 'static) {
        &*self.context.dialer.runtime
    }

    pub(crate) fn timing(&self) -> Timing {
        self.context.dialer.timing
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.context.registry
    }

    /// When a call that starts now must give up.
    pub(crate) fn deadline(&self) -> Duration {
        self.runtime().now().saturating_add(self.timing().timeout)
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
        let mut last = Failure::silence();
        let mut pause = FIRST_PAUSE;
        while runtime.now() < call.deadline {
            let failure = match self.attempt(call, &mut progress, &send).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let is_redirect = matches!(failure.remedy, Remedy::Moved(_) | Remedy::Ask(_));
            if !is_redirect {
                (call.on_failure)(&failure.cause);
            }
            if let Remedy::GiveUp(kind) = failure.remedy {
                return Err(self.refusal(kind, failure.cause));
            }
            // The last attempt is often cut short, and an earlier one says more.
            if !is_redirect && (runtime.now() < call.deadline || !failure.is_silence()) {
                last = failure;
            }
            // A first redirection is routine. More of them may be a loop.
            if !(is_redirect && pause == FIRST_PAUSE) {
                let left = call.deadline.saturating_sub(runtime.now());
                runtime.sleep(pause.min(left)).await;
            }
            pause = (pause * 2).min(self.timing().retry_pause().max(2 * FIRST_PAUSE));
        }
        let (address, timeout, cause) = (&self.address, self.timing().timeout, last.cause);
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
        let slot = call.slot.unwrap_or_else(|| rand::random_range(..SLOTS));
        let asking = progress.ask.is_some();
        let node = match progress.ask.take() {
            Some(node) => node,
            None => self.locate(call, slot, progress).await?,
        };
        let dial = node.dial(call.purpose);
        let connection = match dial.peek() {
            Some(outcome) => outcome.clone(),
            // The dial is not given up with this wait: the next attempt goes on with it.
            None => self.limited(call, Dial::clone(&dial)).await,
        };
        let attempt = Attempt {
            connection: connection.inspect_err(|_| progress.needs_refresh = true)?,
            asking,
            generation,
            is_repeat: progress.may_have_run,
        };
        let limit = self.timing().reply_limit(progress.silences);
        let silent_at = self.runtime().now().saturating_add(limit);
        let reply = self
            .runtime()
            .until(silent_at.min(call.deadline), send(attempt));
        let mut failure = match reply.await.unwrap_or_else(|| Err(Failure::silence())) {
            Ok(reply) => return Ok(reply),
            // The call ran out of time before the connection did.
            Err(failure) if failure.is_silence() && call.deadline < silent_at => {
                return Err(failure);
            }
            Err(failure) => failure,
        };
        match (&failure.remedy, &self.topology) {
            (Remedy::Reconnect | Remedy::FindPrimary, _) => {
                progress.may_have_run |= failure.remedy == Remedy::Reconnect;
                progress.silences += u32::from(failure.is_silence());
                progress.needs_refresh = true;
                node.hang_up(call.purpose, &dial, &failure.cause);
            }
            (Remedy::Moved(target), Topology::Cluster(cluster)) => {
                cluster.record_move(slot, target.clone().reported_by(&node.info));
            }
            (Remedy::Ask(target), Topology::Cluster(cluster)) => {
                progress.ask = Some(cluster.node(target.clone().reported_by(&node.info)));
            }
            (Remedy::Moved(_) | Remedy::Ask(_), _) => {
                let hint = " (it is part of a Cluster: use `connect_cluster`)";
                failure = Failure::rejected(failure.cause + hint);
            }
            (Remedy::Wait | Remedy::WaitForMigration | Remedy::GiveUp(_), _) => {}
        }
        Err(failure)
    }

    async fn locate(
        &self,
        call: Call<'_>,
        slot: u16,
        progress: &mut Progress,
    ) -> Result<Arc<Node>, Failure> {
        let needs_refresh = std::mem::take(&mut progress.needs_refresh);
        if let Some(node) = self.topology.primary(slot).filter(|_| !needs_refresh) {
            return Ok(node);
        }
        let refreshed = self.limited(call, self.topology.refresh()).await;
        // If nobody could be asked, the last known primary is still worth a try.
        self.topology.primary(slot).ok_or_else(|| {
            let unserved = || Failure::new(Remedy::Wait, "no node serves the name's hash slot");
            refreshed.err().unwrap_or_else(unserved)
        })
    }

    /// Waits for a dial or a refresh, for as long as a server may stay silent.
    async fn limited<T>(
        &self,
        call: Call<'_>,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let left = call.deadline.saturating_sub(self.runtime().now());
        let limit = left.min(self.timing().silence_limit());
        let outcome = self.runtime().within(limit, step).await;
        outcome.unwrap_or_else(|| Err(Failure::silence()))
    }

    fn refusal(&self, kind: ErrorKind, cause: String) -> Error {
        if kind != ErrorKind::Rejected {
            return Error::new(kind, cause);
        }
        let message = format!("Redis at {} refused the call: {cause}", self.address);
        Error::new(kind, message)
    }
}
