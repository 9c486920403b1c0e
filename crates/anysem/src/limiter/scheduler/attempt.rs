//! What an attempt takes when it starts, and what it gives back.

use super::admission::Progress;
use super::state::Scheduler;
use crate::limiter::demand::Demand;
use crate::limiter::error::Error;
use crate::limiter::feedback::Report;
use crate::limiter::generation::Generation;
use crate::limiter::policy::{Ending, Start};
use crate::limiter::queue::{Id, Origin, State};
use crate::limiter::stats::Outcome;
use crate::rate::time::duration;

impl Scheduler {
    /// The job has taken its slots and tokens. Notes how things stand, for the policies to compare
    /// with when the attempt ends.
    #[inline]
    pub(super) fn begin_attempt(&mut self, id: Id) -> Progress {
        let now = self.clock.now();
        let number_in_key = self
            .queue
            .key_bounds(id)
            .circuit()
            .map_or(0, |it| it.starts);
        let job = &mut self.queue[id];
        job.start = Start {
            at: now,
            waited: job.start.waited,
            number: self.totals.attempts,
            number_in_key,
            load: self.bounds.load(),
            last_failed_at: job.last_failed_at,
        };
        self.totals.attempts += 1;
        if self.fleet.is_some() {
            self.report_start(id);
        }
        let (at, follower) = (self.clock.fresh(), self.queue[id].follower.take());
        Progress::Started { id, at, follower }
    }

    /// Gives the slots back, and lets the policies and the key's account learn from the attempt.
    #[inline]
    pub(super) fn finish_attempt(&mut self, id: Id, outcome: Outcome, report: &Report) {
        if !report.is_empty() {
            self.now();
        }
        let (old_limit, open_breakers) = (self.bounds.limit(), self.queue.open_breakers());
        let ending = Ending {
            outcome,
            report,
            now: self.clock.now(),
            next_number: self.totals.attempts,
        };
        self.queue.finish(id, &mut self.bounds, &ending);
        self.note_limit(old_limit);
        if self.fleet.is_some() {
            self.report_end(id, report);
        }
        if let Some(wait) = report.throttled {
            let number = self.queue[id].start.number;
            let pause = self.retry.pause_for(wait, number, || duration(ending.now));
            self.pause_key_for(self.queue[id].demand().key, pause);
        }
        if self.queue.open_breakers() + open_breakers > 0 {
            self.follow_breaker(id, open_breakers);
        }
    }

    /// Reports a breaker that has opened or closed, and refuses the key's waiting jobs if it must.
    fn follow_breaker(&mut self, id: Id, open_before: usize) {
        if self.queue.open_breakers() != open_before {
            self.effects.more().breaker_became_open =
                Some(self.queue.key_bounds(id).is_breaker_open());
        }
        if self.check_possible(id) == Err(Error::BreakerOpen) {
            self.refuse_impossible_of(self.queue[id].demand().key);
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
        let generation = job.generation;
        self.queue.remove(id);
        self.leave(generation);
    }

    /// A job ends before its first poll.
    #[inline]
    pub(crate) fn end_unstarted(&mut self, generation: Generation, outcome: Outcome) {
        self.totals.count(outcome);
        self.leave(generation);
    }

    /// A job ends that runs without a record.
    #[inline]
    pub(crate) fn end_bare(&mut self, weight: usize, generation: Generation, outcome: Outcome) {
        self.bounds.release(weight);
        self.totals.count(outcome);
        self.leave(generation);
    }

    /// An attempt without a record has failed, and its job needs one to back off.
    pub(crate) fn record_bare(
        &mut self,
        weight: usize,
        demand: &Demand,
        generation: Generation,
    ) -> Id {
        self.bounds.release(weight);
        let id = self.queue.insert(demand, Origin::Retry);
        self.queue[id].generation = generation;
        id
    }

    /// Keeps feedback on an acquired slot until it is dropped.
    pub(crate) fn keep_report(&mut self, id: Id, report: Report) {
        self.queue.report_mut(id).merge(report);
    }

    pub(crate) fn end_slot(&mut self, id: Id) {
        let report = core::mem::take(self.queue.report_mut(id));
        self.end(id, Outcome::Succeeded, &report);
    }
}
