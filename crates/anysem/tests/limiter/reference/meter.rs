//! A rate, kept as a log of every start.

use std::time::Duration;

use anysem::Rate;

/// After a change of rate the pace is known only within bounds. A start must be possible by the
/// earliest, and is overdue only by the latest.
#[derive(Clone, Copy)]
pub(super) enum Bound {
    Earliest,
    Latest,
}

#[derive(Clone, Debug)]
pub(super) struct Meter {
    pub(super) rate: Rate,
    /// The job, the time and the tokens.
    log: Vec<(usize, Duration, u32)>,
    /// When the bucket is full again, by [`Bound`].
    full_at: [Duration; 2],
    /// It may make up for late polls, so that only the window surely holds a start back.
    may_catch_up: bool,
}

impl Meter {
    pub(super) fn new(rate: Rate, may_catch_up: bool) -> Self {
        Self {
            rate,
            log: Vec::new(),
            full_at: [Duration::ZERO; 2],
            may_catch_up,
        }
    }

    fn time_to_gain(&self, tokens: u32) -> Duration {
        self.rate.period() * tokens / self.rate.tokens()
    }

    pub(super) fn is_too_costly(&self, cost: u32) -> bool {
        u64::from(cost) > self.rate.window_limit()
    }

    pub(super) fn allows(&self, cost: u32, now: Duration, bound: Bound) -> bool {
        let recent = self
            .log
            .iter()
            .filter(|(_, at, _)| now < *at + self.rate.period());
        let held: u32 = recent.map(|(_, _, tokens)| tokens).sum();
        let spare = self.time_to_gain(self.rate.burst_size().saturating_sub(cost));
        let is_paced = self.full_at[bound as usize] <= now + spare
            || (self.may_catch_up && matches!(bound, Bound::Earliest));
        cost == 0 || (!self.is_too_costly(held + cost) && is_paced)
    }

    pub(super) fn available(&self, now: Duration, bound: Bound) -> u64 {
        let fits = |&cost: &u32| self.allows(cost, now, bound);
        let most = match bound {
            Bound::Earliest if self.may_catch_up => u32::MAX,
            _ => self.rate.burst_size(),
        };
        (1..=most).take_while(fits).count() as u64
    }

    pub(super) fn spend(&mut self, job: usize, cost: u32, now: Duration) {
        if cost > 0 {
            self.log.push((job, now, cost));
            self.full_at = self.full_at.map(|at| at.max(now) + self.time_to_gain(cost));
        }
    }

    /// The latest start of `job` really cost `used`.
    pub(super) fn correct(&mut self, job: usize, charged: u32, used: u32, now: Duration) {
        if used >= charged {
            return self.spend(usize::MAX, used - charged, now);
        }
        let start = self.log.iter_mut().rfind(|(of, ..)| *of == job).unwrap();
        start.2 = used;
        if now < start.1 + self.rate.period() {
            let refund = self.time_to_gain(charged - used);
            self.full_at = self.full_at.map(|at| at.saturating_sub(refund));
        }
    }

    pub(super) fn set_rate(&mut self, rate: Rate, now: Duration) {
        self.rate = rate;
        let debt_paid_by = self.full_at[1].max(now + rate.period());
        self.full_at = [
            Duration::ZERO,
            debt_paid_by + self.time_to_gain(rate.burst_size()),
        ];
    }
}
