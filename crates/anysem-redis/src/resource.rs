//! One opened name, of whatever kind: the calls to its script.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::cluster_routing::Slot;
use redis::{Cmd, Value};

use crate::connection::{Attempt, Call, Connection, Failure, Purpose, Remedy};
use crate::error::{Error, ErrorKind};
use crate::layout::{self, Script};
use crate::lease_table::{Claim, LeaseTable, MEMBER};
use crate::protocol::{Memento, Operation, Reply};

pub(crate) struct Resource {
    pub(crate) connection: Arc<Connection>,
    pub(crate) table: Arc<LeaseTable>,
    pub(crate) script: &'static Script,
    number: u64,
    next_request: AtomicU64,
    keys: Vec<String>,
    slot: Slot,
    client_field: String,
    /// Every call carries it, in case the server has lost something.
    memento: Mutex<Memento>,
}

impl Resource {
    pub(crate) fn new(
        connection: Arc<Connection>,
        script: &'static Script,
        name: &str,
        setting: &str,
    ) -> Result<Self, Error> {
        let context = &connection.context;
        let keys = script.keys(&context.settings.key_prefix, name)?;
        let table = Arc::new(LeaseTable::new(name, context.settings.runtime.clone()));
        Ok(Self {
            number: connection.registry().add(table.clone()),
            next_request: AtomicU64::new(MEMBER + 1),
            slot: Slot::for_key(&keys[0]),
            client_field: layout::client_field(&context.client_id),
            memento: Mutex::new(Memento::blank(setting)),
            keys,
            connection,
            table,
            script,
        })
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
        self.call_for(Purpose::Calls, operation, deadline, &|_| {})
            .await
    }

    /// Renews or restores `claims`, which were listed in `era`. Gives `false`, having done nothing,
    /// if that era is over.
    pub(crate) async fn renew(
        &self,
        purpose: Purpose,
        era: u64,
        claims: &[Claim],
        checks_in: bool,
    ) -> Result<bool, Error> {
        let (connection, table) = (&self.connection, &self.table);
        let trusted_until = connection.runtime().now() + connection.timing().trusted_lease();
        let operation = Operation::Renew {
            era,
            claims,
            checks_in,
        };
        let report = |cause: &str| {
            if purpose == Purpose::Calls && !claims.is_empty() {
                table.renewal_failed(cause);
            }
        };
        let reply = self.call_for(purpose, operation, connection.deadline(), &report);
        let reply = reply.await?;
        for (claim, &status) in claims.iter().zip(&reply.statuses) {
            table.renewed(claim, status, era, trusted_until);
        }
        Ok(reply.era == era)
    }

    /// Waits until enough replicas have `request`, or its lease has ended.
    ///
    /// `WAIT` covers only what its own connection wrote, and the grant may have been written by
    /// another process's release. Replication keeps its order, so a renewal stands in for it.
    pub(crate) async fn confirm(&self, request: u64) -> Result<(), Error> {
        loop {
            let (era, claim) = (self.table.era(), self.table.claim(request));
            let renewal = self.renew(Purpose::Confirmations, era, claim.as_slice(), false);
            match renewal.await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.kind() == ErrorKind::Unreachable => {
                    let message = format!("the replicas did not confirm the grant: {error}");
                    return Err(Error::new(ErrorKind::Unconfirmed, message));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Tells `on_failure` the cause of each attempt that fails.
    pub(crate) async fn call_for(
        &self,
        purpose: Purpose,
        operation: Operation<'_>,
        deadline: Duration,
        on_failure: &(dyn Fn(&str) + Sync),
    ) -> Result<Reply, Error> {
        self.check_open(operation)?;
        let call = Call {
            slot: Some(self.slot),
            purpose,
            deadline,
            on_failure,
        };
        let send = |attempt| async move { self.send(&attempt, operation).await };
        let outcome = self.connection.call(call, send).await;
        outcome.map_err(|error| self.explain(error))
    }

    /// The message of the scripts' `Mismatch` is only the stored setting.
    fn explain(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Mismatch {
            return error;
        }
        let (name, memento) = (&self.table.name, self.memento.lock());
        let [stored, wanted] = [&*error.to_string(), memento.parts().0].map(self.script.describe);
        let message = format!("{name:?} is in use with {stored}, but was opened with {wanted}");
        Error::new(ErrorKind::Mismatch, message)
    }

    pub(crate) fn nonsense(&self, found: &str) -> Error {
        let message = format!("the keys of {:?} hold nonsense: {found}", self.table.name);
        Error::new(ErrorKind::UnknownLayout, message)
    }

    /// Permits can be returned even when nothing else is allowed any more.
    fn check_open(&self, operation: Operation<'_>) -> Result<(), Error> {
        let closed = self.connection.registry().closed();
        let may_release = matches!(
            operation,
            Operation::Leave(_) | Operation::Exchange { adopts: None, .. }
        );
        match closed.or(self.table.closed.get()) {
            Some(error) if !may_release => Err(error.clone()),
            _ => Ok(()),
        }
    }

    async fn send(&self, attempt: &Attempt, operation: Operation<'_>) -> Result<Reply, Failure> {
        // Again, now that the attempt has its generation: a shutdown is seen here or supersedes it.
        self.check_open(operation)?;
        if matches!(
            operation,
            Operation::Open { .. }
                | Operation::Exchange {
                    adopts: Some(_),
                    ..
                }
        ) {
            // The name's node may not be the one that `connect` checked, or its policy has changed.
            attempt.refuse_eviction().await?;
        }
        let value = match self.evaluate(attempt, &self.keys, operation).await {
            Err(failure) if self.may_try_holder_keys(operation, &failure) => {
                let keys = &self.keys[..self.script.holder_keys];
                self.evaluate(attempt, keys, operation).await?
            }
            answer => answer?,
        };
        let (text, lists) = Reply::split(value)?;
        let parsed = Reply::parse(&text, lists, attempt.is_repeat);
        let (reply, memento) = parsed.ok_or_else(|| self.nonsense(&format!("{text:?}")))?;
        self.memento.lock().keep_later(memento);
        self.table.enter_era(reply.era);
        if let Some(wait) = reply.recheck {
            let now = self.connection.runtime().now();
            self.table.recheck.set_by(now + wait);
        }
        Ok(reply)
    }

    /// While a slot migrates, a Cluster refuses a call that names a missing key. Redis 6.2 says
    /// `ASK` where later versions say `TRYAGAIN`.
    fn may_try_holder_keys(&self, operation: Operation<'_>, failure: &Failure) -> bool {
        use Operation::{Check, Leave, Renew};
        matches!(failure.remedy, Remedy::WaitForMigration | Remedy::Ask(_))
            && matches!(operation, Renew { .. } | Leave(_) | Check)
            && self.script.holder_keys < self.keys.len()
    }

    /// The `redis` crate's `Script` would use `SCRIPT LOAD`, which cannot follow an `ASK` in one
    /// step and needs another permission.
    async fn evaluate(
        &self,
        attempt: &Attempt,
        keys: &[String],
        operation: Operation<'_>,
    ) -> Result<Value, Failure> {
        let command = |verb, script| self.command([verb, script], keys, operation, attempt);
        match attempt.query(command("EVALSHA", self.script.hash())).await {
            Err(failure) if failure.remedy == Remedy::SendScript => {
                attempt.query(command("EVAL", self.script.source)).await
            }
            answer => answer,
        }
    }

    fn command(
        &self,
        [verb, script]: [&str; 2],
        keys: &[String],
        operation: Operation<'_>,
        attempt: &Attempt,
    ) -> Cmd {
        let mut command = Cmd::with_capacity(20, 512);
        command.arg(verb).arg(script);
        if let Operation::Exchange { keys: hashes, .. } = operation {
            command.arg(keys.len() + hashes.len()).arg(keys);
            let ledgers = hashes
                .iter()
                .map(|hash| layout::ledger_key(&keys[0], *hash));
            ledgers.fold(&mut command, Cmd::arg);
        } else {
            command.arg(keys.len()).arg(keys);
        }
        command.arg(operation.name());
        let memento = self.memento.lock();
        let (last_setting, parts) = memento.parts();
        match operation {
            Operation::Set { setting, .. } => command.arg(setting),
            _ => command.arg(last_setting),
        };
        command.arg(self.connection.timing().lease.as_millis() as u64);
        command.arg(&self.client_field).arg(attempt.generation);
        parts.fold(command.arg(attempt.run_id()), Cmd::arg);
        drop(memento);
        let client = &self.connection.context.client_id;
        let id = |request| layout::request_id(client, self.number, request);
        operation.write_operands(&mut command, id);
        command
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        self.connection.registry().remove(self.number);
    }
}
