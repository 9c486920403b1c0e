//! One opened name: the calls to its script.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, RedisResult, ServerErrorKind};

use crate::board::Board;
use crate::error::{Error, ErrorKind};
use crate::layout::{self, Script, Verdict};
use crate::link::Link;
use crate::outbox::Outbox;
use crate::server::Connection;

/// What line.lua can be asked to do.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Does nothing if another setting is stored.
    Open,
    Set(&'a str),
    Enter {
        ticket: u64,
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
    /// The most that one ticket may ask for.
    pub(crate) capacity: usize,
    pub(crate) held: usize,
    pub(crate) waiters: usize,
    pub(crate) verdicts: Vec<Verdict>,
    /// How long until a lease may end, if anybody waits.
    recheck: Option<Duration>,
    /// Whether an earlier copy of the call may have done the work.
    pub(crate) resent: bool,
}

impl Reply {
    fn parse(text: &str, resent: bool) -> Option<Self> {
        let (setting, numbers) = text.split_once('|')?;
        let mut numbers = numbers.split(' ');
        Some(Self {
            setting: setting.to_owned(),
            capacity: numbers.next()?.parse().ok()?,
            held: numbers.next()?.parse().ok()?,
            waiters: numbers.next()?.parse().ok()?,
            recheck: numbers.next()?.parse().ok().map(Duration::from_micros),
            verdicts: numbers.map(Verdict::parse).collect::<Option<_>>()?,
            resent,
        })
    }

    /// The verdict of an operation on one ticket.
    pub(crate) fn verdict(&self) -> Verdict {
        self.verdicts.first().copied().unwrap_or(Verdict::Gone)
    }
}

pub(crate) struct Line {
    pub(crate) link: Arc<Link>,
    pub(crate) name: String,
    pub(crate) board: Arc<Board>,
    pub(crate) outbox: Outbox,
    number: u64,
    next_ticket: AtomicU64,
    pub(crate) script: &'static Script,
    keys: Vec<String>,
    /// The limit or rate as last seen. Every call carries it, in case the server has lost it.
    setting: Mutex<String>,
}

impl Line {
    pub(crate) fn new(
        link: Arc<Link>,
        script: &'static Script,
        name: &str,
        setting: String,
    ) -> Result<Self, Error> {
        let board = Arc::<Board>::default();
        Ok(Self {
            keys: script.keys(name)?,
            number: link.router.add(board.clone()),
            link,
            name: name.to_owned(),
            board,
            outbox: Outbox::default(),
            next_ticket: AtomicU64::new(0),
            script,
            setting: Mutex::new(setting),
        })
    }

    pub(crate) fn next_ticket(&self) -> u64 {
        // Relaxed: the number only has to be unique.
        self.next_ticket.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) async fn call(
        &self,
        operation: Operation<'_>,
        deadline: Duration,
    ) -> Result<Reply, Error> {
        let mut attempts = 0;
        let attempt = |connection| {
            attempts += 1;
            self.evaluate(connection, operation)
        };
        let text = self.link.call(deadline, attempt).await?;
        let reply = Reply::parse(&text, attempts > 1).ok_or_else(|| {
            let message = format!("the keys of {:?} hold nonsense: {text:?}", self.name);
            Error::new(ErrorKind::UnknownLayout, message)
        })?;
        self.setting.lock().clone_from(&reply.setting);
        if let Some(wait) = reply.recheck {
            self.board.recheck.set_by(self.link.runtime.now() + wait);
        }
        Ok(reply)
    }

    async fn evaluate(
        &self,
        mut connection: Connection,
        operation: Operation<'_>,
    ) -> RedisResult<String> {
        let by_hash = self.command("EVALSHA", &self.script.hash, operation);
        match connection.query(&by_hash).await {
            // Not `SCRIPT LOAD`, which fails while any node of a Cluster is down.
            Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
                let by_source = self.command("EVAL", self.script.source, operation);
                connection.query(&by_source).await
            }
            answer => answer,
        }
    }

    fn command(&self, verb: &str, script: &str, operation: Operation<'_>) -> Cmd {
        let (name, tickets, weight) = match &operation {
            Operation::Open => ("open", &[][..], None),
            Operation::Set(_) => ("set", &[][..], None),
            Operation::Enter {
                ticket,
                weight,
                may_wait,
            } => {
                let name = if *may_wait { "acquire" } else { "try" };
                (name, std::slice::from_ref(ticket), Some(*weight))
            }
            Operation::Renew(tickets) => ("renew", *tickets, None),
            Operation::Leave(tickets) => ("leave", *tickets, None),
        };
        let mut command = Cmd::with_capacity(16, 256);
        command.arg(verb).arg(script);
        command.arg(self.keys.len()).arg(&self.keys).arg(name);
        match operation {
            Operation::Set(setting) => command.arg(setting),
            _ => command.arg(&*self.setting.lock()),
        };
        command.arg(self.link.timing.lease.as_millis());
        for &ticket in tickets {
            command.arg(layout::ticket_id(&self.link.id, self.number, ticket));
        }
        command.arg(weight);
        command
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.link.router.remove(self.number);
    }
}
