//! Reads the two lists with which scripts/limiter/exchange.lua answers.

use std::time::Duration;

use anysem::limiter::fleet::{Answer, Ask, Denial, Left, Reply, Scope, Shortage, Verdict};
use redis::{FromRedisValue, Value};

use super::steps::{Grant, Grants};
use crate::protocol::Lists;
use crate::words;

pub(super) struct Answers {
    /// All but its lease.
    pub(super) reply: Reply,
    pub(super) session: String,
    /// When the server applied the message, in µs on its clock.
    pub(super) applied_at: u64,
    pub(super) grants: Grants,
}

struct Words(std::vec::IntoIter<Value>);

impl Words {
    fn next<T: FromRedisValue>(&mut self) -> Option<T> {
        T::from_redis_value(self.0.next()?).ok()
    }

    fn duration(&mut self) -> Option<Duration> {
        self.next().map(Duration::from_micros)
    }

    fn left(&mut self, quotas: usize) -> Option<Vec<Left>> {
        let left = |_| {
            let (tokens, more_in) = (self.next()?, self.duration()?);
            Some(Left { tokens, more_in })
        };
        (0..quotas).map(left).collect()
    }

    fn denial(&mut self, ask: &Ask) -> Option<Denial> {
        let scope = self.next::<bool>()?.then_some(Scope::Key(ask.key));
        Some(Denial {
            scope: scope.unwrap_or(Scope::Limiter),
            shortage: match &*self.next::<String>()? {
                "slots" => Shortage::Slots,
                "pause" => Shortage::Pause,
                name => Shortage::Tokens(words::parse_name(name)?),
            },
            wait: self.duration()?,
            least_wait: self.duration()?,
        })
    }

    fn answer(&mut self, ask: &Ask, grants: &mut Grants) -> Option<Answer> {
        let verdict = match self.next::<u8>()? {
            0 => return Some(Answer::default()),
            1 => {
                let grant = Grant {
                    receipt: self.next()?,
                    key: ask.key,
                    started_at: None,
                };
                grants.insert(ask.id, grant);
                Verdict::Granted
            }
            _ => Verdict::Denied(self.denial(ask)?),
        };
        let left = self.left(ask.key_limits.quotas.len())?;
        Some(Answer { verdict, left })
    }
}

impl Answers {
    pub(super) fn parse(lists: Lists, asks: &[Ask]) -> Option<Self> {
        let [mut status, mut words] = lists.map(|list| Words(list.into_iter()));
        let (session, has_lapsed, applied_at) = (words.next()?, words.next()?, words.next()?);
        let mut grants = Grants::new();
        let answers = asks.iter().map(|ask| words.answer(ask, &mut grants));
        let limits = words::parse_limits(&status.next::<String>()?)?;
        let reply = Reply {
            answers: answers.collect::<Option<_>>()?,
            lease: Duration::ZERO,
            has_lapsed,
            secret: status.next()?,
            paused_for: status.duration()?,
            left: status.left(limits.quotas.len())?,
            limits,
        };
        Some(Self {
            reply,
            session,
            applied_at,
            grants,
        })
    }
}
