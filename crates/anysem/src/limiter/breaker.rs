//! The settings of a circuit breaker.

use core::time::Duration;

/// Stops a [`Limiter`](super::Limiter) from calling a server that is down. Each key has its own.
///
/// It opens when most of the recent attempts failed. After a wait it lets one job through as a
/// probe. If that succeeds it closes, and if not the wait doubles.
///
/// - A failure is a timeout, an attempt that was reported as
///   [`overloaded`](super::Feedback::overloaded), or an error that `retry_if` would retry. Other
///   errors show that the server answers.
/// - An attempt that is dropped, [ignored](super::Feedback::ignore) or
///   [throttled](super::Feedback::throttled) does not count.
/// - A job counts as one failure however often it is retried. So a few jobs that always fail do not
///   open it.
///
/// # Examples
///
/// Let a batch sit out an outage of up to ten minutes:
///
/// ```
/// use anysem::{Breaker, Limiter, Retry, Timer};
/// use anysem_tokio::Tokio;
/// use std::time::Duration;
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let api = Limiter::builder(Tokio)
///         .limit(5)
///         .retry(Retry::new())
///         .breaker(Breaker::hold(Duration::from_secs(600)))
///         .build();
///
///     let back_at = Tokio.now() + Duration::from_secs(300);
///     let call = async |id, _attempt| if Tokio.now() < back_at { Err("down") } else { Ok(id) };
///     assert!(api.map(0..100, call).await.iter().all(Result::is_ok));
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Breaker {
    pub(super) holds_for: Duration,
    pub(super) failures: u32,
    pub(super) window: u32,
    pub(super) first_wait: Duration,
    pub(super) max_wait: Duration,
}

impl Breaker {
    /// While it is open, jobs end with [`Error::BreakerOpen`](super::Error::BreakerOpen), and spend
    /// nothing.
    pub const fn refuse() -> Self {
        Self::hold(Duration::ZERO)
    }

    /// While it is open, jobs wait, and an attempt that fails costs its job no retry. Once it has
    /// been open for `longest`, it [refuses](Self::refuse).
    ///
    /// A job that fails is run again only if the limiter has a [`retry`](super::Builder::retry)
    /// policy. Timeouts and deadlines still apply.
    pub const fn hold(longest: Duration) -> Self {
        Self {
            holds_for: longest,
            failures: 11,
            window: 20,
            first_wait: Duration::from_secs(1),
            max_wait: Duration::from_secs(10),
        }
    }

    /// Opens when `failures` of the last `attempts` have failed. The default is 11 of 20.
    ///
    /// # Panics
    ///
    /// If `failures` is 0 or above `attempts`, or if `attempts` is above 64.
    #[track_caller]
    pub const fn opens_at(mut self, failures: u32, attempts: u32) -> Self {
        assert!(
            attempts <= u64::BITS,
            "a breaker can judge by at most 64 `attempts`"
        );
        assert!(
            failures > 0 && failures <= attempts,
            "a breaker's `failures` must be from 1 to its `attempts`"
        );
        (self.failures, self.window) = (failures, attempts);
        self
    }

    /// The wait before the first probe. The default is 1 s, and [`max_wait`](Self::max_wait) caps it.
    ///
    /// # Panics
    ///
    /// If `wait` is zero.
    #[track_caller]
    pub const fn first_wait(mut self, wait: Duration) -> Self {
        assert!(!wait.is_zero(), "a breaker's `first_wait` must not be zero");
        self.first_wait = wait;
        self
    }

    /// The longest wait between two probes. The default is 10 s.
    ///
    /// # Panics
    ///
    /// If `wait` is zero.
    #[track_caller]
    pub const fn max_wait(mut self, wait: Duration) -> Self {
        assert!(!wait.is_zero(), "a breaker's `max_wait` must not be zero");
        self.max_wait = wait;
        self
    }
}
