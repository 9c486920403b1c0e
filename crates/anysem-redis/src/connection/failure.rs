//! Why one attempt at a call failed, and what to do about it.

use redis::{RedisError, RetryMethod};

use super::address::Address;
use crate::error::{Error, ErrorKind};
use crate::layout;

const NO_ANSWER: &str = "no answer";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// The connection is broken or silent, so the call may or may not have run.
    Reconnect,
    /// The node is not the primary, or not any more.
    FindPrimary,
    /// The node will serve the call later.
    Wait,
    /// Like `Wait`, while some of the call's keys may be on another node.
    WaitForMigration,
    /// A Cluster's `MOVED`.
    Moved(Address),
    /// A Cluster's `ASK`, which holds for one call.
    Ask(Address),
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

    pub(super) fn rejected(cause: impl Into<String>) -> Self {
        Self::new(Remedy::GiveUp(ErrorKind::Rejected), cause)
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
        let redirect = error.redirect_node();
        let target = redirect.and_then(|(node, _slot)| Address::parse(node));
        // Redis 6.2 wraps the error of a command inside a script in a plain `ERR`.
        let is_read_only = error.code() == Some("ERR") && detail.contains("-READONLY ");
        let remedy = match (error.code(), target) {
            (Some(layout::UNKNOWN_LAYOUT), _) => {
                return Self::new(Remedy::GiveUp(ErrorKind::UnknownLayout), detail);
            }
            (Some("TRYAGAIN"), _) => {
                let cause = format!("the name's hash slot is being migrated ({cause})");
                return Self::new(Remedy::WaitForMigration, cause);
            }
            (Some("MOVED"), Some(target)) => Remedy::Moved(target),
            (Some("ASK"), Some(target)) => Remedy::Ask(target),
            (Some("BUSY" | "LOADING" | layout::SUPERSEDED), _) => Remedy::Wait,
            (Some("READONLY" | "MASTERDOWN" | "CLUSTERDOWN"), _) => Remedy::FindPrimary,
            _ if is_read_only => Remedy::FindPrimary,
            _ if is_broken(&error) => Remedy::Reconnect,
            _ => Remedy::GiveUp(ErrorKind::Rejected),
        };
        Self { remedy, cause }
    }
}

fn is_broken(error: &RedisError) -> bool {
    let is_denied = error.kind() == redis::ErrorKind::AuthenticationFailed;
    !is_denied && (error.is_io_error() || !matches!(error.retry_method(), RetryMethod::NoRetry))
}

/// The error as text that is safe to log. A server that does not know a command quotes its
/// arguments, and those of `HELLO` include the password.
pub(crate) fn describe(error: &RedisError) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(", with args").unwrap_or(text.len()));
    text
}
