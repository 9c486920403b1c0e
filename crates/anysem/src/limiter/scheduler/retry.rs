//! Whether a failed attempt is followed by another, and when.

use core::time::Duration;

use super::state::Scheduler;
use crate::limiter::deadlines::Deadlines;
use crate::limiter::error::Error;
use crate::limiter::feedback::Report;
use crate::limiter::queue::{Id, State};
use crate::limiter::stats::Outcome;
use crate::rate::time::{duration, nanos};

/// An attempt that its job would retry.
pub(crate) struct Failure<'a> {
    pub(crate) outcome: Outcome,
    pub(crate) report: &'a Report,
    /// The wait that `retry_after` has read.
    pub(crate) hint: Option<Duration>,
    pub(crate) deadlines: Deadlines,
}

impl Scheduler {
    /// Ends an attempt. Returns the back-off before the next, or ends the job.
    pub(crate) fn fail(&mut self, id: Id, failure: Failure<'_>) -> Option<Duration> {
        let now = self.now();
        if self.queue[id].state() == State::Running {
            self.finish_attempt(id, failure.outcome, failure.report);
        }
        let Some(delay) = self
            .delay_after(id, &failure)
            .filter(|_| self.pay_for_retry(id, &failure))
        else {
            self.end(id, failure.outcome, failure.report);
            return None;
        };
        self.queue.back_off(id);
        let job = &mut self.queue[id];
        (job.queued_at, job.last_failed_at) = (now.saturating_add(nanos(delay)), Some(now));
        self.totals.retries += 1;
        Some(delay)
    }

    /// `None` if the retry could not start, or not in time.
    fn delay_after(&self, id: Id, failure: &Failure<'_>) -> Option<Duration> {
        self.check_open(id).ok()?;
        if self.check_possible(id) == Err(Error::BreakerOpen) {
            return None;
        }
        let (now, hint) = (self.clock.now(), failure.hint.max(failure.report.throttled));
        // The count gives each failure its own jitter, even under a seeded policy.
        let (used, number) = (self.queue[id].retries_used, self.totals.retries);
        let delay = self.retry.delay(used, hint, number, || duration(now))?;
        let starts_at = now.saturating_add(nanos(delay)).max(self.not_before(id));
        (!failure.deadlines.have_passed(starts_at)).then_some(delay)
    }

    /// Whether the job may retry. That costs one of its retries and one from its key's budget, but
    /// is free while a breaker holds the key's jobs.
    fn pay_for_retry(&mut self, id: Id, failure: &Failure<'_>) -> bool {
        let (now, job, of_key) = (self.clock.now(), &self.queue[id], self.queue.key_bounds(id));
        if of_key.circuit().is_some_and(|it| it.holds(&job.start, now)) {
            return true;
        }
        let may_soon_be_held = of_key
            .circuit()
            .is_some_and(|it| it.may_soon_hold(&job.start));
        if !self.retry.allows_retry_of(job.retries_used) {
            return may_soon_be_held;
        }
        let key = job.demand().key;
        // The server has said when it wants the retry, which therefore adds nothing to its load.
        let is_paused = self.timed_pause_ends_at.max(of_key.paused_until) > now;
        let was_invited = is_paused || failure.hint.or(failure.report.throttled).is_some();
        let is_allowed = was_invited
            || self.queue.bounds_of_key_mut(key).try_spend_retry(now)
            || may_soon_be_held;
        self.queue[id].retries_used += 1;
        self.totals.retries_denied += u64::from(!is_allowed);
        is_allowed
    }
}
