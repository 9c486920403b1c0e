//! Why a job gave no value.

use core::convert::Infallible;
use core::fmt;

/// Why a job on a [`Limiter`](super::Limiter) gave no value.
///
/// [`Job`](Self::Job) and [`TimedOut`](Self::TimedOut) end an attempt, which may be retried. The
/// others are refusals: the next attempt never started, and there is no retry.
///
/// **A refusal does not prove that the job never ran.** With a retry policy, an earlier attempt may
/// have run and failed before the retry was refused. That attempt's error is then not returned;
/// `on_retry` and `feedback` see it.
///
/// It is an error type for any `E: Debug + Display`, `String` and `Box<dyn Error>` included. The
/// price is that [`source`](core::error::Error::source) is `None`: use [`job`](Self::job).
///
/// # Examples
///
/// Choose an HTTP status for an error:
///
/// ```
/// use anysem::Error;
///
/// fn status(error: Error<u16>) -> u16 {
///     match error {
///         Error::Job(status) => status,
///         Error::TimedOut => 504,
///         _refusal => 503,
///     }
/// }
///
/// assert_eq!(status(Error::QueueFull), 503);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E = Infallible> {
    /// The job's own error.
    Job(E),
    /// The attempt ran past the `attempt_timeout`, and was dropped.
    TimedOut,
    /// It waited in the queue past the `queue_timeout`.
    QueueTimedOut,
    /// It would have had to wait, and `max_queue` or `max_queue_per_key` others already did. Or it
    /// was evicted for a more important job.
    QueueFull,
    /// Its weight is above the limit, or above `limit_per_key`.
    TooHeavy,
    /// Its cost or charge is above what a rate or quota allows in a whole period.
    TooCostly,
    /// It was waiting when [`clear`](super::Limiter::clear) was called.
    Cleared,
    /// The limiter is [closed](super::Limiter::close) or [draining](super::Limiter::drain).
    Closed,
}

impl<E> Error<E> {
    /// The job's own error, if that is what this is.
    pub fn job(&self) -> Option<&E> {
        match self {
            Self::Job(error) => Some(error),
            _ => None,
        }
    }

    /// Takes out the job's own error, if that is what this is.
    pub fn into_job(self) -> Option<E> {
        match self {
            Self::Job(error) => Some(error),
            _ => None,
        }
    }
}

impl Error {
    /// The same refusal, as the error of a job that has errors of its own.
    pub(crate) fn for_job<E>(self) -> Error<E> {
        match self {
            Self::Job(never) => match never {},
            Self::TimedOut => Error::TimedOut,
            Self::QueueTimedOut => Error::QueueTimedOut,
            Self::QueueFull => Error::QueueFull,
            Self::TooHeavy => Error::TooHeavy,
            Self::TooCostly => Error::TooCostly,
            Self::Cleared => Error::Cleared,
            Self::Closed => Error::Closed,
        }
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Job(error) => return error.fmt(f),
            Self::TimedOut => "the attempt timed out",
            Self::QueueTimedOut => "timed out in the limiter's queue",
            Self::QueueFull => "the limiter's queue is full",
            Self::TooHeavy => "the job's weight is above the limit",
            Self::TooCostly => "the job's cost is above what the rate allows in a period",
            Self::Cleared => "the limiter's queue was cleared",
            Self::Closed => "the limiter is closed",
        })
    }
}

impl<E: fmt::Debug + fmt::Display> core::error::Error for Error<E> {}
