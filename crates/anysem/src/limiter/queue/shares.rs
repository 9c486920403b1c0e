//! Dividing the bottleneck among keys, by start-time fair queueing.
//!
//! Each flow (one key at one priority) has an [`Account`] of the service that it has had, divided
//! by its share. The flow with the least goes next. Service is the time, in nanoseconds, for which
//! the flow would have needed the whole bottleneck: slot time over the limit, or tokens over the
//! rate. Only time in which another job wanted to start counts.
//!
//! Each priority has a virtual time, which follows the service of the flows that start. A new flow
//! joins there, so resting earns nothing.

use alloc::vec::Vec;

use crate::limiter::demand::{Charges, Demand, QuotaId};
use crate::rate::time::{Nanos, SECOND};

/// A newcomer's first job is ranked this many of the largest recent jobs early. That puts it ahead
/// of every busy flow, unless newcomers together have already had more than their shares.
const HEAD_START_IN_JOBS: f64 = 4.0;

/// The most service that a flow is still owed after a break, such as that between two calls.
const MAX_CREDIT: f64 = SECOND as f64;

/// A contended attempt counts as holding its slots this much longer, so that none is free.
const LEAST_HOLD: f64 = 1_000.0;

/// What an attempt is measured in.
#[derive(Clone, Copy)]
pub(crate) enum Measure {
    Slots { limit: usize },
    Tokens { quota: QuotaId, nanos_each: f64 },
}

pub(super) struct Account {
    service: f64,
    /// What its attempts that are measured in slots add in each nanosecond, since `accrued_at`.
    per_nano: f64,
    accrued_at: Nanos,
    /// Offered or running.
    attempts: usize,
    competes: bool,
    /// Its next job goes before all others of its priority, whatever their shares.
    pub(super) goes_first: bool,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unknown,
    /// From when it first competes until an attempt of it ends.
    Newcomer {
        share: u32,
        rank: f64,
    },
    Known,
}

/// One attempt's part in an account.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// Set if it is measured in tokens.
    quota: Option<QuotaId>,
    /// The service for each token or nanosecond, divided by the share.
    unit: f64,
    began_at: Nanos,
    /// Its flow's rank just before.
    pub(super) rank: f64,
    /// Where it takes the virtual time.
    tag: f64,
}

#[derive(Default)]
struct Level {
    virtual_time: f64,
    /// The service of newcomers as a group. Were they all ranked at the virtual time, a stream of
    /// them would starve a key that stays.
    newcomers: f64,
    newcomer_shares: u64,
}

#[derive(Default)]
pub(super) struct Shares {
    levels: Vec<(i8, Level)>,
    contended_time: Nanos,
    /// How long an attempt runs, as a moving mean in which each counts by its length.
    typical_hold: Option<f64>,
    /// The service of the largest recent attempt. It fades as others are served.
    largest: f64,
}

impl Shares {
    #[inline]
    fn level(&mut self, priority: i8) -> &mut Level {
        let found = self.levels.iter().position(|it| it.0 == priority);
        let index = found.unwrap_or_else(|| {
            self.levels.push((priority, Level::default()));
            self.levels.len() - 1
        });
        &mut self.levels[index].1
    }

    fn head_start(&self) -> f64 {
        self.largest * HEAD_START_IN_JOBS
    }

    /// Until an attempt has ended, any guess will do.
    #[inline]
    pub(super) fn typical_hold(&self) -> f64 {
        self.typical_hold.unwrap_or(SECOND as f64)
    }

    pub(super) fn add_contended_time(&mut self, time: Nanos) {
        self.contended_time += time;
    }

    #[inline]
    pub(super) fn open(&mut self, priority: i8) -> Account {
        Account {
            service: self.level(priority).virtual_time,
            per_nano: 0.0,
            accrued_at: self.contended_time,
            attempts: 0,
            competes: false,
            goes_first: false,
            standing: Standing::Unknown,
        }
    }

    /// A signed number converts in one instruction.
    #[inline]
    fn contended_since(&self, time: Nanos) -> f64 {
        (self.contended_time - time) as i64 as f64
    }

    #[inline]
    fn accrue(&self, account: &mut Account) {
        account.service += account.per_nano * self.contended_since(account.accrued_at);
        account.accrued_at = self.contended_time;
    }

    /// Whether its running attempts have added to its service since it was last ranked.
    #[inline]
    pub(super) fn is_stale(&self, account: &Account) -> bool {
        account.accrued_at < self.contended_time && account.per_nano > 0.0
    }

    /// What its running attempts will cost. Were that left out, a key with long jobs would take
    /// every slot before the first of them had cost it much.
    #[inline]
    fn expected(&self, account: &Account) -> f64 {
        account.per_nano * self.typical_hold()
    }

    /// The least goes next.
    #[inline]
    pub(super) fn rank(&self, account: &mut Account) -> f64 {
        self.accrue(account);
        match account.standing {
            _ if account.goes_first => f64::MIN,
            Standing::Newcomer { rank, .. } if account.attempts == 0 => rank,
            _ => account.service + self.expected(account),
        }
    }

    /// Lets the account's rank lag behind the virtual time by at most `credit`.
    #[inline]
    fn limit_credit(&mut self, account: &mut Account, priority: i8, credit: f64) {
        let least = self.level(priority).virtual_time - credit - self.expected(account);
        account.service = account.service.max(least);
    }

    /// The flow has a job that could start.
    #[inline]
    pub(super) fn compete(&mut self, account: &mut Account, demand: &Demand) {
        if core::mem::replace(&mut account.competes, true) {
            return;
        }
        let head_start = self.head_start();
        self.accrue(account);
        self.limit_credit(account, demand.priority, head_start.min(MAX_CREDIT));
        if account.standing == Standing::Unknown && account.attempts == 0 {
            let (level, share) = (self.level(demand.priority), demand.share);
            level.newcomers = level.newcomers.max(level.virtual_time);
            level.newcomer_shares += u64::from(share);
            let rank = level.newcomers - head_start;
            account.standing = Standing::Newcomer { share, rank };
        }
    }

    /// The flow has no job that could start.
    #[inline]
    pub(super) fn rest(&mut self, account: &mut Account, priority: i8) {
        (account.competes, account.goes_first) = (false, false);
        if let (Standing::Newcomer { share, .. }, 0) = (account.standing, account.attempts) {
            self.level(priority).newcomer_shares -= u64::from(share);
            account.standing = Standing::Unknown;
        }
    }

    /// Charges an attempt as it is let in.
    #[inline]
    pub(super) fn charge(
        &mut self,
        account: &mut Account,
        demand: &Demand,
        measure: Measure,
    ) -> Usage {
        let rank = self.rank(account);
        if let (Standing::Newcomer { .. }, 0) = (account.standing, account.attempts) {
            account.service = self.level(demand.priority).virtual_time.max(rank);
        }
        // A flow that waits for a quota falls behind those that pass it, and must not bank that.
        self.limit_credit(account, demand.priority, self.head_start());
        let tag = account.service.min(rank);
        let share = f64::from(demand.share);
        let (quota, unit) = match measure {
            Measure::Slots { limit } => (None, demand.weight as f64 / (limit as f64 * share)),
            Measure::Tokens { quota, nanos_each } => (Some(quota), nanos_each / share),
        };
        match quota {
            None => account.per_nano += unit,
            Some(quota) => account.service += unit * f64::from(demand.charges.get(quota)),
        }
        account.attempts += 1;
        account.goes_first = false;
        Usage {
            quota,
            unit,
            began_at: self.contended_time,
            rank,
            tag,
        }
    }

    /// The attempt starts. The virtual time waits for this, because an offer may be withdrawn.
    #[inline]
    pub(super) fn start(&mut self, usage: &Usage, priority: i8) {
        let level = self.level(priority);
        level.virtual_time = level.virtual_time.max(usage.tag);
    }

    /// Takes the charge back. The time for which the slots were held stays.
    #[inline]
    pub(super) fn refund(&self, account: &mut Account, usage: &Usage, demand: &Demand) {
        self.accrue(account);
        account.attempts -= 1;
        match usage.quota {
            // Rounding must not leave a rest that goes on accruing.
            None if account.attempts == 0 => account.per_nano = 0.0,
            None => account.per_nano -= usage.unit,
            Some(quota) => account.service -= usage.unit * f64::from(demand.charges.get(quota)),
        }
    }

    /// An attempt ends as one of `running`, having really `used` those tokens.
    #[inline]
    pub(super) fn settle(
        &mut self,
        account: &mut Account,
        usage: &Usage,
        demand: &Demand,
        used: &Charges,
        running: usize,
    ) {
        self.refund(account, usage, demand);
        let held = self.contended_since(usage.began_at);
        let is_contended = held > 0.0 || account.standing != Standing::Unknown;
        if !is_contended {
            return;
        }
        let (accrued, rest) = match usage.quota {
            None => (held, LEAST_HOLD),
            Some(quota) => (
                0.0,
                used.find(quota).unwrap_or(demand.charges.get(quota)).into(),
            ),
        };
        account.service += usage.unit * rest;
        let service = usage.unit * (accrued + rest) * f64::from(demand.share);
        self.largest = service.max(self.largest - service / 8.0);
        self.note_hold(held + LEAST_HOLD, running);
        if let Standing::Newcomer { share, .. } = account.standing {
            let level = self.level(demand.priority);
            level.newcomers += service / level.newcomer_shares as f64;
            level.newcomer_shares -= u64::from(share);
        }
        account.standing = Standing::Known;
    }

    fn note_hold(&mut self, held: f64, running: usize) {
        let typical = self.typical_hold.get_or_insert(held);
        *typical += (held - *typical) * held / (held + 4.0 * *typical * running as f64);
    }

    /// How much more service a flow without attempts has had than a new one would be given.
    #[inline]
    pub(super) fn debt(&mut self, account: &Account, priority: i8) -> Option<f64> {
        let debt = account.service - self.level(priority).virtual_time;
        (debt > 0.0).then_some(debt)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SLOTS: Measure = Measure::Slots { limit: 4 };
    const TOKENS: Measure = Measure::Tokens {
        quota: QuotaId::RATE,
        nanos_each: 0.5e9,
    };

    fn job(share: u32) -> Demand {
        let mut demand = Demand::default();
        (demand.share, demand.weight) = (share, 2);
        demand.charges.set(QuotaId::RATE, 6);
        demand
    }

    /// One attempt, which others wait for during `held`.
    fn serve(shares: &mut Shares, account: &mut Account, job: &Demand, by: Measure, held: Nanos) {
        let usage = shares.charge(account, job, by);
        shares.start(&usage, 0);
        shares.add_contended_time(held);
        shares.settle(account, &usage, job, &Charges::default(), 1);
    }

    fn newcomer(shares: &mut Shares, job: &Demand) -> Account {
        let mut account = shares.open(0);
        shares.compete(&mut account, job);
        account
    }

    #[track_caller]
    fn assert_seconds(nanos: f64, seconds: f64) {
        assert!((nanos / 1e9 - seconds).abs() < 0.01, "{nanos}");
    }

    #[test]
    fn a_flow_owes_its_time_at_the_bottleneck_if_it_competed_and_no_job_is_free() {
        let debt = |competes: bool, share, measure, held| {
            let (mut shares, job) = (Shares::default(), job(share));
            shares.level(0).virtual_time = 9e9;
            let mut account = shares.open(0);
            if competes {
                shares.compete(&mut account, &job);
            }
            serve(&mut shares, &mut account, &job, measure, held);
            assert!(shares.typical_hold() > 0.0);
            shares.debt(&account, 0)
        };
        assert_seconds(debt(false, 1, SLOTS, 8 * SECOND).unwrap(), 4.0);
        assert_seconds(debt(false, 2, TOKENS, SECOND).unwrap(), 1.5);
        assert_seconds(debt(true, 1, TOKENS, 0).unwrap(), 3.0);
        assert!(debt(true, 1, SLOTS, 0).is_some());
        assert_eq!(debt(false, 1, TOKENS, 0), None);
    }

    #[test]
    fn an_offer_counts_at_once_and_costs_nothing_if_it_is_withdrawn() {
        // Half of the slots for the typical second, or six tokens.
        for (measure, each) in [(SLOTS, 0.5), (TOKENS, 3.0)] {
            let (mut shares, job) = (Shares::default(), job(1));
            let mut account = newcomer(&mut shares, &job);
            let offers = [(); 3].map(|()| shares.charge(&mut account, &job, measure));
            for (usage, left) in offers.iter().zip([2.0, 1.0, 0.0]) {
                shares.refund(&mut account, usage, &job);
                assert_seconds(shares.rank(&mut account), left * each);
            }
        }
    }

    #[test]
    fn rounding_leaves_nothing_that_accrues_after_the_last_attempt() {
        let (mut shares, job) = (Shares::default(), job(1));
        let mut account = shares.open(0);
        let offer = |limit| shares.charge(&mut account, &job, Measure::Slots { limit });
        for usage in [20, 10].map(offer) {
            shares.refund(&mut account, &usage, &job);
        }
        shares.add_contended_time(SECOND);
        assert!(!shares.is_stale(&account));
        assert_eq!(shares.rank(&mut account), 0.0);
    }

    #[test]
    fn newcomers_lead_until_they_have_had_their_shares_together() {
        let (mut shares, job) = (Shares::default(), job(2));
        let mut busy = newcomer(&mut shares, &job);
        (0..9).for_each(|_| serve(&mut shares, &mut busy, &job, TOKENS, SECOND));
        // Neither one that gives up, nor one that is running already, is among them.
        let (mut gone, mut running) = (newcomer(&mut shares, &job), shares.open(0));
        shares.rest(&mut gone, 0);
        shares.charge(&mut running, &job, TOKENS);
        shares.compete(&mut running, &job);

        let goes_ahead = |_: &u32| {
            let mut visitor = newcomer(&mut shares, &job);
            let leads = shares.rank(&mut visitor) < shares.rank(&mut busy);
            serve(&mut shares, &mut visitor, &job, TOKENS, SECOND);
            leads
        };
        // A head start of four jobs at a share of 1, and the job that the busy flow is ahead.
        assert_eq!((0..99).take_while(goes_ahead).count(), 9);
    }

    #[test]
    fn a_flow_that_was_passed_or_rested_has_banked_little() {
        let (mut shares, job) = (Shares::default(), job(1));
        let [mut busy, mut passed, mut rested] = [(); 3].map(|()| shares.open(0));
        for account in [&mut passed, &mut rested] {
            serve(&mut shares, account, &job, TOKENS, SECOND);
        }
        (0..99).for_each(|_| serve(&mut shares, &mut busy, &job, TOKENS, SECOND));
        shares.charge(&mut rested, &job, SLOTS);
        shares.compete(&mut rested, &job);
        shares.charge(&mut passed, &job, TOKENS);
        let now = shares.level(0).virtual_time;
        assert_seconds(now - shares.rank(&mut rested), 1.0);
        // Four jobs, of which it has now had one.
        assert_seconds(now - shares.rank(&mut passed), 9.0);
    }

    #[test]
    fn one_long_job_sways_the_estimates_and_is_forgotten_in_time() {
        let (mut shares, job) = (Shares::default(), job(1));
        let mut account = shares.open(0);
        let mut after = |jobs, seconds| {
            (0..jobs).for_each(|_| serve(&mut shares, &mut account, &job, SLOTS, seconds * SECOND));
            (shares.typical_hold(), shares.head_start())
        };
        let usual = after(9, 2);
        assert_seconds(usual.0, 2.0);
        after(1, 100);
        let swayed = after(5, 2);
        assert!((50e9..100e9).contains(&swayed.0) && swayed.1 > 40.0 * usual.1);
        let later = after(999, 2);
        assert_seconds(later.0, 2.0);
        assert_eq!(later.1, usual.1);
    }
}
