//! What an attempt takes when it starts, and gives back when it ends.

use core::time::Duration;

use super::fairness::{Measure, Usage};
use super::quotas::Receipts;
use super::{Id, Outcome, Scheduler};
use crate::limiter::Error;
use crate::limiter::adaptive::Sample;
use crate::limiter::demand::{Charges, Demand, RATE};
use crate::limiter::feedback::{Load, Report};
use crate::rate::Receipt;

/// The slots of an offered or running attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub(super) weight: usize,
    /// Only if a policy or feedback will need to know more.
    pub(super) record: Option<Id>,
}

impl Permit {
    #[inline]
    pub(crate) fn without_record(weight: usize) -> Self {
        Self {
            weight,
            record: None,
        }
    }

    #[inline]
    pub(crate) fn has_record(&self) -> bool {
        self.record.is_some()
    }
}

pub(super) struct Attempt {
    charges: Charges,
    receipts: Receipts,
    started_at: Duration,
    /// How many attempts started before it.
    number: u64,
    /// Slots that were in use or offered. Offers count, as jobs woken together start one by one.
    load_at_start: usize,
    report: Report,
    keyed: Option<Keyed>,
}

/// An attempt's part in the state of its key.
#[derive(Clone, Copy)]
struct Keyed {
    key: Id,
    priority: i8,
    usage: Usage,
    /// Only a timer made it later than its key's rate allowed.
    waited: bool,
    receipt: Receipt,
}

impl Scheduler {
    /// Sets slots aside for a start. The caller ends with [`Self::reindex`].
    #[inline]
    pub(super) fn reserve(&mut self, demand: &Demand, key: Id) -> Permit {
        self.offered += demand.weight;
        Permit {
            weight: demand.weight,
            record: self.needs_record(demand).then(|| self.record(demand, key)),
        }
    }

    /// The same for a waiting job.
    #[inline]
    pub(super) fn reserve_for(&mut self, id: Id) -> Permit {
        let waiter = &self.waiters[id];
        let weight = waiter.demand.weight;
        if self.needs_record(&waiter.demand) {
            return self.reserve(&waiter.demand.clone(), waiter.key);
        }
        self.offered += weight;
        Permit::without_record(weight)
    }

    #[inline]
    fn needs_record(&self, demand: &Demand) -> bool {
        self.observes_attempts | (demand.has_feedback & !self.quotas.meters.is_empty())
    }

    fn record(&mut self, demand: &Demand, key: Id) -> Id {
        let keyed = self.uses_keys.then(|| {
            let measure = self.measure();
            let state = &mut self.keys[key];
            state.offered += demand.weight;
            let account = &mut state.flow(demand.priority).account;
            Keyed {
                key,
                priority: demand.priority,
                usage: self.fairness.charge(account, demand, measure),
                waited: state.came_due_at.take() == Some(self.now),
                receipt: Receipt::default(),
            }
        });
        self.attempts.insert(Attempt {
            charges: demand.charges.clone(),
            receipts: Receipts::new(),
            started_at: self.now,
            number: 0,
            load_at_start: 0,
            report: Report::default(),
            keyed,
        })
    }

    fn measure(&self) -> Measure {
        let Some(meter) = self.bottleneck.meter() else {
            return Measure::Slots { limit: self.limit };
        };
        let (quota, meter) = &self.quotas.meters[meter];
        Measure::Tokens {
            quota: *quota,
            nanos_each: meter.rate().period().as_nanos() as f64 / f64::from(meter.rate().tokens()),
        }
    }

    /// Undoes [`Self::reserve`].
    pub(super) fn unreserve(&mut self, permit: Permit) {
        self.offered -= permit.weight;
        if let Some(keyed) = permit.record.and_then(|id| self.attempts.remove(id).keyed) {
            let key = &mut self.keys[keyed.key];
            key.offered -= permit.weight;
            (self.fairness).refund(&mut key.flow(keyed.priority).account, &keyed.usage);
        }
    }

    /// Takes the reserved slots and every token, in one step.
    #[inline]
    pub(super) fn start(
        &mut self,
        permit: Permit,
        demand: &Demand,
        scheduled_at: Option<Duration>,
    ) {
        self.take_slots(permit);
        match permit.record {
            Some(id) => self.start_recorded(id, demand, scheduled_at),
            None if self.quotas.meters.is_empty() => {}
            None => (self.quotas).commit(&demand.charges, self.now, scheduled_at, drop),
        }
    }

    #[inline(always)]
    pub(super) fn take_slots(&mut self, permit: Permit) {
        self.offered -= permit.weight;
        self.running = self.running.wrapping_add(permit.weight);
        self.started += 1;
    }

    fn start_recorded(&mut self, id: Id, demand: &Demand, scheduled_at: Option<Duration>) {
        let attempt = &mut self.attempts[id];
        (attempt.started_at, attempt.load_at_start) = (self.now, self.running + self.offered);
        attempt.number = self.started - 1;
        (self.quotas).commit(&demand.charges, self.now, scheduled_at, |receipt| {
            attempt.receipts.push(receipt)
        });
        if let Some(keyed) = &mut attempt.keyed {
            let key = &mut self.keys[keyed.key];
            key.offered -= demand.weight;
            key.running += demand.weight;
            if let Some(meter) = &mut key.meter {
                keyed.receipt = meter.commit(self.now, demand.cost(), keyed.waited);
            }
        }
    }

    /// Keeps feedback on a running attempt until it finishes.
    pub(crate) fn report(&mut self, permit: Permit, report: Report) {
        if let Some(id) = permit.record {
            self.attempts[id].report.merge(report);
        }
    }

    /// A running attempt ends. The job has not left yet.
    #[inline]
    pub(crate) fn finish(&mut self, permit: Permit, outcome: Outcome, is_first: bool) {
        if let Some(id) = permit.record {
            let attempt = self.attempts.remove(id);
            self.settle(&attempt, permit.weight);
            self.adapt(&attempt, permit.weight, outcome);
            if let Some(budget) = self.retry_budget.as_mut().filter(|_| is_first) {
                budget.deposit(self.now);
            }
        }
        self.running -= permit.weight;
        if self.running + self.offered > self.limit {
            self.withdraw_above_limit();
        }
        self.dispatch();
    }

    /// Corrects the quotas and the key's account by what the attempt really used.
    fn settle(&mut self, attempt: &Attempt, weight: usize) {
        let used = attempt.report.used(&attempt.charges);
        if let Some(used) = &used {
            (self.quotas).correct(&attempt.receipts, &attempt.charges, used, self.now);
            self.withdraw_while(|this| !this.quotas.offers_fit(this.now));
        }
        let Some(keyed) = attempt.keyed else {
            return;
        };
        let used = used.as_ref().unwrap_or(&attempt.charges);
        let (charged, cost) = (attempt.charges.get(RATE), used.get(RATE));
        if let Some(meter) = self.keys[keyed.key]
            .meter
            .as_mut()
            .filter(|_| cost != charged)
        {
            meter.correct(keyed.receipt, charged, cost, self.now);
            self.withdraw_matching(
                |this| cost > charged && this.keys[keyed.key].offered_cost > 0,
                |_, other| other.key == keyed.key,
            );
        }
        let tokens = match keyed.usage.measure {
            Measure::Tokens { quota, .. } => used.get(quota),
            Measure::Slots { .. } => 0,
        };
        let key = &mut self.keys[keyed.key];
        key.running -= weight;
        (self.fairness).settle(&mut key.flow(keyed.priority).account, &keyed.usage, tokens);
        (self.fairness).note_hold(self.now - attempt.started_at, self.running);
        self.reindex(keyed.key);
    }

    fn adapt(&mut self, attempt: &Attempt, weight: usize, outcome: Outcome) {
        let Some(adaptive) = &mut self.adaptive else {
            return;
        };
        let overloaded = match (attempt.report.load, outcome) {
            (Some(Load::Overloaded), _) | (None, Outcome::Error(Error::TimedOut)) => true,
            (None, Outcome::Succeeded) => false,
            // An error often comes back at once, so its latency says nothing about load.
            (Some(Load::Ignored) | None, _) => return,
        };
        adaptive.record(Sample {
            number: attempt.number,
            next_number: self.started,
            latency: self.now - attempt.started_at,
            weight,
            load: attempt.load_at_start.max(self.running + self.offered),
            jobs_wait_for_slots: self.shortage.slots && self.shortage.due.is_none(),
            overloaded,
        });
        self.limit = adaptive.limit();
    }

    /// Whether the retry budget, if there is one, allows another retry. If so, it is counted.
    pub(crate) fn try_spend_retry(&mut self) -> bool {
        let is_allowed = (self.retry_budget.as_mut()).is_none_or(|it| it.try_withdraw(self.now));
        self.totals.retries_denied += u64::from(!is_allowed);
        is_allowed
    }
}
