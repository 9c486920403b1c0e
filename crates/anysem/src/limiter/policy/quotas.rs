//! Rates that an attempt must fit all together.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;

use smallvec::SmallVec;

use super::ending::{Ending, Start};
use super::fleet_view::Hold;
use super::lack::Lack;
use super::period::{Allowance, Period};
use super::server_count::ServerCount;
use crate::Rate;
use crate::limiter::demand::{Charges, QuotaId};
use crate::limiter::limits::NamedRate;
use crate::rate::time::{Nanos, SECOND};

/// For an attempt with feedback: each quota that there was when it started, and all that had been
/// spent of it by then.
pub(crate) type Marks = SmallVec<[(QuotaId, u32); 3]>;

pub(crate) struct Quotas(Box<[Period]>);

impl Quotas {
    pub(super) fn new(rates: &[NamedRate]) -> Self {
        let period = |named: &NamedRate| Period::new(named.id, named.rate);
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

    #[inline]
    fn in_force(&self) -> impl Iterator<Item = &Period> {
        self.0.iter().filter(|it| !it.is_retired)
    }

    pub(crate) fn rates(&self) -> impl Iterator<Item = (QuotaId, Rate)> {
        self.in_force().map(|it| (it.quota, it.rules.rate()))
    }

    /// The tokens that could be spent now.
    pub(super) fn left(&self, now: Nanos) -> impl Iterator<Item = Allowance> {
        self.in_force().map(move |it| it.allowance(0, 1, now))
    }

    /// What is left for jobs with those `charges`, after the jobs that wait.
    #[cfg(feature = "http")]
    pub(super) fn left_for(
        &self,
        charges: &Charges,
        now: Nanos,
    ) -> impl Iterator<Item = Allowance> {
        self.charged(charges)
            .map(move |(it, cost)| it.allowance(it.queued, cost, now))
    }

    /// Puts `rates` in force, each with the best history that there is of its quota. Returns whether
    /// any quota is new, in which case the caller counts the jobs that wait again.
    pub(crate) fn replace_all<'a>(
        &mut self,
        rates: impl Iterator<Item = &'a NamedRate>,
        now: Nanos,
    ) -> bool {
        let (mut periods, mut has_new) = (Vec::with_capacity(rates.size_hint().0), false);
        let length = |period: &Period| period.rules.rate().period();
        for &NamedRate { id, rate, .. } in rates {
            // The shortest that covers it, or else the longest.
            let fit = |it: &&Period| {
                (
                    length(it) < rate.period(),
                    length(it).abs_diff(rate.period()),
                )
            };
            let nearest = self.0.iter().filter(|it| it.quota == id).min_by_key(fit);
            has_new |= nearest.is_none();
            let mut period = nearest.cloned().unwrap_or_else(|| Period::new(id, rate));
            period.rules.set_rate(rate, now);
            period.is_retired = false;
            periods.push(period);
        }
        // Of each quota only the longest is retired, since it holds the history of the others.
        self.0.sort_unstable_by_key(|it| Reverse(length(it)));
        for mut old in core::mem::take(&mut self.0) {
            if periods
                .iter()
                .all(|it| it.quota != old.quota || length(it) < length(&old))
            {
                old.is_retired = true;
                periods.push(old);
            }
        }
        self.0 = periods.into();
        has_new
    }

    /// Replaces the quota's only rate, or the one with the same period. Returns whether there was
    /// either.
    pub(crate) fn replace(&mut self, quota: QuotaId, rate: Rate, now: Nanos) -> bool {
        let is_only = self.rates().filter(|it| it.0 == quota).count() == 1;
        let mut periods = self
            .0
            .iter_mut()
            .filter(|it| it.quota == quota && !it.is_retired);
        let replaced = periods.find(|it| is_only || it.rules.rate().period() == rate.period());
        replaced.map(|it| it.rules.set_rate(rate, now)).is_some()
    }

    /// The caller counts the jobs that wait again afterwards, since they may be charged to it.
    pub(crate) fn add(&mut self, quota: QuotaId, rate: Rate) {
        let mut periods = Vec::from(core::mem::take(&mut self.0));
        periods.push(Period::new(quota, rate));
        self.0 = periods.into();
    }

    /// The periods that `charges` take tokens from, each with that charge.
    #[inline]
    fn charged(&self, charges: &Charges) -> impl Iterator<Item = (&Period, u32)> {
        let charged = self.in_force().map(|it| (it, charges.get(it.quota)));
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
            let cost =
                Some(charges.get(period.quota)).filter(|cost| *cost > 0 && !period.is_retired);
            if let Some(due) = cost.and_then(|cost| period.short_until(cost, now)) {
                longest = longest.max(Some((due, index)));
            }
        }
        longest.map(|(due, period)| Lack::Tokens {
            quota: self.0[period].quota,
            period: Some(period),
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

    /// What holds `charges` back if only `share` of each quota may be spent.
    pub(super) fn hold_beyond(&self, share: f64, charges: &Charges, now: Nanos) -> Option<Hold> {
        let holds = self.charged(charges).map(|(it, cost)| {
            let limit = it.rules.rate().window_limit();
            let withheld = limit.saturating_sub(((limit as f64 * share) as u64).max(cost.into()));
            let due_with = |others: u64| {
                it.due(
                    (withheld + others + u64::from(cost))
                        .try_into()
                        .unwrap_or(u32::MAX),
                )
            };
            // The offers will soon have been claimed.
            let due = due_with(it.offered).min(due_with(0).max(now + SECOND / 1000));
            Hold {
                tokens: Some((it.quota, cost)),
                due,
                not_before: 0,
                until: due,
            }
        });
        holds.filter(|it| it.due > now).max_by_key(|it| it.due)
    }

    /// A moment before which `charges` cannot be spent, whatever is refunded.
    pub(super) fn not_before(&self, charges: &Charges) -> Nanos {
        let settled = self.charged(charges).filter(|(it, _)| it.refundable == 0);
        settled.map(|(it, cost)| it.due(cost)).max().unwrap_or(0)
    }

    /// Returns whether a job that waits may be too costly. The caller refuses those.
    pub(super) fn cap_costliest(&mut self) -> bool {
        let in_force = self.0.iter_mut().filter(|it| !it.is_retired);
        in_force.fold(false, |is_over, period| {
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

    /// See `Rules::excuse`.
    #[inline]
    pub(super) fn excuse(&mut self, charges: &Charges, since: Nanos, now: Nanos, most: Nanos) {
        self.change(charges, |it, _| it.rules.excuse(since, now, most));
    }

    #[inline]
    pub(super) fn spend(&mut self, charges: &Charges, now: Nanos) {
        self.change(charges, |it, cost| it.spend(cost, now));
    }

    /// An attempt with feedback has just spent `charges`.
    pub(crate) fn await_feedback(&mut self, charges: &Charges) -> Marks {
        self.change(charges, |it, _| it.refundable += 1);
        self.0.iter().map(|it| (it.quota, it.spent)).collect()
    }

    /// Corrects each quota by what the attempt really used, and by the server's counts for the
    /// quotas that it `obeys`.
    pub(crate) fn learn(
        &mut self,
        (charges, start, marks): (&Charges, &Start, &Marks),
        ending: &Ending<'_>,
        obeys: impl Fn(QuotaId) -> bool,
    ) {
        let Ending { report, now, .. } = *ending;
        for period in &mut self.0 {
            let Some(&(quota, spent_then)) = marks.iter().find(|it| it.0 == period.quota) else {
                continue;
            };
            let charged = charges.get(quota);
            period.refundable = period.refundable.saturating_sub((charged > 0).into());
            if let Some(used) = report.used.find(quota) {
                period.correct((start.number, start.at), charged, used, now);
            }
            if let Some(told) = report
                .remaining
                .iter()
                .rfind(|it| it.quota == quota && obeys(quota))
            {
                let left =
                    i64::from(told.tokens) - i64::from(period.spent.wrapping_sub(spent_then));
                let resets_at = now.saturating_add(told.resets_in);
                period.obey(ServerCount::new(left, resets_at, start.number), now);
            }
        }
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        let periods = self.0.iter().map(|it| it.forgotten_at());
        periods.max().unwrap_or(0)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::limiter::limits::Limits;
    use core::time::Duration;

    /// Puts quotas of ten tokens in so many seconds in force.
    fn change_plan(quotas: &mut Quotas, plan: &[(&str, u64)], now: Nanos) -> bool {
        let mut limits = Limits::default();
        for &(name, seconds) in plan {
            limits.add_quota(name, Rate::per(10, Duration::from_secs(seconds)).unpaced());
        }
        quotas.replace_all(limits.quotas.iter(), now)
    }

    #[test]
    fn changes_of_plan_keep_the_history_that_counts_and_pile_nothing_up() {
        let (mut quotas, now) = (Quotas::new(&[]), 30 * SECOND);
        assert!(change_plan(&mut quotas, &[("mail", 1), ("mail", 3600)], 0));
        (0..4).for_each(|step| quotas.spend(&Charges::default(), step * 10 * SECOND));
        for (plan, is_new, left) in [
            (("mail", 60), false, 6),
            (("search", 86_400), true, 10),
            (("mail", 3600), false, 6),
            (("mail", 3600), false, 6),
        ] {
            assert_eq!(change_plan(&mut quotas, &[plan], now), is_new);
            assert_eq!(quotas.left(now).next().unwrap().tokens, left, "{plan:?}");
        }
        assert_eq!(quotas.0.len(), 2);
    }

    #[test]
    fn offers_that_fill_a_share_hold_the_next_job_back_only_briefly() {
        let (mut quotas, charges) = (Quotas::new(&[]), Charges::default());
        change_plan(&mut quotas, &[("mail", 60)], 0);
        (0..5).for_each(|_| quotas.count_offered(&charges, 1));
        let hold = quotas.hold_beyond(0.5, &charges, SECOND).unwrap();
        assert!(hold.until < SECOND + SECOND / 10);
    }
}
