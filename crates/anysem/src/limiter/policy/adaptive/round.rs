//! The successful attempts that judge one value of the limit.

use super::latency::{Latency, sqrt};
use super::sample::Sample;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) latency: Latency,
    /// The limit held a job back.
    pub(super) is_saturated: bool,
    /// More slots were in use than the lowest limit would have allowed.
    pub(super) is_above_floor: bool,
    /// A round trip has passed since the limit changed. The attempts that end sooner are the
    /// quick ones, so their latency is left out.
    is_steady: bool,
    attempts: f64,
    slots: f64,
    sum_of_loads: f64,
}

/// How precise a round has to be.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    /// The limit is climbing fast, or is plainly too high.
    Rough,
    Normal,
    /// It will be the first baseline.
    First,
}

impl Round {
    /// A round at the same limit as the last.
    pub(super) fn steady() -> Self {
        Self {
            is_steady: true,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, sample: &Sample, is_above_floor: bool) {
        self.is_saturated |= sample.jobs_wait_for_slots;
        self.is_above_floor |= is_above_floor;
        self.attempts += 1.0;
        self.slots += sample.weight as f64;
        self.sum_of_loads += sample.load as f64;
        self.is_steady |= self.round_trips() > 1.0;
        if self.is_steady || !self.is_above_floor {
            self.latency.add(sample.latency);
        }
    }

    /// Whether it has enough attempts for its latency to mean anything.
    pub(super) fn has_latency(&self) -> bool {
        self.latency.count() >= 8.0
    }

    /// The more that latencies vary, the more attempts it takes, and the more round trips: the
    /// slowest attempts are still running when a round ends, which makes a short one look quick.
    pub(super) fn is_complete(&self, precision: Precision, variance: f64) -> bool {
        let (round_trips, attempts) = match precision {
            Precision::Rough => (3.0, 27.0 * sqrt(variance)),
            Precision::Normal => (3.0 + 10.0 * variance, 55.0 * sqrt(variance)),
            Precision::First => (3.0, 12.0 + 40.0 * sqrt(variance).min(0.5)),
        };
        self.round_trips() >= round_trips && self.latency.count() >= attempts
    }

    /// The sum of the attempts' weights.
    pub(super) fn slots(&self) -> f64 {
        self.slots
    }

    /// The mean number of slots in use.
    pub(super) fn load(&self) -> f64 {
        self.sum_of_loads / self.attempts.max(1.0)
    }

    /// How many times the slots in use have turned over.
    pub(super) fn round_trips(&self) -> f64 {
        self.slots / self.load()
    }

    /// In slots per nanosecond, by Little's law.
    pub(super) fn throughput(&self) -> f64 {
        self.load() / self.latency.typical()
    }
}
