//! What is stored on the server and sent through it. Releases that run side by side must agree on
//! all of it, so a change here or in the scripts needs a new layout version.

use std::sync::LazyLock;
use std::time::Duration;

use anysem::Rate;

use crate::error::{Error, ErrorKind};

/// A server-side script, with the keys that it works on.
pub(crate) struct Script {
    pub(crate) source: &'static str,
    pub(crate) hash: String,
    /// Puts a stored setting into words.
    pub(crate) describe: fn(&str) -> String,
    /// What its refusal of a request that can never fit is called.
    pub(crate) never_fits: ErrorKind,
    key_suffixes: &'static [&'static str],
}

macro_rules! script {
    ($rule:literal, $key_suffixes:expr, $describe:expr, $never_fits:expr) => {
        LazyLock::new(|| {
            let source = concat!(
                include_str!("scripts/prelude.lua"),
                include_str!($rule),
                include_str!("scripts/line.lua"),
            );
            Script {
                source,
                hash: redis::Script::new(source).get_hash().to_owned(),
                describe: $describe,
                never_fits: $never_fits,
                key_suffixes: $key_suffixes,
            }
        })
    };
}

pub(crate) static SEMAPHORE: LazyLock<Script> = script!(
    "scripts/semaphore.lua",
    &["sem", "sem:leases", "sem:queue"],
    |limit| format!("a limit of {limit}"),
    ErrorKind::TooHeavy
);

pub(crate) static RATE: LazyLock<Script> = script!(
    "scripts/rate.lua",
    &["rate", "rate:leases", "rate:queue", "rate:log"],
    describe_rate,
    ErrorKind::TooCostly
);

/// The code of the scripts' error for keys of another layout version.
pub(crate) const UNKNOWN_LAYOUT: &str = "ANYSEMLAYOUT";

impl Script {
    pub(crate) fn keys(&self, name: &str) -> Result<Vec<String>, Error> {
        // A Cluster ignores an empty hash tag, and ends a tag at the first closing brace.
        if name.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "the name is empty"));
        }
        let tag = name
            .replace('%', "%25")
            .replace('{', "%7B")
            .replace('}', "%7D");
        let key = |suffix| format!("anysem:{{{tag}}}:{suffix}");
        Ok(self.key_suffixes.iter().map(key).collect())
    }
}

pub(crate) fn encode_limit(limit: usize) -> Result<String, Error> {
    match u32::try_from(limit) {
        Ok(1..) => Ok(limit.to_string()),
        _ => {
            let message = format!("the limit must be from 1 to {}, not {limit}", u32::MAX);
            Err(Error::new(ErrorKind::InvalidInput, message))
        }
    }
}

pub(crate) fn encode_rate(rate: Rate) -> String {
    let nanos = rate.period().as_nanos();
    format!("{} {nanos} {}", rate.tokens(), rate.burst_size())
}

fn describe_rate(setting: &str) -> String {
    let numbers: Vec<f64> = setting.split(' ').flat_map(str::parse).collect();
    match numbers[..] {
        [tokens, nanos, burst] => {
            format!("a rate of {tokens} in {} s (burst {burst})", nanos / 1e9)
        }
        _ => format!("the rate {setting:?}"),
    }
}

/// The channel on which the scripts tell a client about its tickets.
pub(crate) fn channel(client: &str) -> String {
    format!("anysem:wake:{client}")
}

pub(crate) fn ticket_id(client: &str, line: u64, ticket: u64) -> String {
    format!("{client}:{line}.{ticket}")
}

/// What the server says of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Granted { token: u64 },
    Queued,
    Gone,
    TooHeavy,
}

impl Verdict {
    pub(crate) fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "0" => Self::Queued,
            "-1" => Self::Gone,
            "-2" => Self::TooHeavy,
            token => Self::Granted {
                token: token.parse().ok()?,
            },
        })
    }
}

/// A message on a client's channel.
pub(crate) struct Notice {
    pub(crate) line: u64,
    pub(crate) ticket: u64,
    pub(crate) verdict: Verdict,
    /// How long until a queued ticket can be served.
    pub(crate) wait: Duration,
}

impl Notice {
    pub(crate) fn parse(message: &str) -> Option<Self> {
        let mut words = message.split(' ');
        let (_client, numbers) = words.next()?.split_once(':')?;
        let (line, ticket) = numbers.split_once('.')?;
        Some(Self {
            line: line.parse().ok()?,
            ticket: ticket.parse().ok()?,
            verdict: Verdict::parse(words.next()?)?,
            wait: Duration::from_micros(words.next()?.parse().ok()?),
        })
    }
}
