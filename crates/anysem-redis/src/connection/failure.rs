//! Why one attempt at a call failed, and what to do about it.
//!
//! The `redis` crate's `retry_method` decides, but for the answers listed here. It takes most of
//! them for final, though they pass by themselves.

use redis::{RedisError, RetryMethod};

use crate::error::{Error, ErrorKind};
use crate::layout;

const NO_ANSWER: &str = "no answer";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// The connection is broken or silent, or leads to a replica. The call may have run.
    Reconnect,
    /// The connection is sound, but the name may have another primary by now.
    FindPrimary,
    /// The node will serve the call later.
    Wait,
    /// Like `Wait`, while some of the call's keys may be on another node.
    WaitForMigration,
    /// Like `Wait`, while the node has too few replicas, as just after a failover. If that outlasts
    /// the call, it is a refusal.
    WaitForReplicas,
    /// The node does not know the script by its hash.
    SendScript,
    /// A Cluster's `MOVED`, with its `host:port`.
    Moved(String),
    /// A Cluster's `ASK`, which holds for one call.
    Ask(String),
    GiveUp(ErrorKind),
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) remedy: Remedy,
    /// Never holds a password.
    pub(crate) cause: String,
}

impl Failure {
    pub(crate) fn new(remedy: Remedy, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { remedy, cause }
    }

    pub(super) fn silence() -> Self {
        Self::new(Remedy::Reconnect, NO_ANSWER)
    }

    pub(super) fn is_silence(&self) -> bool {
        self.cause == NO_ANSWER
    }

    pub(super) fn unserved() -> Self {
        let cause = "no node with a known address serves the name's hash slot";
        Self::new(Remedy::FindPrimary, cause)
    }

    pub(super) fn rejected(cause: impl Into<String>) -> Self {
        Self::new(Remedy::GiveUp(ErrorKind::Rejected), cause)
    }

    /// Adds to a refusal which ACL `rules` the command needs.
    pub(super) fn needing(mut self, rules: &str) -> Self {
        if self.remedy == Remedy::GiveUp(ErrorKind::Rejected) {
            self.cause += &format!(" (anysem-redis needs the ACL rules {rules})");
        }
        self
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Remedy::GiveUp(error.kind()), error.to_string())
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        let (cause, detail) = (describe(&error), error.detail().unwrap_or_default());
        let says = |words: &str| detail.contains(words);
        let remedy = match error.code().unwrap_or_default() {
            layout::UNKNOWN_LAYOUT => {
                return Self::new(Remedy::GiveUp(ErrorKind::UnknownLayout), detail);
            }
            layout::MISMATCH => return Self::new(Remedy::GiveUp(ErrorKind::Mismatch), detail),
            "TRYAGAIN" => {
                let cause = format!("the name's hash slot is being migrated ({cause})");
                return Self::new(Remedy::WaitForMigration, cause);
            }
            "NOSCRIPT" => Remedy::SendScript,
            "BUSY" | layout::SUPERSEDED => Remedy::Wait,
            "NOREPLICAS" => Remedy::WaitForReplicas,
            // A replica says these, and `UNBLOCKED` ends the `WAIT` of a primary that becomes one.
            "READONLY" | "MASTERDOWN" | "REDIRECT" | "UNBLOCKED" => Remedy::Reconnect,
            "ERR" if says("WAIT cannot be used with replica") => Remedy::Reconnect,
            "ERR" if says("max number of clients") => Remedy::Reconnect,
            // What a command inside a script meets, in the words of Redis 6.2 and later.
            "ERR" if says("-READONLY ") || says("-MASTERDOWN ") => Remedy::Reconnect,
            "ERR" if says("-NOREPLICAS ") => Remedy::WaitForReplicas,
            "ERR" if says("cluster is down") || says("non local key") => Remedy::FindPrimary,
            _ => usual_remedy(&error),
        };
        Self { remedy, cause }
    }
}

fn usual_remedy(error: &RedisError) -> Remedy {
    let refusal = Remedy::GiveUp(ErrorKind::Rejected);
    let target = error.redirect_node().map(|(node, _slot)| node.to_owned());
    match (error.retry_method(), target) {
        (RetryMethod::MovedRedirect, Some(target)) => Remedy::Moved(target),
        (RetryMethod::AskRedirect, Some(target)) => Remedy::Ask(target),
        // `CLUSTERDOWN` and `LOADING`.
        (RetryMethod::WaitAndRetry, _) => Remedy::FindPrimary,
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => refusal,
        (RetryMethod::NoRetry, _) if !error.is_io_error() => refusal,
        _ => Remedy::Reconnect,
    }
}

/// The error as text that is safe to log. A server that does not know a command quotes its
/// arguments, and those of `HELLO` include the password.
pub(crate) fn describe(error: &RedisError) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(", with args").unwrap_or(text.len()));
    text
}
