//! Dividing the bottleneck among keys, by start-time fair queueing.
//!
//! Each flow (one key at one priority) has an [`Account`] of the service that it has had, divided
//! by its share. The flow with the least goes next. Service is measured in the time for which the
//! flow would have needed the whole bottleneck: slot time over the limit, or tokens over the rate.
//!
//! Each priority has a virtual time, which follows the service of the flows that start. A flow that
//! begins to wait is lifted to it, so resting earns nothing.

use alloc::vec::Vec;
use core::time::Duration;

use crate::limiter::demand::Demand;

/// In units of 2^-48 ns, so that a small cost over a large share still counts.
pub(super) type Service = i128;

const NANOSECOND: f64 = (1u64 << 48) as f64;

/// A quiet flow's first job is ranked this many of the largest recent jobs early. That puts it
/// ahead of every busy flow, unless quiet flows together have already had more than their shares.
const HEAD_START_IN_JOBS: f64 = 8.0;

/// Every attempt counts as holding its slots this much longer, so that no attempt is free.
const LEAST_HOLD_NANOS: u64 = 1_000;

fn service(nanos: f64) -> Service {
    // The cap, over 30 years, leaves room for sums when a period is `Duration::MAX`.
    (nanos.min(1e18) * NANOSECOND) as Service
}

/// `as_nanos` would go through a `u128`, which is slow to convert.
#[inline]
pub(super) fn nanos_of(time: Duration) -> f64 {
    time.as_secs() as f64 * 1e9 + f64::from(time.subsec_nanos())
}

/// What an attempt is measured in.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Slots { limit: usize },
    Tokens { quota: usize, nanos_each: f64 },
}

#[derive(Default)]
pub(super) struct Account {
    service: Service,
    /// The expected service of its attempts that are measured in slots. Without this a key with
    /// long jobs would take every slot before the first of them had cost it much.
    expected: Service,
    /// What those attempts add to `service` in each nanosecond, since `accrued_at`.
    per_nanosecond: Service,
    accrued_at: u64,
    /// Offered or running.
    attempts: usize,
    /// Set from when a flow with no jobs gets one until an attempt of it ends.
    quiet: Option<Quiet>,
}

#[derive(Clone, Copy)]
struct Quiet {
    share: u32,
    head_start: Service,
}

/// One attempt's part in an account.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) measure: Measure,
    priority: i8,
    share: u32,
    /// The estimate, before it is divided by the share.
    nanos: f64,
    per_nanosecond: Service,
    began_at: u64,
}

impl Usage {
    fn over_share(&self, nanos: f64) -> Service {
        service(nanos / f64::from(self.share))
    }
}

#[derive(Default)]
struct Level {
    virtual_time: Service,
    quiet_shares: u64,
}

#[derive(Default)]
pub(super) struct Fairness {
    levels: Vec<(i8, Level)>,
    /// Nanoseconds in which some job waited. Slots that nobody else wanted cost nothing.
    contended_time: u64,
    /// How long an attempt runs, as a moving mean in which each counts by its length.
    typical_hold_nanos: Option<f64>,
    /// The largest recent estimate. It fades as attempts start.
    largest_nanos: f64,
}

impl Fairness {
    fn level(&mut self, priority: i8) -> &mut Level {
        let found = self.levels.binary_search_by_key(&priority, |it| it.0);
        let index = found.unwrap_or_else(|index| {
            self.levels.insert(index, (priority, Level::default()));
            index
        });
        &mut self.levels[index].1
    }

    fn head_start(&self) -> Service {
        service(self.largest_nanos * HEAD_START_IN_JOBS)
    }

    /// Until an attempt has ended, any guess will do: it is taken back at the end.
    pub(super) fn typical_hold_nanos(&self) -> f64 {
        self.typical_hold_nanos.unwrap_or(1e9)
    }

    pub(super) fn add_contended_time(&mut self, time: Duration) {
        self.contended_time = self.contended_time.wrapping_add(time.as_nanos() as u64);
    }

    /// An attempt ran for `time`, as one of `running`.
    pub(super) fn note_hold(&mut self, time: Duration, running: usize) {
        let nanos = nanos_of(time) + LEAST_HOLD_NANOS as f64;
        let typical = self.typical_hold_nanos.get_or_insert(nanos);
        *typical += (nanos - *typical) * nanos / (nanos + 4.0 * *typical * running as f64);
    }

    fn accrue(&self, account: &mut Account) {
        let nanos = self.contended_time.wrapping_sub(account.accrued_at);
        if nanos > 0 {
            account.add(account.per_nanosecond.saturating_mul(nanos.into()));
            account.accrued_at = self.contended_time;
        }
    }

    /// The least goes next.
    pub(super) fn rank(&self, account: &mut Account) -> Service {
        self.accrue(account);
        match account.quiet {
            Some(quiet) if account.attempts == 0 => account.service - quiet.head_start,
            _ => account.service.saturating_add(account.expected),
        }
    }

    /// A job arrives at a flow in which none waits.
    pub(super) fn begin_waiting(&mut self, account: &mut Account, demand: &Demand) {
        self.accrue(account);
        let (share, head_start) = (demand.share, self.head_start());
        let level = self.level(demand.priority);
        account.service = account.service.max(level.virtual_time);
        if account.attempts == 0 && account.quiet.is_none() {
            account.quiet = Some(Quiet { share, head_start });
            level.quiet_shares += u64::from(share);
        }
    }

    /// The last waiting job has left a flow without starting.
    pub(super) fn end_waiting(&mut self, account: &mut Account, priority: i8) {
        if let Some(quiet) = account.quiet.take_if(|_| account.attempts == 0) {
            self.level(priority).quiet_shares -= u64::from(quiet.share);
        }
    }

    /// A flow competes again after its key held it back. It has banked nothing meanwhile.
    pub(super) fn forget_lag(&mut self, account: &mut Account, priority: i8) {
        self.accrue(account);
        let least = self.level(priority).virtual_time - self.head_start();
        account.service = account.service.max(least);
    }

    /// Charges an attempt as it is offered.
    pub(super) fn charge(
        &mut self,
        account: &mut Account,
        demand: &Demand,
        measure: Measure,
    ) -> Usage {
        self.accrue(account);
        let level = self.level(demand.priority);
        level.virtual_time = level.virtual_time.max(account.service);
        let mut usage = Usage {
            measure,
            priority: demand.priority,
            share: demand.share,
            nanos: 0.0,
            per_nanosecond: 0,
            began_at: self.contended_time,
        };
        match measure {
            Measure::Slots { limit } => {
                let part = demand.weight as f64 / limit as f64;
                usage.nanos = part * self.typical_hold_nanos();
                usage.per_nanosecond = usage.over_share(part).max(1);
                account.expected += usage.over_share(usage.nanos);
                account.per_nanosecond += usage.per_nanosecond;
            }
            Measure::Tokens { quota, nanos_each } => {
                usage.nanos = nanos_each * f64::from(demand.charges.get(quota));
                account.add(usage.over_share(usage.nanos));
            }
        }
        account.attempts += 1;
        self.largest_nanos = usage.nanos.max(self.largest_nanos * 0.99);
        usage
    }

    /// Takes the estimate back, because the offer was withdrawn or the real cost is known.
    pub(super) fn refund(&mut self, account: &mut Account, usage: &Usage) {
        self.accrue(account);
        account.attempts -= 1;
        account.per_nanosecond -= usage.per_nanosecond;
        match usage.measure {
            Measure::Slots { .. } => account.expected -= usage.over_share(usage.nanos),
            Measure::Tokens { .. } => account.add(-usage.over_share(usage.nanos)),
        }
    }

    /// An attempt ends. `tokens` is what it really used of the quota that it is measured in.
    pub(super) fn settle(&mut self, account: &mut Account, usage: &Usage, tokens: u32) {
        self.refund(account, usage);
        let (accrued, rest) = match usage.measure {
            Measure::Slots { .. } => {
                let over = |nanos: u64| usage.per_nanosecond.saturating_mul(nanos.into());
                let held = self.contended_time.wrapping_sub(usage.began_at);
                (over(held), over(LEAST_HOLD_NANOS))
            }
            Measure::Tokens { nanos_each, .. } => {
                (0, usage.over_share(nanos_each * f64::from(tokens)))
            }
        };
        account.add(rest);
        if let Some(quiet) = account.quiet.take() {
            // Keys that come and go all start at the virtual time. If they did not move it on,
            // a stream of them would starve a key that stays.
            let level = self.level(usage.priority);
            let part = f64::from(usage.share) / level.quiet_shares as f64;
            let step = (accrued.saturating_add(rest) as f64 * part) as Service;
            level.virtual_time = level.virtual_time.saturating_add(step);
            level.quiet_shares -= u64::from(quiet.share);
        }
    }
}

impl Account {
    fn add(&mut self, service: Service) {
        self.service = self.service.saturating_add(service);
    }
}
