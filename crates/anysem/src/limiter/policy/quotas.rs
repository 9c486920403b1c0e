//! Rates that an attempt must fit all together.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::ending::{Ending, Start};
use super::lack::Lack;
use crate::Rate;
use crate::limiter::demand::{Charges, QuotaId};
use crate::limiter::limits::NamedRate;
use crate::rate::Rules;
use crate::rate::time::{NEVER, Nanos};

/// One period of one quota.
struct Period {
    quota: QuotaId,
    rules: Rules,
    /// The tokens of the jobs that wait, and of those that have been offered a start.
    queued: u64,
    offered: u64,
    /// At least the charge of each job that waits.
    costliest: u32,
    /// The number of the first attempt that was charged to it.
    first_attempt: u64,
}

impl Period {
    fn new(quota: QuotaId, rate: Rate, first_attempt: u64) -> Self {
        Self {
            quota,
            rules: Rules::new(rate),
            queued: 0,
            offered: 0,
            costliest: 0,
            first_attempt,
        }
    }

    #[inline]
    fn due(&self, cost: u32) -> Nanos {
        self.rules.due(cost).unwrap_or(NEVER)
    }

    /// `None` if `cost` can go now beside the offers. Otherwise when it is due, offers aside.
    fn short_until(&self, cost: u32, now: Nanos) -> Option<Nanos> {
        if cost == 0 || self.rules.has(self.offered + u64::from(cost), now) {
            return None;
        }
        // A paced rate never has a cost that is above its burst, but lets it go when it is due.
        Some(self.due(cost)).filter(|due| *due > now || self.offered > 0)
    }

    /// When `cost` can follow `ahead` tokens, if they go from `now` on.
    fn due_behind(&self, ahead: u64, cost: u32, now: Nanos) -> Nanos {
        now.saturating_add(self.rules.wait_behind(ahead, cost, now))
    }
}

pub(crate) struct Quotas(Box<[Period]>);

impl Quotas {
    pub(super) fn new(rates: &[NamedRate]) -> Self {
        let period = |named: &NamedRate| Period::new(named.id, named.rate, 0);
        Self(rates.iter().map(period).collect())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// After this, a start allocates nothing.
    pub(crate) fn reserve(&mut self) {
        self.0.iter_mut().for_each(|period| period.rules.reserve());
    }

    pub(crate) fn rates(&self) -> impl Iterator<Item = (QuotaId, Rate)> {
        self.0.iter().map(|it| (it.quota, it.rules.rate()))
    }

    /// The tokens that could be spent now, in the order of [`Self::rates`].
    pub(crate) fn available(&self, now: Nanos) -> impl Iterator<Item = u64> {
        self.0.iter().map(move |it| it.rules.available(now))
    }

    /// Replaces the quota's only rate, or the one with the same period. Returns whether there was
    /// either.
    pub(crate) fn replace(&mut self, quota: QuotaId, rate: Rate, now: Nanos) -> bool {
        let is_only = self.rates().filter(|it| it.0 == quota).count() == 1;
        let mut periods = self.0.iter_mut().filter(|it| it.quota == quota);
        let replaced = periods.find(|it| is_only || it.rules.rate().period() == rate.period());
        replaced.map(|it| it.rules.set_rate(rate, now)).is_some()
    }

    /// The caller counts the jobs that wait again afterwards, since they may be charged to it.
    pub(crate) fn add(&mut self, quota: QuotaId, rate: Rate, first_attempt: u64) {
        let mut periods = Vec::from(core::mem::take(&mut self.0));
        periods.push(Period::new(quota, rate, first_attempt));
        self.0 = periods.into();
    }

    /// The periods that `charges` take tokens from, each with that charge.
    #[inline]
    fn charged(&self, charges: &Charges) -> impl Iterator<Item = (&Period, u32)> {
        let charged = self.0.iter().map(|it| (it, charges.get(it.quota)));
        charged.filter(|it| it.1 > 0)
    }

    #[inline]
    fn change(&mut self, charges: &Charges, change: impl Fn(&mut Period, u32)) {
        for period in &mut self.0 {
            match charges.get(period.quota) {
                0 => {}
                cost => change(period, cost),
            }
        }
    }

    #[inline]
    pub(super) fn is_too_costly(&self, charges: &Charges) -> bool {
        let mut periods = self.charged(charges);
        !self.is_empty()
            && periods.any(|(it, cost)| u64::from(cost) > it.rules.rate().window_limit())
    }

    /// Whether `charges` can be spent now, offers aside.
    #[inline]
    pub(super) fn allow(&self, charges: &Charges, now: Nanos) -> bool {
        self.is_empty() || self.charged(charges).all(|(it, cost)| it.due(cost) <= now)
    }

    /// What keeps `charges` from being spent now, beside the tokens of the offers.
    #[inline]
    pub(super) fn lack(&self, charges: &Charges, has_slots: bool, now: Nanos) -> Option<Lack> {
        let mut longest = None;
        for (index, period) in self.0.iter().enumerate() {
            if let Some(due) = period.short_until(charges.get(period.quota), now) {
                longest = longest.max(Some((due, index)));
            }
        }
        longest.map(|(due, period)| Lack::Tokens {
            quota: self.0[period].quota,
            period,
            due,
            has_slots,
        })
    }

    /// Whether spending `passing` now would keep `waiting` from going at `due`.
    pub(super) fn delays(
        &self,
        passing: &Charges,
        waiting: &Charges,
        due: Nanos,
        now: Nanos,
    ) -> bool {
        self.charged(waiting).any(|(it, cost)| {
            let ahead = u64::from(passing.get(it.quota));
            ahead > 0 && it.due_behind(it.offered + ahead, cost, now) > due.max(now)
        })
    }

    /// When `charges` could be spent after those of every job that waits, if they go from `now` on.
    #[cfg(feature = "http")]
    pub(super) fn due_behind_queue(&self, charges: &Charges, now: Nanos) -> Nanos {
        let periods = self.charged(charges);
        periods.fold(now, |due, (it, cost)| {
            due.max(it.due_behind(it.queued, cost, now))
        })
    }

    /// Returns whether a job that waits may be too costly. The caller refuses those.
    pub(super) fn cap_costliest(&mut self) -> bool {
        self.0.iter_mut().fold(false, |is_over, period| {
            let most = period.rules.rate().window_limit().try_into();
            let before = period.costliest;
            period.costliest = before.min(most.unwrap_or(u32::MAX));
            is_over || period.costliest < before
        })
    }

    pub(super) fn clear_counts(&mut self) {
        for period in &mut self.0 {
            (period.queued, period.offered) = (0, 0);
        }
    }

    /// `sign` is 1 for a job that comes, and -1 for one that goes.
    #[inline]
    pub(super) fn count_queued(&mut self, charges: &Charges, sign: i64) {
        self.change(charges, |it, cost| {
            it.queued = it.queued.wrapping_add_signed(sign * i64::from(cost));
            it.costliest = it.costliest.max(cost);
        });
    }

    #[inline]
    pub(super) fn count_offered(&mut self, charges: &Charges, sign: i64) {
        self.change(charges, |it, cost| {
            it.offered = it.offered.wrapping_add_signed(sign * i64::from(cost));
        });
    }

    /// See [`Rules::excuse`].
    #[inline]
    pub(super) fn excuse(&mut self, charges: &Charges, since: Nanos, now: Nanos, most: Nanos) {
        self.change(charges, |it, _| it.rules.excuse(since, now, most));
    }

    #[inline]
    pub(super) fn spend(&mut self, charges: &Charges, now: Nanos) {
        self.change(charges, |it, cost| it.rules.spend(cost, now));
    }

    /// Corrects each quota by what the attempt really used.
    #[inline]
    pub(super) fn learn(&mut self, charges: &Charges, start: &Start, ending: &Ending<'_>) {
        for period in &mut self.0 {
            let used = ending.report.used.find(period.quota);
            if let Some(used) = used.filter(|_| start.number >= period.first_attempt) {
                let charged = charges.get(period.quota);
                period.rules.correct(start.at, charged, used, ending.now);
            }
        }
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        let periods = self.0.iter().map(|it| it.rules.forgotten_at());
        periods.max().unwrap_or(0)
    }
}
