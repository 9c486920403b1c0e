//! One opened name, a semaphore or a rate: the calls to its script.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, RedisResult, ServerErrorKind};

use crate::connection::{Attempt, Call, Connection, Failure, Purpose, Remedy, hash_slot};
use crate::error::{Error, ErrorKind};
use crate::layout::{self, Script, Status};
use crate::lease_table::LeaseTable;

/// The longest that one `WAIT` holds up the confirmations behind it.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// The state and the leases, which exist for as long as anybody holds a permit.
const HOLDER_KEYS: usize = 2;

/// What all the names of one client share.
pub(crate) struct Session {
    pub(crate) connection: Connection,
    pub(crate) key_prefix: String,
    /// How many replicas must confirm a grant.
    pub(crate) replicas: u32,
}

/// What queue.lua can be asked to do.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Does nothing if another setting is stored.
    Open,
    Set {
        setting: &'a str,
        /// Above zero, and higher than that of the client's earlier changes.
        change: u64,
    },
    Enter {
        request: u64,
        weight: u32,
        may_wait: bool,
    },
    Renew(&'a [u64]),
    Leave(&'a [u64]),
}

impl Operation<'_> {
    /// Only what every call does: end overdue leases, serve the queue, keep the keys alive.
    pub(crate) const CHECK: Self = Self::Renew(&[]);
}

pub(crate) struct Reply {
    pub(crate) setting: String,
    /// The most that one request may ask for.
    pub(crate) capacity: usize,
    pub(crate) held: usize,
    pub(crate) waiters: usize,
    pub(crate) statuses: Vec<Status>,
    /// How long until a lease may end, if anybody waits.
    recheck: Option<Duration>,
    /// Whether an earlier copy of the call may have done the work.
    pub(crate) is_repeat: bool,
}

impl Reply {
    fn parse(text: &str, is_repeat: bool) -> Option<Self> {
        let (setting, numbers) = text.split_once('|')?;
        let mut numbers = numbers.split(' ');
        Some(Self {
            setting: setting.to_owned(),
            capacity: numbers.next()?.parse().ok()?,
            held: numbers.next()?.parse().ok()?,
            waiters: numbers.next()?.parse().ok()?,
            recheck: numbers.next()?.parse().ok().map(Duration::from_micros),
            statuses: numbers.map(Status::parse).collect::<Option<_>>()?,
            is_repeat,
        })
    }

    /// The status of an operation on one request.
    pub(crate) fn status(&self) -> Status {
        self.statuses.first().copied().unwrap_or(Status::Gone)
    }
}

pub(crate) struct Resource {
    pub(crate) session: Arc<Session>,
    pub(crate) table: Arc<LeaseTable>,
    pub(crate) script: &'static Script,
    number: u64,
    next_request: AtomicU64,
    keys: Vec<String>,
    slot: u16,
    client_field: String,
    /// The limit or rate as last seen. Every call carries it, in case the server has lost it.
    setting: Mutex<String>,
}

impl Resource {
    pub(crate) fn new(
        session: Arc<Session>,
        script: &'static Script,
        name: &str,
        setting: String,
    ) -> Result<Self, Error> {
        let (connection, hash_tag) = (&session.connection, layout::hash_tag(name)?);
        let runtime = connection.context.dialer.runtime.clone();
        let table = Arc::new(LeaseTable::new(name, runtime));
        Ok(Self {
            number: connection.registry().add(table.clone()),
            next_request: AtomicU64::new(0),
            keys: script.keys(&session.key_prefix, &hash_tag),
            slot: hash_slot(&hash_tag),
            client_field: layout::client_field(&connection.client_id),
            setting: Mutex::new(setting),
            session,
            table,
            script,
        })
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.session.connection
    }

    pub(crate) fn next_request(&self) -> u64 {
        // Relaxed: the number only has to be unique.
        self.next_request.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) async fn call(
        &self,
        operation: Operation<'_>,
        deadline: Duration,
    ) -> Result<Reply, Error> {
        self.call_reporting(operation, deadline, &|_| {}).await
    }

    /// Tells `on_failure` the cause of each attempt that fails.
    pub(crate) async fn call_reporting(
        &self,
        operation: Operation<'_>,
        deadline: Duration,
        on_failure: &(dyn Fn(&str) + Sync),
    ) -> Result<Reply, Error> {
        self.check_open(operation)?;
        let call = Call {
            slot: Some(self.slot),
            purpose: Purpose::Calls,
            deadline,
            on_failure,
        };
        let send = |mut attempt| async move { self.send(&mut attempt, operation).await };
        self.connection().call(call, send).await
    }

    /// Gives the status of `request`, once enough replicas have it too.
    pub(crate) async fn confirm(&self, request: u64) -> Result<Status, Error> {
        let (connection, wanted) = (self.connection(), self.session.replicas);
        let call = Call {
            slot: Some(self.slot),
            purpose: Purpose::Confirmations,
            deadline: connection.deadline(),
            on_failure: &|_| {},
        };
        // To `WAIT`, zero means for ever.
        let limit = LONGEST_WAIT.min(connection.timing().silence_limit() / 2);
        let millis = limit.as_millis().max(1);
        // `WAIT` covers only what its own connection wrote, and the grant may have been written by
        // another process's release. Replication keeps its order, so a renewal stands in for it.
        let send = |mut attempt| async move {
            let reply = self
                .send(&mut attempt, Operation::Renew(&[request]))
                .await?;
            let mut wait = redis::cmd("WAIT");
            let confirmed: u32 = attempt.query(wait.arg(wanted).arg(millis)).await?;
            if confirmed < wanted {
                let cause = format!("only {confirmed} of {wanted} replicas answered");
                return Err(Failure::new(Remedy::Wait, cause));
            }
            Ok(reply.status())
        };
        connection.call(call, send).await.map_err(|error| {
            if error.kind() != ErrorKind::Unreachable {
                return error;
            }
            let message = format!("the replicas did not confirm the grant: {error}");
            Error::new(ErrorKind::Unconfirmed, message)
        })
    }

    /// Permits can be returned even when nothing else is allowed any more.
    fn check_open(&self, operation: Operation<'_>) -> Result<(), Error> {
        let closed = self.connection().registry().closed();
        match closed.or(self.table.closed.get()) {
            Some(error) if !matches!(operation, Operation::Leave(_)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    async fn send(
        &self,
        attempt: &mut Attempt,
        operation: Operation<'_>,
    ) -> Result<Reply, Failure> {
        // Again, now that the attempt has its generation: a shutdown is seen here or supersedes it.
        self.check_open(operation)?;
        let answer = self.evaluate(attempt, &self.keys, operation).await;
        let text = match answer.map_err(Failure::from) {
            Err(failure) if self.may_try_holder_keys(operation, &failure) => {
                let keys = &self.keys[..HOLDER_KEYS];
                self.evaluate(attempt, keys, operation).await?
            }
            answer => answer?,
        };
        let reply = Reply::parse(&text, attempt.is_repeat).ok_or_else(|| {
            let message = format!("the keys of {:?} hold nonsense: {text:?}", self.table.name);
            Error::new(ErrorKind::UnknownLayout, message)
        })?;
        self.setting.lock().clone_from(&reply.setting);
        if let Some(wait) = reply.recheck {
            let now = self.connection().runtime().now();
            self.table.recheck.set_by(now + wait);
        }
        Ok(reply)
    }

    /// While a slot migrates, a Cluster refuses a call that names a missing key. Redis 6.2 says
    /// `ASK` where later versions say `TRYAGAIN`.
    fn may_try_holder_keys(&self, operation: Operation<'_>, failure: &Failure) -> bool {
        matches!(failure.remedy, Remedy::WaitForMigration | Remedy::Ask(_))
            && matches!(operation, Operation::Renew(_) | Operation::Leave(_))
            && std::ptr::eq(self.script, &*layout::SEMAPHORE)
    }

    async fn evaluate(
        &self,
        attempt: &mut Attempt,
        keys: &[String],
        operation: Operation<'_>,
    ) -> RedisResult<String> {
        let generation = attempt.generation;
        let command = |verb, script| self.command([verb, script], keys, operation, generation);
        match attempt.query(&command("EVALSHA", &self.script.hash)).await {
            Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
                attempt.query(&command("EVAL", self.script.source)).await
            }
            answer => answer,
        }
    }

    fn command(
        &self,
        [verb, script]: [&str; 2],
        keys: &[String],
        operation: Operation<'_>,
        generation: u64,
    ) -> Cmd {
        let (name, requests, number) = match &operation {
            Operation::Open => ("open", &[][..], None),
            Operation::Set { change, .. } => ("set", &[][..], Some(*change)),
            Operation::Enter {
                request,
                weight,
                may_wait,
            } => {
                let name = if *may_wait { "acquire" } else { "try" };
                (
                    name,
                    std::slice::from_ref(request),
                    Some(u64::from(*weight)),
                )
            }
            Operation::Renew(requests) => ("renew", *requests, None),
            Operation::Leave(requests) => ("leave", *requests, None),
        };
        let connection = self.connection();
        let mut command = Cmd::with_capacity(16, 320);
        command.arg(verb).arg(script);
        command.arg(keys.len()).arg(keys).arg(name);
        match operation {
            Operation::Set { setting, .. } => command.arg(setting),
            _ => command.arg(&*self.setting.lock()),
        };
        command.arg(connection.timing().lease.as_millis());
        command.arg(&self.client_field).arg(generation);
        for &request in requests {
            command.arg(layout::request_id(
                &connection.client_id,
                self.number,
                request,
            ));
        }
        command.arg(number);
        command
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        self.connection().registry().remove(self.number);
    }
}
