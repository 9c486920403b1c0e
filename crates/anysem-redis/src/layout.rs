//! What is stored on the server and sent through it. Releases that run side by side must agree on
//! all of it, so a change that an older release would misread needs a new layout version.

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
    /// The error for a request that can never fit.
    pub(crate) too_large: ErrorKind,
    key_suffixes: &'static [&'static str],
    /// How many of the keys, from the first, are enough to renew and release when nobody waits.
    pub(crate) holder_keys: usize,
}

macro_rules! script {
    ($policy:literal, $key_suffixes:expr, $holder_keys:expr, $describe:expr, $too_large:expr) => {
        LazyLock::new(|| {
            let source = concat!(
                include_str!("scripts/prelude.lua"),
                include_str!($policy),
                include_str!("scripts/leases.lua"),
                include_str!("scripts/recovery.lua"),
                include_str!("scripts/queue.lua"),
                include_str!("scripts/reply.lua"),
            );
            Script {
                source,
                hash: redis::Script::new(source).get_hash().to_owned(),
                describe: $describe,
                too_large: $too_large,
                key_suffixes: $key_suffixes,
                holder_keys: $holder_keys,
            }
        })
    };
}

pub(crate) static SEMAPHORE: LazyLock<Script> = script!(
    "scripts/semaphore.lua",
    &["sem", "sem:leases", "sem:queue"],
    2,
    |limit| format!("a limit of {limit}"),
    ErrorKind::TooHeavy
);

pub(crate) static RATE: LazyLock<Script> = script!(
    "scripts/rate.lua",
    &["rate", "rate:leases", "rate:queue", "rate:log"],
    4,
    describe_rate,
    ErrorKind::TooCostly
);

/// The code of the scripts' error for keys of another layout version.
pub(crate) const UNKNOWN_LAYOUT: &str = "ANYSEMLAYOUT";
/// The code of their error for a name that has another setting, which follows it.
pub(crate) const MISMATCH: &str = "ANYSEMMISMATCH";
/// The code of their error for a call that a later one from the same client has overtaken.
pub(crate) const SUPERSEDED: &str = "ANYSEMSUPERSEDED";

pub(crate) fn check_prefix(prefix: &str) -> Result<(), Error> {
    // A brace would take the place of the name's hash tag.
    if prefix.contains(['{', '}']) {
        let message = format!("the key prefix {prefix:?} must not contain a brace");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Ok(())
}

/// The part of a name's keys that decides their hash slot.
fn hash_tag(name: &str) -> Result<String, Error> {
    // A Cluster ignores an empty hash tag, and ends a tag at the first closing brace.
    if name.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "the name is empty"));
    }
    let escaped = name.replace('%', "%25");
    Ok(escaped.replace('{', "%7B").replace('}', "%7D"))
}

impl Script {
    pub(crate) fn keys(&self, prefix: &str, name: &str) -> Result<Vec<String>, Error> {
        let hash_tag = hash_tag(name)?;
        let key = |suffix| format!("{prefix}anysem:{{{hash_tag}}}:{suffix}");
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
    if rate.is_unpaced() {
        return format!("{} {nanos} unpaced", rate.tokens());
    }
    format!("{} {nanos} {}", rate.tokens(), rate.burst_size())
}

fn describe_rate(setting: &str) -> String {
    let numbers: Vec<f64> = setting.split(' ').flat_map(str::parse).collect();
    match numbers[..] {
        [tokens, nanos, burst] => {
            format!("a rate of {tokens} in {} s (burst {burst})", nanos / 1e9)
        }
        [tokens, nanos] if setting.ends_with(" unpaced") => {
            format!("a rate of {tokens} in {} s (unpaced)", nanos / 1e9)
        }
        _ => format!("the rate {setting:?}"),
    }
}

/// The channel on which the scripts tell a client about its requests.
pub(crate) fn channel(prefix: &str, client: &str) -> String {
    format!("{prefix}anysem:wake:{client}")
}

/// The field in which the scripts record which of a client's calls are out of date.
pub(crate) fn client_field(client: &str) -> String {
    format!("seen:{client}")
}

pub(crate) fn request_id(client: &str, resource: u64, request: u64) -> String {
    format!("{client}:{resource}.{request}")
}

/// What the server says of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Granted { token: u64 },
    Queued,
    Gone,
    TooHeavy,
}

impl Status {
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
pub(crate) struct WakeUp {
    pub(crate) resource: u64,
    pub(crate) request: u64,
    pub(crate) status: Status,
    /// With `Queued`, how long until the client should call again.
    pub(crate) wait: Duration,
    /// The scripts of earlier releases give none.
    pub(crate) era: Option<u64>,
}

impl WakeUp {
    pub(crate) fn parse(message: &str) -> Option<Self> {
        let mut words = message.split(' ');
        let (_client, numbers) = words.next()?.split_once(':')?;
        let (resource, request) = numbers.split_once('.')?;
        Some(Self {
            resource: resource.parse().ok()?,
            request: request.parse().ok()?,
            status: Status::parse(words.next()?)?,
            wait: Duration::from_micros(words.next()?.parse().ok()?),
            era: words.next().and_then(|era| era.parse().ok()),
        })
    }
}
