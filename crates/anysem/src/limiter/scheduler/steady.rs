//! Short cuts for the usual state of a busy limiter: every slot is taken, and the jobs are alike.
//!
//! Each does what `dispatch` would, in a case where that is plain. Otherwise it changes nothing.

use super::{Id, Permit, Scheduler};

impl Scheduler {
    /// A limiter is *steady* while the order is only that of priority and arrival, time alone will
    /// start no job, and a waiting job has a timer that will notice an unclaimed offer.
    pub(super) fn note_if_steady(&mut self, poller: Option<Id>) {
        let is_plain = !(self.observes_attempts | self.has_had_free_jobs);
        if is_plain && self.timers.due.is_none() && !self.is_paused() {
            self.steady_until = self.backup_polls_at(poller).unwrap_or_default();
        }
    }

    #[inline]
    pub(super) fn is_steady_and_full(&self) -> bool {
        self.running + self.offered == self.limit && self.now < self.steady_until
    }

    /// Whether a job that has just been queued, behind `others_in_flow`, can only wait.
    #[inline]
    pub(super) fn must_wait(&self, others_in_flow: usize, max_queue: usize) -> bool {
        others_in_flow > 0
            && self.is_steady_and_full()
            && self.queued <= max_queue.min(self.bounds.max_queue_per_key)
    }

    /// Ends a running attempt without a new reading of the clock, if no job waits or the next can
    /// simply have its slots. Otherwise, [`Self::finish`] it.
    #[inline]
    pub(crate) fn try_finish(&mut self, permit: Permit) -> bool {
        if permit.has_record() {
            return false;
        }
        if !self.has_queue() {
            self.running -= permit.weight;
            return true;
        }
        let Some(successor) = self.successor(permit) else {
            return false;
        };
        self.running -= permit.weight;
        self.offer_undated(successor);
        true
    }

    /// Tokens that were there at the last reading are there now, or else the claim finds out.
    #[inline]
    fn successor(&mut self, permit: Permit) -> Option<Id> {
        if !self.is_steady_and_full() {
            return None;
        }
        let id = self.next()?;
        let waiter = &self.waiters[id];
        let is_plain = waiter.demand.weight == permit.weight
            && waiter.offered_at.is_none()
            && !self.timers.is_backup(id)
            && self.quotas.has_plenty(&waiter.demand.charges, self.now);
        is_plain.then_some(id)
    }
}
