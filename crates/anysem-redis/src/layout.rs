//! What is stored on the server and sent through it. Releases that run side by side must agree on
//! all of it, so a change that an older release would misread needs a new layout version.

use std::sync::OnceLock;
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::words::{describe_limits, describe_rate};

/// A server-side script, with the keys that it works on.
pub(crate) struct Script {
    pub(crate) source: &'static str,
    hash: OnceLock<String>,
    /// Puts a stored setting into words.
    pub(crate) describe: fn(&str) -> String,
    /// The error for a request that can never fit.
    pub(crate) too_large: ErrorKind,
    key_suffixes: &'static [&'static str],
    /// How many of the keys, from the first, are enough to renew and release when nobody waits.
    pub(crate) holder_keys: usize,
}

/// Joins a script's files, as scripts/prelude.lua lists them.
macro_rules! source {
    ($($policy:literal),+; $operations:literal) => {
        concat!(
            include_str!("scripts/prelude.lua"),
            $(include_str!(concat!("scripts/", $policy)),)+
            include_str!("scripts/leases.lua"),
            include_str!("scripts/recovery.lua"),
            include_str!(concat!("scripts/", $operations)),
            include_str!("scripts/reply.lua"),
        )
    };
}

pub(crate) static SEMAPHORE: Script = Script {
    source: source!("semaphore.lua"; "queue.lua"),
    hash: OnceLock::new(),
    describe: |limit| format!("a limit of {limit}"),
    too_large: ErrorKind::TooHeavy,
    key_suffixes: &["sem", "sem:leases", "sem:queue"],
    holder_keys: 2,
};

pub(crate) static RATE: Script = Script {
    source: source!("rate.lua"; "queue.lua"),
    hash: OnceLock::new(),
    describe: describe_rate,
    too_large: ErrorKind::TooCostly,
    key_suffixes: &["rate", "rate:leases", "rate:queue", "rate:log"],
    holder_keys: 4,
};

pub(crate) static LIMITER: Script = Script {
    source: source!(
        "limiter/window.lua", "limiter/ledger.lua", "limiter/turns.lua", "limiter/policy.lua";
        "limiter/exchange.lua"
    ),
    hash: OnceLock::new(),
    describe: describe_limits,
    too_large: ErrorKind::TooCostly,
    key_suffixes: &["lim", "lim:leases", "lim:queue"],
    holder_keys: 3,
};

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
    pub(crate) fn hash(&self) -> &str {
        let hash = || redis::Script::new(self.source).get_hash().to_owned();
        self.hash.get_or_init(hash)
    }

    pub(crate) fn keys(&self, prefix: &str, name: &str) -> Result<Vec<String>, Error> {
        let hash_tag = hash_tag(name)?;
        let key = |suffix| format!("{prefix}anysem:{{{hash_tag}}}:{suffix}");
        Ok(self.key_suffixes.iter().map(key).collect())
    }
}

/// Where a Limiter whose first key is `state` keeps the ledger of the key with this hash.
pub(crate) fn ledger_key(state: &str, hash: u128) -> String {
    format!("{state}:key:{hash:x}")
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
    /// For a Limiter, the hash of the key that it is about.
    pub(crate) key: Option<u128>,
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
        let (request, key) = request.split_once('/').unwrap_or((request, ""));
        Some(Self {
            resource: resource.parse().ok()?,
            request: request.parse().ok()?,
            key: u128::from_str_radix(key, 16).ok(),
            status: Status::parse(words.next()?)?,
            wait: Duration::from_micros(words.next()?.parse().ok()?),
            era: words.next().and_then(|era| era.parse().ok()),
        })
    }
}
