//! Whether keys compete for slots or for a quota.
//!
//! A paced quota holds jobs back for a moment even when slots are what is scarce. So a quota counts
//! as the bottleneck only if waiting for quotas has lately left a good part of the slots unused.

use alloc::vec::Vec;
use core::time::Duration;

use super::fairness::nanos_of;

const UNUSED_PART_OF_SLOTS: f64 = 0.1;

/// Sums of nanoseconds, which fade with age.
#[derive(Default)]
pub(super) struct Bottleneck {
    /// In which the next job waited for slots or a quota.
    blocked: f64,
    /// For each meter, those in which it waited for that one, times the part of the slots unused.
    unused: Vec<f64>,
    /// That of the meter that was last waited for.
    period: Duration,
}

/// The next job waits for a meter, and not for slots.
pub(super) struct QuotaWait {
    pub(super) meter: usize,
    pub(super) period: Duration,
    pub(super) unused_part_of_slots: f64,
}

impl Bottleneck {
    /// The next job has waited for `time`: for slots, unless `quota` says otherwise.
    pub(super) fn record(&mut self, time: Duration, quota: Option<QuotaWait>, hold_nanos: f64) {
        let nanos = nanos_of(time);
        let memory = (2.0 * nanos_of(self.period)).max(8.0 * hold_nanos);
        let kept = memory / (memory + nanos);
        self.blocked = self.blocked * kept + nanos;
        self.unused.iter_mut().for_each(|unused| *unused *= kept);
        if let Some(wait) = quota {
            self.unused
                .resize(self.unused.len().max(wait.meter + 1), 0.0);
            self.unused[wait.meter] += nanos * wait.unused_part_of_slots;
            self.period = wait.period;
        }
    }

    /// The meter that is the bottleneck, or `None` for the slots.
    pub(super) fn meter(&self) -> Option<usize> {
        let unused: f64 = self.unused.iter().sum();
        (0..self.unused.len())
            .max_by(|&a, &b| self.unused[a].total_cmp(&self.unused[b]))
            .filter(|_| unused > self.blocked * UNUSED_PART_OF_SLOTS)
    }
}
