//! Whether keys compete for slots or for a quota.
//!
//! A paced quota holds jobs back for a moment even when slots are what is scarce. So a quota counts
//! as the bottleneck only if waiting for quotas has lately left a good part of the slots unused.

use alloc::vec::Vec;

use crate::Rate;
use crate::limiter::demand::{Charges, QuotaId};
use crate::limiter::queue::Measure;
use crate::rate::time::{Nanos, nanos};

const UNUSED_PART_OF_SLOTS: f64 = 0.1;

/// Sums of nanoseconds, which fade with age.
#[derive(Default)]
pub(super) struct Bottleneck {
    /// In which the next job waited for slots or a quota.
    blocked: f64,
    waits: Vec<QuotaWait>,
    /// That of the quota that was last waited for.
    period: f64,
}

struct QuotaWait {
    quota: QuotaId,
    nanos_each: f64,
    /// In which a job waited for it, times the part of the slots that was unused.
    unused: f64,
}

impl Bottleneck {
    /// The next job has waited for `time`. Attempts typically take `hold`.
    #[inline]
    pub(super) fn record(&mut self, time: Nanos, hold: f64) {
        let memory = (2.0 * self.period).max(8.0 * hold);
        let kept = memory / (memory + time as f64);
        self.blocked = self.blocked * kept + time as f64;
        self.waits.iter_mut().for_each(|wait| wait.unused *= kept);
    }

    /// In that time it waited for this quota, and left so much unused.
    pub(super) fn blame(&mut self, (quota, rate): (QuotaId, Rate), unused: f64) {
        self.period = nanos(rate.period()) as f64;
        let before = self.waits.iter().position(|wait| wait.quota == quota);
        let before = before.map_or(0.0, |index| self.waits.swap_remove(index).unused);
        self.waits.push(QuotaWait {
            quota,
            nanos_each: self.period / f64::from(rate.tokens()),
            unused: before + unused,
        });
    }

    /// What a job with these charges competes for.
    #[inline]
    pub(super) fn measure(&self, charges: &Charges, limit: usize) -> Measure {
        let waits = self.waits.iter().filter(|wait| charges.get(wait.quota) > 0);
        let unused: f64 = waits.clone().map(|wait| wait.unused).sum();
        let scarcest = waits.max_by(|a, b| a.unused.total_cmp(&b.unused));
        match scarcest.filter(|_| unused > self.blocked * UNUSED_PART_OF_SLOTS) {
            Some(&QuotaWait {
                quota, nanos_each, ..
            }) => Measure::Tokens { quota, nanos_each },
            None => Measure::Slots { limit },
        }
    }
}
