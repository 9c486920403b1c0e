//! Jobs arrive, are polled, and leave the queue.

use core::task::Waker;
use core::time::Duration;

use super::waiter::{State, Waiter};
use super::{Generation, Id, Permit, Scheduler};
use crate::limiter::Error;
use crate::limiter::demand::{Demand, Key};

/// What happens to a job that cannot start at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueBound {
    /// It waits if the queue has room.
    Applies,
    /// It waits regardless, and is never evicted.
    Exempt,
    /// It is refused.
    NoWait,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Progress {
    Started(Permit),
    /// The job must poll again at `check_at`, even if it is not woken.
    Waiting {
        id: Id,
        check_at: Duration,
    },
    Refused(Error),
}

impl Scheduler {
    /// Fails if a job of that generation may start no more attempts.
    #[inline]
    pub(crate) fn check_open(&self, generation: Generation) -> Result<(), Error> {
        self.generations.check_open(generation)
    }

    /// Fails if no wait would let the job start.
    #[inline]
    pub(super) fn check_possible(&self, demand: &Demand) -> Result<(), Error> {
        let rate_per_key = self.bounds.rate_per_key;
        if demand.weight > self.max_weight() {
            Err(Error::TooHeavy)
        } else if self.quotas.is_too_costly(&demand.charges)
            || rate_per_key.is_some_and(|rate| u64::from(demand.cost()) > rate.window_limit())
        {
            Err(Error::TooCostly)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(super) fn max_weight(&self) -> usize {
        let limit = self.adaptive.as_ref().map_or(self.limit, |it| it.max());
        limit.min(self.bounds.limit_per_key)
    }

    /// Starts or refuses a job if that needs no place in the queue. Otherwise, [`Self::submit`] it.
    #[inline(always)]
    pub(crate) fn try_start(
        &mut self,
        demand: &Demand,
        generation: Generation,
    ) -> Option<Progress> {
        if let Err(refusal) =
            (self.check_open(generation)).and_then(|()| self.check_possible(demand))
        {
            return Some(Progress::Refused(refusal));
        }
        if self.has_queue() || self.is_paused() || self.shortage_of(demand).is_any() {
            return None;
        }
        let key = self.key_id(demand.key);
        if self.uses_keys && !self.key_admits(key, demand) {
            self.reindex(key);
            return None;
        }
        let permit = self.reserve(demand, key);
        self.start(permit, demand, None);
        self.reindex(key);
        Some(Progress::Started(permit))
    }

    /// Whether the key's own bounds allow a start. If so, the job counts as having arrived.
    fn key_admits(&mut self, key: Id, demand: &Demand) -> bool {
        let key = &mut self.keys[key];
        let admits = key.has_slots(demand.weight, self.bounds.limit_per_key)
            && key.due(demand.cost()) <= self.now;
        if admits {
            let account = &mut key.flow(demand.priority).account;
            self.fairness.begin_waiting(account, demand);
        }
        admits
    }

    /// Starts, queues or refuses a job. If it waits, it takes `waker`.
    #[inline(always)]
    pub(crate) fn submit(
        &mut self,
        demand: &Demand,
        generation: Generation,
        bound: QueueBound,
        waker: &mut Option<Waker>,
    ) -> Progress {
        if let Some(progress) = self.try_start(demand, generation) {
            return progress;
        }
        if self.max_queue(bound) == 0 && !self.has_queue() {
            return Progress::Refused(Error::QueueFull);
        }

        let id = self.enqueue(demand, bound);
        self.make_offers_within_bounds(id, bound);
        self.progress(id, waker)
    }

    #[inline]
    pub(super) fn max_queue(&self, bound: QueueBound) -> usize {
        match bound {
            QueueBound::Applies => self.bounds.max_queue,
            QueueBound::Exempt => usize::MAX,
            QueueBound::NoWait => 0,
        }
    }

    /// Refuses the job that has just arrived, or evicts another, if it must wait in a queue that is
    /// too long.
    fn make_offers_within_bounds(&mut self, id: Id, bound: QueueBound) {
        let victim_before = self.victim(id, bound);
        self.make_offers();
        if victim_before.is_none() || !matches!(self.waiters[id].state, State::Queued) {
            return;
        }
        // A free job may owe its offer to the newcomer's wait for tokens, and would lose it again.
        let free = victim_before.filter(|&other| self.waiters[other].is_free);
        let other = self.victim(id, bound).filter(|&other| other != id);
        self.refuse(other.or(free).unwrap_or(id), Error::QueueFull);
        self.make_offers();
    }

    /// If the newcomer `id` makes the queue too long, the queued job that should go.
    fn victim(&self, id: Id, bound: QueueBound) -> Option<Id> {
        let key = &self.keys[self.waiters[id].key];
        let key_is_over = self.queued_with(key) > self.bounds.max_queue_per_key;
        let is_over = key_is_over || self.queued > self.max_queue(bound);
        let least_important = || match self.waiters[id].is_evictable {
            true if key_is_over => key.least_important(&self.waiters),
            true => self.least_important(),
            false => None,
        };
        (is_over && bound != QueueBound::Exempt).then(|| least_important().unwrap_or(id))
    }

    #[inline(always)]
    fn add_waiter(&mut self, demand: &Demand) -> Id {
        let key = self.key_id(demand.key);
        self.next_number += 1;
        (self.waiters).insert(demand, key, self.next_number, self.now)
    }

    #[inline(always)]
    fn enqueue(&mut self, demand: &Demand, bound: QueueBound) -> Id {
        let id = self.add_waiter(demand);
        let waiter = &mut self.waiters[id];
        waiter.is_evictable = self.bounds.evicts && bound == QueueBound::Applies;
        waiter.is_free = (self.quotas).is_free(&demand.charges, self.bounds.rate_per_key.is_some());
        if waiter.is_free {
            (self.has_had_free_jobs, self.steady_until) = (true, Duration::ZERO);
        }
        if self.uses_keys {
            let key = &mut self.keys[waiter.key];
            key.queued += 1;
            key.queued_cost += u64::from(demand.cost());
        }
        self.queued += 1;
        self.heaviest = self.heaviest.max(demand.weight);
        self.quotas.count_queued(&demand.charges);
        self.arrivals.push_back(&mut self.waiters, id);
        self.join_flow(id);
        id
    }

    /// Puts a job that arrives, or was passed, in its place.
    #[inline(always)]
    fn join_flow(&mut self, id: Id) {
        let waiter = &mut self.waiters[id];
        waiter.state = State::Queued;
        let key = waiter.key;
        let flow = self.keys[key].flow(waiter.demand.priority);
        if self.uses_keys && flow.len == 0 {
            (self.fairness).begin_waiting(&mut flow.account, &waiter.demand);
        }
        flow.insert(&mut self.waiters, id);
        if self.uses_keys {
            self.reindex(key);
            self.reclaim_from_own_key(id);
        }
    }

    /// Takes a queued job out of its place. The caller ends with [`Self::reindex`].
    #[inline(always)]
    pub(super) fn leave_flow(&mut self, id: Id) {
        let waiter = &self.waiters[id];
        let flow = self.keys[waiter.key].flow(waiter.demand.priority);
        flow.remove(&mut self.waiters, id);
        self.timers.forget(id);
    }

    /// The job no longer competes, and has not started.
    pub(super) fn stop_competing(&mut self, id: Id) {
        match self.waiters[id].state {
            State::Queued => self.leave_flow(id),
            State::Offered { .. } => self.end_offer(id),
            _ => return,
        }
        let waiter = &self.waiters[id];
        let flow = self.keys[waiter.key].flow(waiter.demand.priority);
        if flow.len == 0 {
            self.fairness.end_waiting(&mut flow.account, flow.priority);
        }
    }

    /// Undoes the counting of [`Self::enqueue`]. The caller ends with [`Self::reindex`].
    #[inline(always)]
    fn uncount(&mut self, id: Id) {
        self.arrivals.remove(&mut self.waiters, id);
        let Waiter { demand, key, .. } = &self.waiters[id];
        if self.uses_keys {
            let key = &mut self.keys[*key];
            key.queued -= 1;
            key.queued_cost -= u64::from(demand.cost());
        }
        self.queued -= 1;
        (self.quotas).update_wanted(&demand.charges, |wanted, tokens| wanted.queued -= tokens);
    }

    /// Takes a job out of every list and count.
    fn detach(&mut self, id: Id) {
        let key = self.waiters[id].key;
        match self.waiters[id].state {
            State::Refused(_) => return,
            State::BackingOff => {
                self.backing_off.remove(&mut self.waiters, id);
                self.backing_off_len -= 1;
                self.keys[key].backing_off -= 1;
            }
            State::Queued | State::Offered { .. } | State::Passed => {
                self.stop_competing(id);
                self.uncount(id);
            }
        }
        self.reindex(key);
    }

    pub(super) fn refuse(&mut self, id: Id, refusal: Error) {
        self.detach(id);
        self.waiters[id].state = State::Refused(refusal);
        self.wake(id);
    }

    /// A waiting job is dropped or gives up, or a back-off ends. Returns its waker, to be dropped.
    pub(crate) fn cancel(&mut self, id: Id) -> Option<Waker> {
        self.detach(id);
        let waker = self.waiters[id].waker.take();
        self.waiters.remove(id);
        self.dispatch();
        waker
    }

    /// Starts the job if it has an offer. Otherwise, [`Self::poll`] it.
    #[inline(always)]
    pub(crate) fn try_claim(&mut self, id: Id) -> Option<Permit> {
        let permit = self.claim(id)?;
        // Without a policy that keeps time, a claim leaves as much for the others as its offer did.
        if !self.is_steady_and_full() && self.is_timed() {
            self.dispatch();
        }
        Some(permit)
    }

    #[inline(always)]
    fn claim(&mut self, id: Id) -> Option<Permit> {
        let waiter = &self.waiters[id];
        let permit = waiter.offer()?;
        // Tokens that were there to make up for a late timer can lapse.
        if !self.quotas.allow(&waiter.demand.charges, self.now)
            || (self.uses_keys && self.keys[waiter.key].due(waiter.demand.cost()) > self.now)
        {
            self.withdraw_while(|_| true);
            return None;
        }
        Some(self.start_offered(id, permit, self.now))
    }

    /// An offered job started `at` that time, which is now if its permit has a record.
    #[inline(always)]
    pub(super) fn start_offered(&mut self, id: Id, permit: Permit, at: Duration) -> Permit {
        self.unlist_offer(id);
        self.uncount(id);
        let Waiter {
            key,
            queued_at,
            ref demand,
            ..
        } = self.waiters[id];
        self.waited = self.waited.saturating_add(at.saturating_sub(queued_at));
        // Unlike `take`, this does not write `None` over `None`.
        let scheduled_at = self.timers.scheduled_at.take_if(|_| true);
        match permit.has_record() {
            true => self.start(permit, &demand.clone(), scheduled_at),
            // The same, but at that time, and without a copy of the demand.
            false => {
                let scheduled_at = scheduled_at.filter(|it| *it <= at);
                (self.quotas).commit(&demand.charges, at, scheduled_at, drop);
                self.take_slots(permit);
            }
        }
        // An offer took its waker, so none is dropped here.
        self.waiters.remove(id);
        self.reindex(key);
        permit
    }

    /// A waiting or backing-off job is polled. If it still waits, it takes `waker`. Also returns its
    /// last waker, to be dropped.
    pub(crate) fn poll(&mut self, id: Id, waker: &mut Option<Waker>) -> (Progress, Option<Waker>) {
        let waiter = &mut self.waiters[id];
        let last_waker = waiter.waker.take();
        if waiter.check_at <= self.now {
            waiter.check_at = Duration::MAX;
        }
        if waiter.offered_at.is_some() {
            waiter.offered_at = matches!(waiter.state, State::Offered { .. }).then_some(self.now);
        }
        if let State::Passed = waiter.state {
            self.join_flow(id);
        }
        self.make_offers();
        (self.progress(id, waker), last_waker)
    }

    /// Ends a job's poll, once offers have been made.
    #[inline]
    fn progress(&mut self, id: Id, waker: &mut Option<Waker>) -> Progress {
        let ended = match self.waiters[id].state {
            State::Refused(refusal) => {
                self.waiters.remove(id);
                Some(Progress::Refused(refusal))
            }
            State::Offered { .. } => {
                let started = self.claim(id).map(Progress::Started);
                self.make_offers();
                started
            }
            _ => None,
        };
        if let Some(ended) = ended {
            self.assign_timers(None);
            return ended;
        }
        self.assign_timers(Some(id));
        let waiter = &mut self.waiters[id];
        waiter.waker = waker.take();
        waiter.offered_at = None;
        let check_at = waiter.check_at;
        Progress::Waiting { id, check_at }
    }

    /// A job begins its back-off, during which `clear` and `close` must be able to reach it.
    pub(crate) fn back_off(&mut self, key: Key, generation: Generation) -> Result<Id, Error> {
        self.check_open(generation)?;
        let id = self.add_waiter(&Demand {
            key,
            ..Demand::new()
        });
        self.waiters[id].state = State::BackingOff;
        let key = self.waiters[id].key;
        self.keys[key].backing_off += 1;
        self.reindex(key);
        self.backing_off.push_back(&mut self.waiters, id);
        self.backing_off_len += 1;
        self.totals.retries += 1;
        Ok(id)
    }
}
