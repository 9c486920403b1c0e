//! Choosing a limiter's policies.

use core::time::Duration;

use super::Limiter;
use super::shared::{Handle, Settings};
use super::timer::AnyTimer;
use crate::pool::check_limit;
use crate::{Pool, Rate, Retry};

/// Sets up a [`Limiter`]. Every policy is off until it is set.
#[derive(Clone)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    timer: AnyTimer,
    limit: usize,
    rate: Option<Rate>,
    settings: Settings,
}

impl Builder {
    pub(super) fn new(timer: AnyTimer) -> Self {
        Self {
            timer,
            limit: Pool::MAX_LIMIT,
            rate: None,
            settings: Settings {
                max_queue: usize::MAX,
                queue_timeout: None,
                attempt_timeout: None,
                retry: None,
            },
        }
    }

    /// Runs at most `slots` jobs at a time, or fewer if they weigh more than 1.
    ///
    /// # Panics
    ///
    /// If `slots` is 0 or above [`Pool::MAX_LIMIT`].
    #[track_caller]
    pub fn limit(mut self, slots: usize) -> Self {
        check_limit(slots);
        self.limit = slots;
        self
    }

    /// Starts attempts, retries included, no faster than `rate`.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.rate = Some(rate);
        self
    }

    /// Refuses a job that would have to wait while `jobs` others do. With 0, a job starts at once
    /// or not at all. Retries, maps and streams are never refused for this.
    pub fn max_queue(mut self, jobs: usize) -> Self {
        self.settings.max_queue = jobs;
        self
    }

    /// Refuses a job that has waited this long for its slots and the rate, a pause included. Each
    /// retry has this long again, from the end of its back-off.
    pub fn queue_timeout(mut self, limit: Duration) -> Self {
        self.settings.queue_timeout = Some(limit);
        self
    }

    /// Drops an attempt that is not done this long after its first poll ended, and frees its
    /// slots. Time in the queue does not count.
    pub fn attempt_timeout(mut self, limit: Duration) -> Self {
        self.settings.attempt_timeout = Some(limit);
        self
    }

    /// Tries again after an attempt fails or times out. A job holds no slot while it backs off.
    pub fn retry(mut self, policy: Retry) -> Self {
        self.settings.retry = Some(policy);
        self
    }

    /// Makes the limiter.
    pub fn build(self) -> Limiter {
        Limiter(Handle::new(
            self.timer,
            self.limit,
            self.rate,
            self.settings,
        ))
    }
}

impl core::fmt::Debug for Builder {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Builder")
            .field("limit", &self.limit)
            .field("rate", &self.rate)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
