//! The limiter's rates, which an attempt must fit all together.

use alloc::vec::Vec;
use core::time::Duration;

use smallvec::SmallVec;

use crate::Rate;
use crate::limiter::demand::{Charges, RATE};
use crate::rate::{Meter, Receipt};

/// One for each meter, in their order.
pub(super) type Receipts = SmallVec<[Receipt; 3]>;

/// Whether `cost` can be spent now without taking what offered jobs were promised.
pub(super) fn fits_beside(meter: &Meter, offered: u64, cost: u32, now: Duration) -> bool {
    cost == 0 || offered == 0 || meter.has(offered + u64::from(cost), now)
}

/// What the waiting jobs ask of one quota.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted {
    pub(super) queued: u64,
    pub(super) offered: u64,
    /// At least the highest charge of any waiting job, so that most changes of rate need not look
    /// for jobs that have become too costly.
    highest_charge: u32,
}

/// What every job writes comes last, beside the [`Scheduler`](super::Scheduler)'s own.
#[repr(C)]
pub(super) struct Quotas {
    /// Each with the number of its quota. A quota has one for each of its periods.
    pub(super) meters: Vec<(usize, Meter)>,
    /// By the quota's number, less one.
    wanted_of_named: Vec<Wanted>,
    wanted_of_rate: Wanted,
}

impl Quotas {
    pub(super) fn new(quotas: usize, rates: &[(usize, Rate)]) -> Self {
        let meter = |&(quota, rate)| (quota, Meter::preallocated(rate));
        Self {
            meters: rates.iter().map(meter).collect(),
            wanted_of_rate: Wanted::default(),
            wanted_of_named: alloc::vec![Wanted::default(); quotas - 1],
        }
    }

    #[inline]
    pub(super) fn wanted(&self, quota: usize) -> &Wanted {
        match quota {
            RATE => &self.wanted_of_rate,
            _ => &self.wanted_of_named[quota - 1],
        }
    }

    /// Returns whether a waiting job may be charged more than `tokens`. The caller refuses those.
    pub(super) fn cap_highest_charge(&mut self, quota: usize, tokens: u64) -> bool {
        let wanted = match quota {
            RATE => &mut self.wanted_of_rate,
            _ => &mut self.wanted_of_named[quota - 1],
        };
        let is_over = u64::from(wanted.highest_charge) > tokens;
        if is_over {
            wanted.highest_charge = tokens as u32;
        }
        is_over
    }

    pub(super) fn rates(&self, quota: usize) -> impl Iterator<Item = Rate> {
        let meters = self.meters.iter().filter(move |(of, _)| *of == quota);
        meters.map(|(_, meter)| meter.rate())
    }

    /// Replaces the quota's only rate, or the one with the same period. Fails if there is neither.
    pub(super) fn set(&mut self, quota: usize, rate: Rate, now: Duration) -> bool {
        let periods = self.rates(quota).count();
        let replaced = self.meters.iter_mut().find(|(of, meter)| {
            *of == quota && (periods == 1 || meter.rate().period() == rate.period())
        });
        match replaced {
            Some((_, meter)) => meter.set_rate(rate, now),
            None if periods == 0 => self.meters.push((quota, Meter::preallocated(rate))),
            None => return false,
        }
        true
    }

    /// Whether a job is charged nothing. One on a limiter with only named quotas need not say
    /// `cost(0)` for that.
    #[inline]
    pub(super) fn is_free(&self, charges: &Charges, has_rate_per_key: bool) -> bool {
        let cost_counts = has_rate_per_key || self.meters.is_empty();
        !(cost_counts && charges.get(RATE) > 0)
            && (self.meters.iter()).all(|(quota, _)| charges.get(*quota) == 0)
    }

    #[inline]
    pub(super) fn is_too_costly(&self, charges: &Charges) -> bool {
        (self.meters.iter())
            .any(|(quota, meter)| u64::from(charges.get(*quota)) > meter.rate().window_limit())
    }

    /// Whether each of `charges` is above zero, and no higher than one that was let in to wait.
    #[inline]
    pub(super) fn are_usual(&self, charges: &Charges) -> bool {
        let is_usual =
            |quota, wanted: &Wanted| (1..=wanted.highest_charge).contains(&charges.get(quota));
        is_usual(RATE, &self.wanted_of_rate)
            && (self.wanted_of_named.iter().enumerate())
                .all(|(index, wanted)| is_usual(index + 1, wanted))
    }

    /// Whether `charges` can be spent now, offers aside.
    #[inline]
    pub(super) fn allow(&self, charges: &Charges, now: Duration) -> bool {
        self.meters.is_empty()
            || (self.meters.iter()).all(|(quota, meter)| meter.allows(charges.get(*quota), now))
    }

    /// The meter that allows `charges` last, and when, if that is after `now`. Offers aside.
    pub(super) fn wait_for(&self, charges: &Charges, now: Duration) -> Option<(Duration, usize)> {
        let due = |(index, (quota, meter)): (usize, &(usize, Meter))| {
            let due = meter.earliest_start(charges.get(*quota));
            (due.unwrap_or(Duration::MAX), index)
        };
        let last = self.meters.iter().enumerate().map(due).max();
        last.filter(|(due, _)| *due > now)
    }

    /// The quickest way to tell that `charges` are neither early nor in the way of offers.
    #[inline]
    pub(super) fn has_plenty(&self, charges: &Charges, now: Duration) -> bool {
        self.meters.is_empty()
            || self.meters.iter().all(|(quota, meter)| {
                meter.has(
                    self.wanted(*quota).offered + u64::from(charges.get(*quota)),
                    now,
                )
            })
    }

    /// How many more jobs like those that wait can start beside the offered ones, whenever they do.
    pub(super) fn guaranteed_starts(&self, now: Duration) -> u32 {
        let starts = self.meters.iter().map(|(quota, meter)| {
            let wanted = self.wanted(*quota);
            meter.guaranteed(now).saturating_sub(wanted.offered)
                / u64::from(wanted.highest_charge.max(1))
        });
        starts.fold(u32::MAX.into(), u64::min) as u32
    }

    pub(super) fn fits_beside_offers(&self, charges: &Charges, now: Duration) -> bool {
        self.meters.iter().all(|(quota, meter)| {
            fits_beside(meter, self.wanted(*quota).offered, charges.get(*quota), now)
        })
    }

    pub(super) fn offers_fit(&self, now: Duration) -> bool {
        (self.meters.iter())
            .all(|(quota, meter)| self.wanted(*quota).offered <= meter.available(now))
    }

    #[inline]
    pub(super) fn update_wanted(&mut self, charges: &Charges, change: impl Fn(&mut Wanted, u64)) {
        change(&mut self.wanted_of_rate, charges.get(RATE).into());
        for (index, wanted) in self.wanted_of_named.iter_mut().enumerate() {
            change(wanted, charges.get(index + 1).into());
        }
    }

    #[inline]
    pub(super) fn count_queued(&mut self, charges: &Charges) {
        self.update_wanted(charges, |wanted, tokens| {
            wanted.queued += tokens;
            wanted.highest_charge = wanted.highest_charge.max(tokens as u32);
        });
    }

    /// Spends `charges`. `scheduled_at` is when the start was due, if only a timer made it later.
    #[inline]
    pub(super) fn commit(
        &mut self,
        charges: &Charges,
        now: Duration,
        scheduled_at: Option<Duration>,
        mut keep: impl FnMut(Receipt),
    ) {
        for (quota, meter) in &mut self.meters {
            let cost = charges.get(*quota);
            // A meter that was ready long before the start was due has rested, and is not late.
            let waited = scheduled_at.is_some_and(|scheduled_at| {
                let lateness = now - scheduled_at;
                (meter.earliest_start(cost)).is_ok_and(|due| due + lateness >= scheduled_at)
            });
            keep(meter.commit(now, cost, waited));
        }
    }

    /// Settles the attempt that got `receipts`.
    pub(super) fn correct(
        &mut self,
        receipts: &Receipts,
        charged: &Charges,
        used: &Charges,
        now: Duration,
    ) {
        for ((quota, meter), receipt) in self.meters.iter_mut().zip(receipts) {
            meter.correct(*receipt, charged.get(*quota), used.get(*quota), now);
        }
    }
}
