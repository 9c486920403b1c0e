//! A time limit on one future.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use pin_project_lite::pin_project;

use crate::Timer;

/// Runs `job` for at most `limit`, counted from the first poll.
///
/// When time is up the job is dropped at once, with any permit it holds. A job that is ready in
/// that same poll still wins, and one that is ready in its first poll never arms a timer. A job
/// that blocks its thread cannot be interrupted.
///
/// # Examples
///
/// Give up waiting for a permit after five seconds. The caller passes a timer, such as
/// `anysem_tokio::Tokio`:
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{Semaphore, SemaphorePermit, Timer, timeout};
/// use std::time::Duration;
///
/// async fn enter(timer: impl Timer, room: &Semaphore) -> Option<SemaphorePermit<'_>> {
///     timeout(timer, Duration::from_secs(5), room.acquire()).await.ok()?.ok()
/// }
/// ```
///
/// # Errors
///
/// [`TimedOut`], if the job has not finished in time.
///
/// # Cancel safety
///
/// As safe as `job`, which is dropped with it.
pub const fn timeout<T: Timer, F: Future>(timer: T, limit: Duration, job: F) -> Timeout<T, F> {
    Timeout {
        job: Some(job),
        sleep: None,
        timer,
        limit,
    }
}

pin_project! {
    /// The future of [`timeout`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Timeout<T: Timer, F> {
        #[pin]
        job: Option<F>,
        #[pin]
        sleep: Option<T::Sleep>,
        timer: T,
        limit: Duration,
    }
}

impl<T: Timer, F: Future> Future for Timeout<T, F> {
    type Output = Result<F::Output, TimedOut>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let job = this.job.as_mut().as_pin_mut();
        let job = job.expect("`Timeout` polled after it finished");
        let first_poll_at = this.sleep.is_none().then(|| this.timer.now());
        let outcome = match job.poll(cx) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => {
                if let Some(began) = first_poll_at {
                    let (mut spent, mut left) = (this.timer.now(), *this.limit);
                    subtract(&mut spent, &began);
                    subtract(&mut left, &spent);
                    this.sleep.set(Some(this.timer.sleep(left)));
                }
                let sleep = this.sleep.as_mut().as_pin_mut();
                ready!(sleep.expect("armed in the first poll").poll(cx));
                #[cfg(feature = "tracing")]
                tracing::debug!(target: "anysem", limit = ?this.limit, "timed out");
                Err(TimedOut(()))
            }
        };
        this.job.set(None);
        this.sleep.set(None);
        Poll::Ready(outcome)
    }
}

// Each inlined copy would take a microcontroller 130 bytes.
#[cfg_attr(not(target_os = "none"), inline)]
fn subtract(from: &mut Duration, amount: &Duration) {
    *from = from.saturating_sub(*amount);
}

impl<T: Timer, F> fmt::Debug for Timeout<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout")
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

/// A job did not finish within its [`timeout`].
///
/// # Examples
///
/// Pass it on as an I/O error:
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{Timer, timeout};
/// use std::{io, time::Duration};
///
/// async fn read_reply(timer: impl Timer) -> io::Result<String> {
///     let silent_server = std::future::pending();
///     timeout(timer, Duration::from_secs(5), silent_server).await?
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOut(());

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("timed out")
    }
}

impl core::error::Error for TimedOut {}

#[cfg(feature = "std")]
impl From<TimedOut> for std::io::Error {
    fn from(error: TimedOut) -> Self {
        Self::new(std::io::ErrorKind::TimedOut, error)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for TimedOut {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "TimedOut");
    }
}
