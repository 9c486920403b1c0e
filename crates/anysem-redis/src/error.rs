//! The one error type.

use std::fmt;

/// Why a call failed or a lease was lost. It never holds a password.
///
/// # Examples
///
/// ## Tell a lost lease from an outage
///
/// ```no_run
/// use anysem_redis::{ErrorKind, Semaphore};
///
/// async fn export(exports: &Semaphore) {
///     match exports.run(async { println!("exporting") }).await {
///         Ok(()) => {}
///         Err(error) if error.is_lease_lost() => eprintln!("stopped half way: {error}"),
///         Err(error) if error.kind() == ErrorKind::Unreachable => eprintln!("try later: {error}"),
///         Err(error) => eprintln!("not started: {error}"),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
///
/// # Examples
///
/// ## Choose an HTTP status for a failure
///
/// ```no_run
/// use anysem_redis::{Error, ErrorKind};
///
/// fn status_for(error: &Error) -> u16 {
///     match error.kind() {
///         ErrorKind::TooHeavy | ErrorKind::TooCostly => 413,
///         ErrorKind::Unreachable | ErrorKind::Closed => 503,
///         _ => 500,
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, name or setting makes no sense. Nothing was sent.
    InvalidInput,
    /// The server gave no usable answer within the [timeout](crate::Builder::timeout).
    Unreachable,
    /// The server refused the call: a wrong password, a missing permission, no memory left. Or the
    /// server is too old, or may evict keys.
    Rejected,
    /// The name is in use with another limit or rate.
    Mismatch,
    /// The name's keys have a layout that this release does not know. They were left untouched.
    UnknownLayout,
    /// The request asks for more permits than the semaphore's limit.
    TooHeavy,
    /// The request costs more than the rate allows in a whole period.
    TooCostly,
    /// The lease was not renewed in time, because the server was out of reach, it refused writes,
    /// or this process was paused. The message says which.
    LeaseExpired,
    /// The server lost the lease, and it was too late to put it back. Or
    /// [`Client::shutdown`](crate::Client::shutdown) has returned it.
    LeaseRevoked,
    /// The client was [shut down](crate::Client::shutdown), or the runtime on which the name was
    /// opened has shut down.
    Closed,
    /// Too few [replicas](crate::Builder::wait_for_replicas) confirmed a grant within the timeout.
    Unconfirmed,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    /// `cause` is why the last renewal failed, if one did.
    pub(crate) fn lease_expired(cause: Option<&str>) -> Self {
        let cause = cause.unwrap_or("this process was paused, or a reply was still on its way");
        let message = format!("the lease was lost: it could not be renewed in time: {cause}");
        Self::new(ErrorKind::LeaseExpired, message)
    }

    pub(crate) fn lease_revoked() -> Self {
        let message = "the lease was lost: the server no longer has it";
        Self::new(ErrorKind::LeaseRevoked, message)
    }

    pub(crate) fn runtime_gone(name: &str) -> Self {
        let message = format!("the runtime that opened {name:?} has shut down: open it again");
        Self::new(ErrorKind::Closed, message)
    }

    /// What went wrong, for a program to match on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the kind is [`LeaseExpired`](ErrorKind::LeaseExpired) or
    /// [`LeaseRevoked`](ErrorKind::LeaseRevoked).
    pub fn is_lease_lost(&self) -> bool {
        matches!(self.kind, ErrorKind::LeaseExpired | ErrorKind::LeaseRevoked)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl core::error::Error for Error {}
