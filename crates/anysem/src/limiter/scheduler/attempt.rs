//! What an attempt takes when it starts, what it gives back, and whether another follows.

use core::time::Duration;

use super::admission::Progress;
use super::generation::Generation;
use super::state::Scheduler;
use crate::Retry;
use crate::limiter::demand::Demand;
use crate::limiter::feedback::Report;
use crate::limiter::policy::{Ending, Start};
use crate::limiter::queue::{Id, Origin, State};
use crate::limiter::stats::Outcome;
use crate::rate::time::{duration, nanos};

/// An attempt that its job would retry.
pub(crate) struct Failure<'a> {
    pub(crate) outcome: Outcome,
    pub(crate) report: &'a Report,
    pub(crate) policy: &'a Retry,
    pub(crate) attempt: u32,
    /// The wait that the server asked for.
    pub(crate) hint: Option<Duration>,
    pub(crate) generation: Generation,
}

impl Scheduler {
    /// The job has taken its slots and tokens.
    #[inline]
    pub(super) fn begin_attempt(&mut self, id: Id) -> Progress {
        let now = self.clock.now();
        let job = &mut self.queue[id];
        job.start = Start {
            at: now,
            number: self.totals.attempts,
            load: self.bounds.load(),
        };
        self.totals.attempts += 1;
        let (at, follower) = (self.clock.fresh(), job.follower.take());
        Progress::Started { id, at, follower }
    }

    /// Gives the slots back, and lets the policies and the key's account learn from the attempt.
    #[inline]
    fn finish_attempt(&mut self, id: Id, outcome: Outcome, report: &Report) {
        let (now, old_limit) = (self.clock.now(), self.bounds.limit());
        let ending = Ending {
            outcome,
            report,
            now,
            next_number: self.totals.attempts,
        };
        self.queue.finish(id, &mut self.bounds, &ending);
        self.note_limit(old_limit);
        if let Some(budget) = &mut self.retry_budget {
            if self.queue[id].origin() != Origin::Retry {
                budget.deposit(now);
            }
        }
    }

    /// A job ends, in whatever state it is.
    pub(crate) fn end(&mut self, id: Id, outcome: Outcome, report: &Report) {
        match self.queue[id].state() {
            State::Running => self.finish_attempt(id, outcome, report),
            _ => self.stop_waiting(id),
        }
        let job = &mut self.queue[id];
        self.effects.drop_later(job.waker.take());
        if job.origin() != Origin::Try || outcome == Outcome::Succeeded {
            self.totals.count(outcome);
        }
        self.queue.remove(id);
        self.leave();
    }

    /// A job ends that has no record. Its `weight` is 0 unless it runs.
    #[inline]
    pub(crate) fn end_bare(&mut self, weight: usize, outcome: Outcome) {
        self.bounds.release(weight);
        self.totals.count(outcome);
        self.leave();
    }

    /// An attempt without a record has failed, and its job needs one to back off.
    pub(crate) fn record_bare(&mut self, weight: usize, demand: &Demand) -> Id {
        self.bounds.release(weight);
        self.queue.insert(demand, Origin::Retry)
    }

    /// Keeps feedback on an acquired slot until it is dropped.
    pub(crate) fn keep_report(&mut self, id: Id, report: Report) {
        self.queue[id].report.get_or_insert_default().merge(report);
    }

    pub(crate) fn end_slot(&mut self, id: Id) {
        let report = self.queue[id].report.take().map(|report| *report);
        self.end(id, Outcome::Succeeded, &report.unwrap_or_default());
    }

    /// Ends an attempt. Returns the back-off before the next, or ends the job.
    pub(crate) fn fail(&mut self, id: Id, failure: Failure<'_>) -> Option<Duration> {
        let now = self.now();
        if self.queue[id].state() == State::Running {
            self.finish_attempt(id, failure.outcome, failure.report);
        }
        let Some(delay) = self.back_off_after(&failure) else {
            self.end(id, failure.outcome, failure.report);
            return None;
        };
        self.queue.back_off(id);
        self.queue[id].queued_at = now.saturating_add(nanos(delay));
        self.totals.retries += 1;
        Some(delay)
    }

    fn back_off_after(&mut self, failure: &Failure<'_>) -> Option<Duration> {
        self.generations.check_open(failure.generation).ok()?;
        // The count gives each failure its own jitter, even under a seeded policy.
        let (now, number) = (self.clock.now(), self.totals.retries);
        let Failure { policy, hint, .. } = *failure;
        let delay = policy.delay(failure.attempt, hint, number, || duration(now))?;
        let is_allowed = self
            .retry_budget
            .as_mut()
            .is_none_or(|it| it.try_withdraw(now));
        self.totals.retries_denied += u64::from(!is_allowed);
        is_allowed.then_some(delay)
    }
}
