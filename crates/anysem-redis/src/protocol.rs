//! The operands and the reply of a script, as in scripts/queue.lua and scripts/reply.lua.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::{Cmd, RedisResult, Value};

use crate::layout::Status;
use crate::lease_table::{Claim, MEMBER};

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Joins the name. Unless it `adopts`, it fails as `Mismatch` with any other stored setting.
    Open {
        adopts: bool,
    },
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
    /// Does nothing unless `era`, which was read before the claims, is the current one.
    Renew {
        era: u64,
        claims: &'a [Claim],
        /// Also renews the membership, which says that no more claims are to come.
        checks_in: bool,
    },
    Leave(&'a [u64]),
    /// Only what every call does: end overdue leases, serve the queue, keep the keys alive.
    Check,
    /// A Limiter's message, as in scripts/limiter/exchange.lua.
    Exchange {
        /// As for `Open`, if it is the first.
        adopts: Option<bool>,
        /// The hashes of the keys whose ledgers it touches.
        keys: &'a BTreeSet<u128>,
        operands: &'a [Vec<u8>],
    },
}

impl Operation<'_> {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Open { adopts: false } => "open",
            Self::Open { adopts: true } => "adopt",
            Self::Set { .. } => "set",
            Self::Enter { may_wait: true, .. } => "acquire",
            Self::Enter { .. } => "try",
            Self::Renew { .. } => "renew",
            Self::Leave(_) => "leave",
            Self::Check => "check",
            Self::Exchange { adopts, .. } => {
                adopts.map_or("renew", |adopts| Self::Open { adopts }.name())
            }
        }
    }

    /// `id` gives a request's name on the server.
    pub(crate) fn write_operands(self, command: &mut Cmd, id: impl Fn(u64) -> String) {
        match self {
            Self::Open { .. } => command.arg(id(MEMBER)),
            Self::Set { change, .. } => command.arg(change),
            Self::Enter {
                request, weight, ..
            } => command.arg(id(request)).arg(weight),
            Self::Renew {
                era,
                claims,
                checks_in,
            } => {
                let member = if checks_in { id(MEMBER) } else { String::new() };
                claims
                    .iter()
                    .fold(command.arg(member).arg(era), |command, claim| {
                        let (weight, token, arrival) = (claim.weight, claim.token, claim.arrival);
                        let claim_text = format!("{weight} {} {arrival}", token.unwrap_or(0));
                        command.arg(id(claim.request)).arg(claim_text)
                    })
            }
            Self::Leave(requests) => requests.iter().fold(command, |all, &one| all.arg(id(one))),
            Self::Check => command,
            Self::Exchange { operands, .. } => command.arg(id(MEMBER)).arg(operands),
        };
    }
}

/// What a client last saw of a name's state. scripts/recovery.lua says what it is for.
pub(crate) struct Memento {
    /// "setting|record|token|rest", as a reply begins.
    text: String,
    /// The era, the token, and the dates of the last new member and setting. None of them falls.
    order: [u64; 4],
}

impl Memento {
    /// That of a client which has seen nothing yet.
    pub(crate) fn blank(setting: &str) -> Self {
        Self {
            text: format!("{setting}|0 0 0 0|0|0 0"),
            order: [0; 4],
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('|').skip(1);
        let (mut record, token) = (parts.next()?.split(' '), parts.next()?.parse().ok()?);
        let mut date = || record.next()?.parse().ok();
        let order = [date()?, token, date()?, date()?];
        let text = text.to_owned();
        Some(Self { text, order })
    }

    /// Replies are read in any order.
    pub(crate) fn keep_later(&mut self, other: Self) {
        if other.order >= self.order {
            *self = other;
        }
    }

    /// The limit or rate, and the parts that only the script reads.
    pub(crate) fn parts(&self) -> (&str, impl Iterator<Item = &str>) {
        let mut parts = self.text.split('|');
        (parts.next().unwrap_or_default(), parts)
    }
}

/// A Limiter's status and answers.
pub(crate) type Lists = [Vec<Value>; 2];

pub(crate) struct Reply {
    /// Rises whenever the state was lost or has moved.
    pub(crate) era: u64,
    /// The last fencing token or arrival, which is that of a request that has just entered.
    pub(crate) last_token: u64,
    /// The most that one request may ask for.
    pub(crate) capacity: usize,
    pub(crate) held: usize,
    pub(crate) waiters: usize,
    /// How long until a lease may end, if anybody waits.
    pub(crate) recheck: Option<Duration>,
    pub(crate) statuses: Vec<Status>,
    /// Whether an earlier copy of the call may have done the work.
    pub(crate) is_repeat: bool,
    pub(crate) lists: Lists,
}

impl Reply {
    /// Parts a script's answer into its text and, for a Limiter, its lists.
    pub(crate) fn split(value: Value) -> RedisResult<(String, Lists)> {
        if !matches!(value, Value::Array(_)) {
            return Ok((redis::from_redis_value(value)?, Lists::default()));
        }
        let (text, status, answers) = redis::from_redis_value(value)?;
        Ok((text, [status, answers]))
    }

    pub(crate) fn parse(text: &str, lists: Lists, is_repeat: bool) -> Option<(Self, Memento)> {
        let (memento, numbers) = text.rsplit_once('|')?;
        let (memento, mut numbers) = (Memento::parse(memento)?, numbers.split(' '));
        let reply = Self {
            era: memento.order[0],
            last_token: memento.order[1],
            capacity: numbers.next()?.parse().ok()?,
            held: numbers.next()?.parse().ok()?,
            waiters: numbers.next()?.parse().ok()?,
            recheck: numbers.next()?.parse().ok().map(Duration::from_micros),
            statuses: numbers.map(Status::parse).collect::<Option<_>>()?,
            is_repeat,
            lists,
        };
        Some((reply, memento))
    }

    /// The status of an operation on one request.
    pub(crate) fn status(&self) -> Status {
        self.statuses.first().copied().unwrap_or(Status::Gone)
    }
}
