//! The attempts that judge one value of the limit.

use super::latency::Latency;
use super::{End, Sample};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    /// An attempt with a lower number began at another limit.
    pub(super) first: u64,
    /// How many times the slots in use have turned over.
    pub(super) round_trips: f64,
    pub(super) latency: Latency,
    time: f64,
    slot_time: f64,
    pub(super) wasted_slot_time: f64,
    /// How many of them were [`End::Late`].
    pub(super) late: f64,
    /// The limit has held a job back.
    pub(super) had_demand: bool,
}

impl Round {
    /// The attempts that end first at a new limit are the quick ones, so a round trip is left out.
    pub(super) fn after_change(first: u64) -> Self {
        Self {
            first,
            round_trips: -1.0,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, sample: &Sample) {
        if sample.number < self.first {
            return;
        }
        self.round_trips += sample.weight / sample.load;
        if self.round_trips <= 0.0 {
            return;
        }
        self.time += sample.gap as f64;
        self.slot_time += sample.gap as f64 * sample.load_at_end;
        self.latency.add(sample.latency);
        self.late += f64::from(sample.end == End::Late);
    }

    /// The mean number of slots in use.
    pub(super) fn load(&self) -> f64 {
        self.slot_time / self.time
    }

    /// How many of those were held by attempts that hung whatever the load.
    pub(super) fn wasted_load(&self) -> f64 {
        self.wasted_slot_time.min(self.slot_time) / self.time
    }
}
