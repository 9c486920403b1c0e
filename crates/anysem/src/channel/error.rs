//! Why a value was not sent or received.

use core::error::Error;
use core::fmt;
use core::task::Poll;

use anysem_core::TryAcquireError;

pub(super) const CLOSED: &str = "the channel is closed";

/// The channel is closed. Holds the value that was not sent.
///
/// # Keep the value when nobody receives
///
/// ```
/// use anysem::channel::{self, SendError};
///
/// let (sender, receiver) = channel::unbounded();
/// drop(receiver);
/// let SendError(unsent) = sender.send("report").unwrap_err();
/// assert_eq!(unsent, "report");
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

// By hand, so that `unwrap` and `?` work whatever the value's type.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SendError(..)")
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(CLOSED)
    }
}

impl<T> Error for SendError<T> {}

/// Why a `try_send` or a `try_reserve` failed. Holds what the call was given.
///
/// # Tell a full channel from a closed one
///
/// ```
/// use anysem::channel::{self, TrySendError};
///
/// let (sender, receiver) = channel::bounded(1);
/// sender.try_send(1).unwrap();
/// assert_eq!(sender.try_send(2), Err(TrySendError::Full(2)));
/// drop(receiver);
/// assert_eq!(sender.try_send(3), Err(TrySendError::Closed(3)));
/// ```
// Exhaustive on purpose, like `TryRecvError`: callers match on both cases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room now.
    Full(T),
    /// The channel is closed.
    Closed(T),
}

impl<T> TrySendError<T> {
    pub(super) fn new(cause: TryAcquireError, value: T) -> Self {
        match cause {
            TryAcquireError::NoPermits => Self::Full(value),
            TryAcquireError::Closed => Self::Closed(value),
        }
    }

    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(value) | Self::Closed(value)) = self;
        value
    }
}

impl<T> From<SendError<T>> for TrySendError<T> {
    fn from(SendError(value): SendError<T>) -> Self {
        Self::Closed(value)
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the channel is full",
            Self::Closed(_) => CLOSED,
        })
    }
}

impl<T> Error for TrySendError<T> {}

/// Why a `try_recv` gave no value.
///
/// # Take what has arrived, and learn whether more may come
///
/// ```
/// use anysem::channel::{self, TryRecvError};
///
/// let (sender, receiver) = channel::unbounded();
/// sender.send("event").unwrap();
/// while let Ok(event) = receiver.try_recv() {
///     println!("{event}");
/// }
/// assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum TryRecvError {
    /// There is none now, but more may come.
    Empty,
    /// The channel is closed and empty, and no reservation is left.
    Closed,
}

impl TryRecvError {
    pub(super) fn unless_ready<T>(next: Poll<Option<T>>) -> Result<T, Self> {
        match next {
            Poll::Ready(next) => next.ok_or(Self::Closed),
            Poll::Pending => Err(Self::Empty),
        }
    }
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the channel is empty",
            Self::Closed => CLOSED,
        })
    }
}

impl Error for TryRecvError {}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for SendError<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "SendError(..)");
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for TrySendError<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self {
            Self::Full(_) => defmt::write!(f, "Full(..)"),
            Self::Closed(_) => defmt::write!(f, "Closed(..)"),
        }
    }
}
