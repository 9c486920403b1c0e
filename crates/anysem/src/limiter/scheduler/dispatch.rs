//! The one decision: who is offered a start.

use core::task::Waker;
use core::time::Duration;

use super::key::Among;
use super::waiter::{State, Waiter};
use super::{GRACE, Id, Scheduler};
use crate::limiter::demand::Demand;

/// What a job lacks.
#[derive(Clone, Copy)]
pub(super) struct Shortage {
    pub(super) slots: bool,
    /// When its tokens will be there, and the meter that takes longest.
    pub(super) due: Option<(Duration, usize)>,
    /// Its tokens are there, but offered jobs may need them.
    pub(super) offered_tokens: bool,
}

impl Shortage {
    pub(super) const NONE: Self = Self {
        slots: false,
        due: None,
        offered_tokens: false,
    };

    #[inline]
    pub(super) fn is_any(&self) -> bool {
        self.slots | self.due.is_some() | self.offered_tokens
    }
}

/// Whether `job` may have the offer of `other` withdrawn.
fn outranks(job: &Waiter, other: &Waiter) -> bool {
    let (priority, other_priority) = (job.demand.priority, other.demand.priority);
    priority > other_priority
        || (priority == other_priority && job.key == other.key && job.number < other.number)
}

impl Scheduler {
    /// Ends every change but a job's own poll.
    #[inline]
    pub(super) fn dispatch(&mut self) {
        self.make_offers();
        self.assign_timers(None);
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused | self.paused_until.is_some()
    }

    /// Under an adaptive limit a job can weigh more than the limit of the moment. It runs alone.
    #[inline]
    pub(super) fn has_slots(&self, weight: usize) -> bool {
        let taken = self.running + self.offered;
        taken + weight <= self.limit || taken == 0
    }

    #[inline(always)]
    pub(super) fn shortage_of(&self, demand: &Demand) -> Shortage {
        let mut shortage = Shortage {
            slots: !self.has_slots(demand.weight),
            ..Shortage::NONE
        };
        if !self.quotas.has_plenty(&demand.charges, self.now) {
            shortage.due = self.quotas.wait_for(&demand.charges, self.now);
            shortage.offered_tokens =
                !shortage.is_any() && !self.quotas.fits_beside_offers(&demand.charges, self.now);
        }
        shortage
    }

    /// Offers a start to each job in turn, up to the first that lacks something.
    #[inline]
    pub(super) fn make_offers(&mut self) {
        self.shortage = Shortage::NONE;
        if self.has_queue() {
            self.make_offers_to_queue();
        } else {
            self.timers.due = None;
        }
    }

    fn make_offers_to_queue(&mut self) {
        let was_due = self.timers.due.take().map(|(due, _)| due);
        if self.is_paused() {
            let until = self.paused_until.filter(|_| !self.is_paused);
            self.timers.due = until.and_then(|until| Some((until, self.first_queued()?)));
            return;
        }
        self.date_offers();
        while let Some(id) = self.offers.front.filter(|&id| self.offer_has_expired(id)) {
            self.pass(id);
        }
        while let Some(id) = self.next() {
            let mut shortage = self.shortage_of(&self.waiters[id].demand);
            if shortage.is_any() && self.may_outrank_offers(id) {
                shortage = self.reclaim_offers(id, shortage);
            }
            if !shortage.is_any() {
                self.offer(id);
                if was_due.is_some_and(|due| due <= self.now) {
                    self.timers.scheduled_at = was_due;
                }
                continue;
            }
            self.shortage = shortage;
            if let Some((due, _)) = shortage.due {
                self.offer_to_free_jobs();
                self.timers.due = self
                    .has_slots(self.waiters[id].demand.weight)
                    .then_some((due, id));
            }
            break;
        }
        if self.uses_keys && self.has_slots(1) {
            self.timers.due = self
                .timers
                .due
                .into_iter()
                .chain(self.first_due_by_key())
                .min();
        }
    }

    /// While the next job waits for tokens, jobs that need none may have the slots.
    fn offer_to_free_jobs(&mut self) {
        while let Some(id) = self.next_free() {
            let lacks_slots = |this: &Self| !this.has_slots(this.waiters[id].demand.weight);
            if self.may_outrank_offers(id) {
                self.withdraw_matching(lacks_slots, |this, other| {
                    other.is_free && outranks(&this.waiters[id], other)
                });
            }
            if lacks_slots(self) {
                break;
            }
            self.offer(id);
        }
    }

    /// Some queued job, near the front.
    pub(super) fn first_queued(&mut self) -> Option<Id> {
        (self.next()).or_else(|| self.first_due_by_key().map(|(_, id)| id))
    }

    #[inline]
    fn offer_has_expired(&self, id: Id) -> bool {
        (self.waiters[id].offered_at).is_some_and(|at| self.now - at >= GRACE)
    }

    #[inline]
    fn offer(&mut self, id: Id) {
        // An offer that is withdrawn and made again gives the job no more time.
        if self.offer_has_expired(id) {
            return self.pass(id);
        }
        if let Some(waker) = self.offer_undated(id) {
            self.queue_wake(waker);
        }
        let waiter = &mut self.waiters[id];
        waiter.offered_at.get_or_insert(self.now);
        let key = waiter.key;
        self.reindex(key);
    }

    /// The job's grace begins at the next dispatch. The caller wakes it, and ends with
    /// [`Self::reindex`].
    #[inline(always)]
    pub(super) fn offer_undated(&mut self, id: Id) -> Option<Waker> {
        self.leave_flow(id);
        let permit = self.reserve_for(id);
        let waiter = &mut self.waiters[id];
        waiter.state = State::Offered {
            record: permit.record,
        };
        let (demand, waker) = (&waiter.demand, waiter.waker.take());
        (self.quotas).update_wanted(&demand.charges, |wanted, tokens| wanted.offered += tokens);
        if self.bounds.rate_per_key.is_some() {
            self.keys[waiter.key].offered_cost += u64::from(demand.cost());
        }
        // Seldom written, so that it stays in every thread's cache.
        let is_lowest = self.offers.front.is_none() || demand.priority < self.lowest_offered;
        if is_lowest && demand.priority != self.lowest_offered {
            self.lowest_offered = demand.priority;
        }
        self.offers.push_back(&mut self.waiters, id);
        waker
    }

    fn date_offers(&mut self) {
        let mut next = self.offers.back;
        while let Some(id) = next.filter(|&id| self.waiters[id].offered_at.is_none()) {
            self.waiters[id].offered_at = Some(self.now);
            next = self.offers.before(&self.waiters, id);
        }
    }

    /// The offer is claimed or ends. What was reserved for it stays reserved.
    #[inline]
    pub(super) fn unlist_offer(&mut self, id: Id) {
        self.offers.remove(&mut self.waiters, id);
        let Waiter { demand, key, .. } = &self.waiters[id];
        (self.quotas).update_wanted(&demand.charges, |wanted, tokens| wanted.offered -= tokens);
        if self.bounds.rate_per_key.is_some() {
            self.keys[*key].offered_cost -= u64::from(demand.cost());
        }
    }

    /// The offer ends unclaimed. The caller ends with [`Self::reindex`].
    pub(super) fn end_offer(&mut self, id: Id) {
        let permit = (self.waiters[id].offer()).expect("only an offered job's offer ends");
        self.unlist_offer(id);
        self.unreserve(permit);
        self.timers.scheduled_at = None;
    }

    /// Sets aside a job that is not being polled.
    #[cold]
    fn pass(&mut self, id: Id) {
        self.stop_competing(id);
        let waiter = &mut self.waiters[id];
        (waiter.state, waiter.was_passed) = (State::Passed, true);
        let key = waiter.key;
        self.reindex(key);
    }

    /// Puts an offered job back in its place.
    pub(super) fn withdraw(&mut self, id: Id) {
        self.end_offer(id);
        let waiter = &mut self.waiters[id];
        waiter.state = State::Queued;
        let (key, priority) = (waiter.key, waiter.demand.priority);
        self.keys[key].flow(priority).insert(&mut self.waiters, id);
        self.reindex(key);
    }

    /// Withdraws offers, the latest first, for as long as `is_needed`.
    pub(super) fn withdraw_while(&mut self, is_needed: impl Fn(&Self) -> bool) {
        self.withdraw_matching(is_needed, |_, _| true);
    }

    /// The same, but only those that `matches`.
    pub(super) fn withdraw_matching(
        &mut self,
        is_needed: impl Fn(&Self) -> bool,
        matches: impl Fn(&Self, &Waiter) -> bool,
    ) {
        let mut next = self.offers.back;
        while let Some(id) = next.filter(|_| is_needed(self)) {
            next = self.offers.before(&self.waiters, id);
            if matches(self, &self.waiters[id]) {
                self.withdraw(id);
            }
        }
    }

    #[inline]
    fn may_outrank_offers(&self, id: Id) -> bool {
        let job = &self.waiters[id];
        self.offers.front.is_some() && (job.was_passed || job.demand.priority > self.lowest_offered)
    }

    /// Withdraws the offers that stand between the next job and its start. Returns what it lacks.
    #[cold]
    fn reclaim_offers(&mut self, id: Id, shortage: Shortage) -> Shortage {
        let lacks = |this: &Self| this.shortage_of(&this.waiters[id].demand);
        // A free job would only be offered again.
        let stays = |other: &Waiter| other.is_free && shortage.due.is_some();
        self.withdraw_matching(
            |this| lacks(this).is_any(),
            |this, other| outranks(&this.waiters[id], other) && !stays(other),
        );
        lacks(self)
    }

    /// The same for a job that has just taken its place, and that its own key may hold back.
    pub(super) fn reclaim_from_own_key(&mut self, id: Id) {
        if self.may_outrank_offers(id) {
            let is_held_back = |this: &Self| {
                let Waiter { demand, key, .. } = &this.waiters[id];
                let key = &this.keys[*key];
                // A free job is also held back when the key's first job lacks the key's slots.
                let first = key.first(&this.waiters, Among::All).unwrap_or(id);
                let weight = demand.weight.max(this.waiters[first].demand.weight);
                key.offered > 0
                    && !(key.has_slots(weight, this.bounds.limit_per_key)
                        && key.due(demand.cost()) <= this.now
                        && key.has_tokens_beside_offers(demand.cost(), this.now))
            };
            self.withdraw_matching(is_held_back, |this, other| {
                this.waiters[id].key == other.key && outranks(&this.waiters[id], other)
            });
        }
    }
}
