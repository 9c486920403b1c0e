//! Choosing a limiter's policies.

use alloc::sync::Arc;
use core::ops::RangeInclusive;
use core::time::Duration;

use super::breaker::Breaker;
use super::deadlines::TimeLimits;
use super::demand::QuotaId;
use super::handle::Limiter;
use super::scheduler::Config;
use super::shared::{Settings, Shared};
use crate::pool::check_limit;
use crate::rate::time::nanos;
use crate::{AnyTimer, InvalidLimit, Rate, Retry, Timer};

impl Limiter {
    /// Starts setting up a limiter that keeps time by `timer`, such as an adapter's `Tokio`.
    pub fn builder<T>(timer: T) -> Builder
    where
        T: Timer<Sleep: Send + 'static> + Send + Sync + 'static,
    {
        Builder {
            timer: AnyTimer::new(timer),
            rate: None,
            config: Config::default(),
            time_limits: TimeLimits::NONE,
        }
    }
}

/// Sets up a [`Limiter`]. Every policy is off until it is set.
///
/// # Examples
///
/// Set up the client of an API that meters both requests and tokens:
///
/// ```
/// use anysem::{Limiter, Rate, Retry};
/// use anysem_tokio::Tokio;
/// use std::time::Duration;
///
/// let api = Limiter::builder(Tokio)
///     .limit(20)
///     .quota("requests", Rate::per_minute(500))
///     .quota("tokens", Rate::per_minute(60_000).unpaced())
///     .attempt_timeout(Duration::from_secs(30))
///     .retry(Retry::new())
///     .retry_budget(0.2)
///     .build();
/// assert_eq!(api.limit(), 20);
/// ```
///
/// Share a service among tenants:
///
/// ```
/// use anysem::{Limiter, Rate};
/// use anysem_tokio::Tokio;
///
/// let service = Limiter::builder(Tokio)
///     .adaptive_limit(4..=200)
///     .limit_per_key(8)
///     .rate_per_key(Rate::per_second(20))
///     .max_queue(1000)
///     .evict_when_full()
///     .build();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    timer: AnyTimer,
    /// What `rate` last set, which a second call replaces.
    rate: Option<Rate>,
    pub(super) config: Config,
    time_limits: TimeLimits,
}

impl Builder {
    /// Runs at most `slots` jobs at a time, or fewer if they weigh more than 1.
    ///
    /// # Panics
    ///
    /// If `slots` is 0 or above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn limit(mut self, slots: usize) -> Self {
        check_limit(slots);
        (self.config.limits.limit, self.config.limits.adaptive) = (Some(slots), None);
        self
    }

    /// Like [`limit`](Self::limit), but fails where that panics.
    pub fn try_limit(self, slots: usize) -> Result<Self, InvalidLimit> {
        InvalidLimit::check_slots(slots).map(|()| self.limit(slots))
    }

    /// In place of a fixed [`limit`](Self::limit), finds one within `slots` that keeps the server
    /// busy without queueing inside it. It judges by attempts' latency, by timeouts, and by
    /// [`Feedback::overloaded`](super::Feedback::overloaded). If the server is overloaded even at
    /// the start of the range, it spaces the attempts out, by up to 5 s.
    ///
    /// A job is too heavy only if it weighs more than the end of the range. One that weighs more
    /// than the limit of the moment runs alone.
    ///
    /// # Panics
    ///
    /// If the range is empty, starts at 0, or ends above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn adaptive_limit(mut self, slots: RangeInclusive<usize>) -> Self {
        assert!(
            !slots.is_empty(),
            "the range of an adaptive limit must not be empty, but is {slots:?}"
        );
        let (min, max) = slots.into_inner();
        assert!(
            min > 0,
            "the range of an adaptive limit must not start at 0"
        );
        check_limit(max);
        self.config.limits.adaptive = Some(min..=max);
        self
    }

    /// Starts attempts, retries included, no faster than `rate`. It is the [`quota`](Self::quota)
    /// named `"rate"`, and a job's `cost` is its charge.
    pub fn rate(mut self, rate: Rate) -> Self {
        let old = self.rate.replace(rate);
        let limits = &mut self.config.limits;
        limits
            .quotas
            .retain(|it| it.id != QuotaId::RATE || Some(it.rate) != old);
        limits.add_quota(QuotaId::RATE_NAME, rate);
        self
    }

    /// Adds a rate that every attempt must fit. An attempt takes one token of each quota, unless the
    /// job sets another `charge`. It takes them all in one step, or waits and takes none.
    ///
    /// Call it again with the same name to add another period, such as a day beside a minute. A
    /// charge then counts against each. A second rate with the same period replaces the first.
    pub fn quota(mut self, name: &str, rate: Rate) -> Self {
        self.config.limits.add_quota(name, rate);
        self
    }

    /// Lets the jobs of one key use at most `slots` at a time. Jobs without a key count as one key.
    /// This and the other `*_per_key` settings are the default for [`KeyLimits`](super::KeyLimits).
    ///
    /// # Panics
    ///
    /// If `slots` is 0 or above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn limit_per_key(mut self, slots: usize) -> Self {
        check_limit(slots);
        self.config.limits_per_key.limit = Some(slots);
        self
    }

    /// Starts the attempts of each key no faster than `rate`. Each spends its job's `cost`.
    ///
    /// Call it again to add another period. A second rate with the same period replaces the first.
    pub fn rate_per_key(mut self, rate: Rate) -> Self {
        self.config
            .limits_per_key
            .add_quota(QuotaId::RATE_NAME, rate);
        self
    }

    /// Refuses a job that would have to wait while `jobs` others do. With 0, a job starts at once
    /// or not at all. Retries, maps and streams are never refused for this.
    pub fn max_queue(mut self, jobs: usize) -> Self {
        self.config.limits.max_queue = Some(jobs);
        self
    }

    /// Like [`max_queue`](Self::max_queue), but counts only the jobs with the same key.
    pub fn max_queue_per_key(mut self, jobs: usize) -> Self {
        self.config.limits_per_key.max_queue = Some(jobs);
        self
    }

    /// When the queue is full, refuses its least important job in place of the newcomer. That is
    /// one of the lowest priority; among those, one of the key with the most waiting; and among
    /// those, the oldest. If the newcomer is that job, it is refused.
    ///
    /// The same goes for one key's jobs when [`max_queue_per_key`](Self::max_queue_per_key) is
    /// reached. Retries and the items of maps and streams are never evicted.
    pub fn evict_when_full(mut self) -> Self {
        self.config.evicts = true;
        self
    }

    /// Refuses a job that has waited this long in the queue, a pause included. Each retry has this
    /// long again, from the end of its back-off.
    ///
    /// If a rate or a timed pause makes it certain that the job cannot start in time, it is refused at
    /// once. The items of maps and streams are not, so that one pause does not end them all.
    pub fn queue_timeout(mut self, limit: Duration) -> Self {
        self.time_limits.queue = nanos(limit);
        self
    }

    /// Drops an attempt that has run this long, and frees its slots. Time in the queue does not
    /// count.
    pub fn attempt_timeout(mut self, limit: Duration) -> Self {
        self.time_limits.attempt = nanos(limit);
        self
    }

    /// Bounds each job as a whole from its first poll: its waits, its attempts and its back-offs.
    ///
    /// An attempt that it cuts short ends with [`Error::TimedOut`](super::Error::TimedOut), and gets
    /// its feedback. If a back-off, a rate or a pause leaves no time for a retry, the job ends at once
    /// with its last error. A job that is still queued ends with
    /// [`Error::QueueTimedOut`](super::Error::QueueTimedOut).
    ///
    /// # Examples
    ///
    /// Give up within ten seconds, and say why:
    ///
    /// ```
    /// use anysem::{Error, Limiter, Retry};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio)
    ///         .retry(Retry::new().retries(100))
    ///         .deadline(Duration::from_secs(10))
    ///         .build();
    ///     assert_eq!(api.run(async |_| Err::<(), _>(503)).await, Err(Error::Job(503)));
    /// }
    /// ```
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.time_limits.overall = nanos(limit);
        self
    }

    /// Gives each key a circuit [`Breaker`]. Jobs without a key count as one key.
    pub fn breaker(mut self, breaker: Breaker) -> Self {
        self.config.limits_per_key.breaker = Some(breaker);
        self
    }

    /// Tries again after an attempt fails or times out. A job holds no slot while it backs off.
    pub fn retry(mut self, policy: Retry) -> Self {
        self.config.retry = Some(policy);
        self
    }

    /// Keeps retries from multiplying the load on a server that is down. In any ten seconds those
    /// of a key may add `share` to its first attempts, plus ten retries for thin traffic. Past that, a
    /// failed job returns its own error at once. A retry after a wait that the server named, or during
    /// a timed pause, spends nothing.
    ///
    /// # Panics
    ///
    /// If `share` is negative, infinite or NaN.
    #[track_caller]
    pub fn retry_budget(mut self, share: f64) -> Self {
        assert!(
            share >= 0.0 && share.is_finite(),
            "the share of a retry budget must be a finite number of at least 0, but is {share}"
        );
        self.config.limits_per_key.retry_budget = Some(share);
        self
    }

    /// For a limiter that a [fleet](super::fleet) shares: while its store cannot be reached, this
    /// process goes on with `share` of each limit and quota. Without this, jobs wait.
    ///
    /// The fleet may then exceed its limits, since the store still gives all of them to the processes
    /// that can reach it. Jobs are not stopped when a lease is lost.
    ///
    /// # Examples
    ///
    /// Be one of four workers:
    ///
    /// ```
    /// let settings = anysem::Limiter::builder(anysem_tokio::Tokio).limit(20).when_unreachable(0.25);
    /// ```
    ///
    /// # Panics
    ///
    /// If `share` is not above 0 and at most 1.
    #[track_caller]
    pub fn when_unreachable(mut self, share: f64) -> Self {
        assert!(
            share > 0.0 && share <= 1.0,
            "the share of `when_unreachable` must be above 0 and at most 1, but is {share}"
        );
        self.config.share_when_unreachable = Some(share);
        self
    }

    /// Makes the limiter.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn build(self) -> Limiter {
        let settings = Settings {
            time_limits: self.time_limits,
            retries: self.config.retry.map(|policy| policy.max_retries()),
            #[cfg(feature = "http")]
            is_adaptive: self.config.limits.adaptive.is_some(),
            is_shared: self.config.farewell.is_some(),
            has_breaker: self.config.limits_per_key.breaker.is_some(),
        };
        Limiter(Arc::new(Shared::new(self.timer, self.config, settings)))
    }
}
