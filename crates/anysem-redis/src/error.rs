//! The one error type.

use std::fmt;

/// Why a call failed or a lease was lost. It never holds a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, name or setting makes no sense. Nothing was sent.
    InvalidInput,
    /// The server gave no usable answer within the [timeout](crate::Builder::timeout).
    Unreachable,
    /// The server refused the call: a wrong password, a missing permission, no memory left.
    Rejected,
    /// The name is in use with another limit or rate.
    Mismatch,
    /// The name's keys have a layout that this release does not know. They were left untouched.
    UnknownLayout,
    /// The request asks for more permits than the semaphore's limit.
    TooHeavy,
    /// The request costs more than the rate allows in a whole period.
    TooCostly,
    /// The lease was not renewed in time: the server was out of reach or this process stood still.
    LeaseExpired,
    /// The server no longer has the lease, as after a restart, a flush or a failover.
    LeaseRevoked,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn lease_expired() -> Self {
        let message = "the lease was lost: it could not be renewed in time";
        Self::new(ErrorKind::LeaseExpired, message)
    }

    pub(crate) fn lease_revoked() -> Self {
        let message = "the lease was lost: the server no longer has it";
        Self::new(ErrorKind::LeaseRevoked, message)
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
