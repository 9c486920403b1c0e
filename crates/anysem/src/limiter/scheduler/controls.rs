//! Changes of limit, rate and pause, and the ways to stop.

use core::time::Duration;

use super::waiter::{AgeList, State};
use super::{Generation, Scheduler};
use crate::Rate;
use crate::limiter::Error;

impl Scheduler {
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = match &mut self.adaptive {
            Some(adaptive) => {
                adaptive.set_limit(limit, self.started);
                adaptive.limit()
            }
            None => limit,
        };
        if self.heaviest > self.max_weight() {
            self.heaviest = self.max_weight();
            self.refuse_impossible();
        }
        self.withdraw_above_limit();
        self.dispatch();
    }

    pub(super) fn withdraw_above_limit(&mut self) {
        self.withdraw_while(|this| this.running + this.offered > this.limit);
    }

    fn refuse_impossible(&mut self) {
        let mut next = self.arrivals.front;
        while let Some(id) = next {
            next = AgeList::after(&self.waiters, id);
            if let Err(refusal) = self.check_possible(&self.waiters[id].demand) {
                self.refuse(id, refusal);
            }
        }
    }

    pub(crate) fn rate(&self, quota: usize) -> Option<Rate> {
        self.quotas.rates(quota).next()
    }

    /// Fails if the quota has several periods, and that of `rate` is none of them.
    pub(crate) fn set_quota(&mut self, quota: usize, rate: Rate) -> bool {
        let is_first_rate = self.rate(quota).is_none();
        if !self.quotas.set(quota, rate, self.now) {
            return false;
        }
        if self.quotas.cap_highest_charge(quota, rate.window_limit()) {
            self.refuse_impossible();
        }
        self.withdraw_while(|this| is_first_rate || !this.quotas.offers_fit(this.now));
        if is_first_rate {
            self.sort_out_free_jobs();
        }
        self.dispatch();
        true
    }

    /// A job that was charged nothing may have to pay a rate that is new.
    fn sort_out_free_jobs(&mut self) {
        let mut next = self.arrivals.back;
        while let Some(id) = next {
            next = self.arrivals.before(&self.waiters, id);
            let waiter = &self.waiters[id];
            if !waiter.is_free || waiter.demand.cost() == 0 {
                continue;
            }
            let (key, priority) = (waiter.key, waiter.demand.priority);
            let is_queued = matches!(waiter.state, State::Queued);
            if is_queued {
                self.leave_flow(id);
            }
            self.waiters[id].is_free = false;
            if is_queued {
                self.keys[key].flow(priority).insert(&mut self.waiters, id);
                self.reindex(key);
            }
        }
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        self.withdraw_while(Self::is_paused);
        self.dispatch();
    }

    pub(crate) fn pause_for(&mut self, duration: Duration) {
        let until = Some(self.now.saturating_add(duration)).filter(|until| *until > self.now);
        self.paused_until = self.paused_until.max(until);
        self.withdraw_while(Self::is_paused);
        self.dispatch();
    }

    pub(crate) fn clear(&mut self) -> Generation {
        self.generations.clear();
        self.refuse_all(Error::Cleared);
        self.generations.current()
    }

    pub(crate) fn close(&mut self) {
        self.generations.close();
        self.refuse_all(Error::Closed);
    }

    pub(crate) fn drain(&mut self) -> Generation {
        self.generations.drain();
        self.generations.current()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.generations.is_closed()
    }

    fn refuse_all(&mut self, refusal: Error) {
        while let Some(id) = self.arrivals.front.or(self.backing_off.front) {
            self.refuse(id, refusal);
        }
        self.dispatch();
    }
}
