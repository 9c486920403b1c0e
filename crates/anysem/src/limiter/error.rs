//! Why a job gave no value.

use alloc::boxed::Box;
use core::convert::Infallible;
use core::fmt;

/// Why a job on a [`Limiter`](super::Limiter) gave no value.
///
/// [`Job`](Self::Job), [`TimedOut`](Self::TimedOut) and [`LeaseLost`](Self::LeaseLost) end an attempt,
/// which may be retried. The others are refusals: the next attempt never started, and there is no retry.
///
/// **A refusal does not prove that the job never ran.** With a retry policy, an earlier attempt may
/// have run and failed before the retry was refused. That attempt's error is then not returned;
/// `on_retry` and `feedback` see it.
///
/// It is an error type for any `E: Debug + Display`, `String` and `Box<dyn Error>` included. The
/// price is that [`source`](core::error::Error::source) is `None`. To keep the causes of a job's
/// error, use [`with_causes`](Self::with_causes).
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
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error<E = Infallible> {
    /// The job's own error.
    Job(E),
    /// The attempt ran past the `attempt_timeout` or the `deadline`, and was dropped.
    TimedOut,
    /// The limiter is shared by a [fleet](super::fleet), and this process could not renew its lease in
    /// time. The attempt was dropped, since its slots may go to another process.
    LeaseLost,
    /// It did not start within its `queue_timeout` or `deadline`, or a rate or a pause made it certain
    /// that it would not.
    QueueTimedOut,
    /// It would have had to wait, and `max_queue` or `max_queue_per_key` others already did. Or it
    /// was evicted for a more important job.
    QueueFull,
    /// Its weight is above the limit, or above `limit_per_key`.
    TooHeavy,
    /// Its cost or charge is above what a rate or quota allows in a whole period.
    TooCostly,
    /// Its key's [breaker](super::Breaker) is open.
    BreakerOpen,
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

    /// The same error, whose [`source`](core::error::Error::source) is that of the job's own error.
    ///
    /// # Examples
    ///
    /// Pass an error on, so that a log can show its whole chain:
    ///
    /// ```
    /// use anysem::{Error, Limiter};
    /// use anysem_tokio::Tokio;
    /// use std::ffi::CString;
    ///
    /// async fn read_name(api: &Limiter) -> Result<String, Box<dyn std::error::Error>> {
    ///     let not_text = CString::new([0xff])?;
    ///     let call = api.run_once(async { not_text.into_string() });
    ///     Ok(call.await.map_err(Error::with_causes)?)
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let error = read_name(&Limiter::builder(Tokio).build()).await.unwrap_err();
    ///     assert!(error.source().unwrap().is::<std::str::Utf8Error>());
    /// }
    /// ```
    pub fn with_causes(self) -> WithCauses
    where
        E: Into<Box<dyn core::error::Error + Send + Sync>>,
    {
        WithCauses(self.map_job(Into::into))
    }
}

impl Error {
    /// The same refusal, as the error of a job that has errors of its own.
    pub(crate) fn for_job<E>(self) -> Error<E> {
        self.map_job(|never| match never {})
    }
}

impl<E> Error<E> {
    fn map_job<F>(self, convert: impl FnOnce(E) -> F) -> Error<F> {
        match self {
            Self::Job(error) => Error::Job(convert(error)),
            Self::TimedOut => Error::TimedOut,
            Self::LeaseLost => Error::LeaseLost,
            Self::QueueTimedOut => Error::QueueTimedOut,
            Self::QueueFull => Error::QueueFull,
            Self::TooHeavy => Error::TooHeavy,
            Self::TooCostly => Error::TooCostly,
            Self::BreakerOpen => Error::BreakerOpen,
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
            Self::LeaseLost => "the attempt was stopped, because its lease with the fleet was lost",
            Self::QueueTimedOut => "the job could not start within its queue timeout or deadline",
            Self::QueueFull => "the limiter's queue is full",
            Self::TooHeavy => "the job's weight is above the limit",
            Self::TooCostly => "the job takes more than a rate or quota allows in a period",
            Self::BreakerOpen => "the breaker is open, because most recent attempts failed",
            Self::Cleared => "the limiter's queue was cleared",
            Self::Closed => "the limiter is closed",
        })
    }
}

impl<E: fmt::Debug + fmt::Display> core::error::Error for Error<E> {}

/// An [`Error`] that keeps the causes of the job's own error, from [`Error::with_causes`].
#[derive(Debug)]
pub struct WithCauses(pub Error<Box<dyn core::error::Error + Send + Sync>>);

impl fmt::Display for WithCauses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl core::error::Error for WithCauses {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        self.0.job()?.source()
    }
}
