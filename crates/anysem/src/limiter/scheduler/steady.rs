//! Short cuts for the usual state of a busy limiter: every slot is taken, and the jobs are alike.
//!
//! Each does what `dispatch` would, in a case where that is plain. Otherwise it changes nothing.
//! None queues a wake, empties the queue or changes a policy, so no dispatch need follow.

use core::task::Waker;
use core::time::Duration;

use super::{Generation, Id, KEYLESS, Permit, QueueBound, Scheduler};
use crate::limiter::demand::{Demand, Key};

/// Where an attempt's slots went.
pub(crate) enum Finished {
    NoJobWaits,
    /// The caller wakes it.
    OfferedTo(Id, Option<Waker>),
}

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
    pub(crate) fn is_steady_and_full(&self) -> bool {
        self.running.wrapping_add(self.offered) == self.limit && self.now < self.steady_until
    }

    /// Queues a job that can only wait, and takes `waker`. Otherwise, [`Self::submit`] it.
    #[inline(always)]
    pub(crate) fn queue_if_steady(
        &mut self,
        demand: &Demand,
        generation: Generation,
        bound: QueueBound,
        waker: &mut Option<Waker>,
    ) -> Option<Id> {
        let must_wait = self.is_steady_and_full()
            && demand.key == Key::NONE
            && self.check_open(generation).is_ok()
            && self.queued < self.max_queue(bound).min(self.bounds.max_queue_per_key)
            // So it is neither too heavy, too costly nor free.
            && demand.weight <= self.heaviest
            && self.quotas.are_usual(&demand.charges);
        if !must_wait {
            return None;
        }
        let flow = self.keys[KEYLESS].flow(demand.priority);
        if flow.len == 0 {
            return None;
        }
        self.next_number += 1;
        let id = (self.waiters).insert(demand, KEYLESS, self.next_number, self.now);
        self.waiters[id].waker = waker.take();
        flow.push_plain(&mut self.waiters, id);
        self.arrivals.push_back(&mut self.waiters, id);
        self.queued += 1;
        (self.quotas).update_wanted(&demand.charges, |wanted, tokens| wanted.queued += tokens);
        Some(id)
    }

    /// Starts a job that has an offer. Otherwise, [`Self::try_claim`] it.
    #[inline(always)]
    pub(crate) fn claim_if_steady(&mut self, id: Id) -> Option<Permit> {
        let waiter = &self.waiters[id];
        let permit = waiter.offer().filter(|_| self.is_steady_and_full())?;
        (self.starts_left.is_some() || self.quotas.allow(&waiter.demand.charges, self.now))
            .then(|| self.start_offered(id, permit, self.now))
    }

    /// A waiting job's place in the order of arrival, and its slots.
    #[inline(always)]
    pub(crate) fn number_and_weight(&self, id: Id) -> (u64, usize) {
        let waiter = &self.waiters[id];
        (waiter.number, waiter.demand.weight)
    }

    #[inline(always)]
    pub(crate) fn offer_has_record(&self, id: Id) -> bool {
        self.waiters[id].offer().is_some_and(|it| it.has_record())
    }

    /// A job started `at` that time on an offer of [`Self::try_finish`]. There have been only
    /// short cuts since the offer.
    #[inline(always)]
    pub(crate) fn note_start(&mut self, id: Id, at: Duration) {
        self.advance(at);
        let permit = (self.waiters[id].offer()).expect("only an offer is claimed");
        self.start_offered(id, permit, at);
    }

    /// Ends a running attempt without a new reading of the clock, if nobody waits or the next job
    /// can simply have its slots. Otherwise, or if it has a record, [`Self::finish`] it.
    #[inline(always)]
    pub(crate) fn try_finish(&mut self, permit: Permit) -> Option<Finished> {
        let finished = match self.has_queue() {
            true => {
                (self.successor(permit)).map(|id| Finished::OfferedTo(id, self.offer_undated(id)))
            }
            false => (!self.has_idle_watchers()).then_some(Finished::NoJobWaits),
        }?;
        self.running = self.running.wrapping_sub(permit.weight);
        Some(finished)
    }

    #[inline(always)]
    fn successor(&mut self, permit: Permit) -> Option<Id> {
        if !self.is_steady_and_full() {
            return None;
        }
        let id = self.keys[KEYLESS].first_plain()?;
        let waiter = &self.waiters[id];
        let is_plain = waiter.demand.weight == permit.weight
            && waiter.offered_at.is_none()
            && !self.timers.is_backup(id);
        (is_plain && self.count_start()).then_some(id)
    }

    /// Whether the quotas are sure to have the tokens for one more offer. If so, it is counted.
    #[inline(always)]
    fn count_start(&mut self) -> bool {
        let left = match self.starts_left {
            Some(left @ 1..) => left,
            _ => self.quotas.guaranteed_starts(self.now),
        };
        self.starts_left = left.checked_sub(1);
        self.starts_left.is_some()
    }

    /// A job that has just been queued has a timer that is set for `deadline`. If that will do, it
    /// relieves the backup, who can then be offered a start without another being woken. A later
    /// deadline will not do, or one relief after another could put the backup's poll off for ever.
    #[inline(always)]
    pub(crate) fn relieve_backup(&mut self, id: Id, deadline: Duration) -> bool {
        let will_do = deadline <= self.steady_until && self.now < deadline;
        if will_do {
            self.timers.set_backup(id);
            (self.waiters[id].check_at, self.steady_until) = (deadline, deadline);
        }
        will_do
    }
}
