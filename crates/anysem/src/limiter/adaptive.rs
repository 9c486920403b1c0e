//! The adaptive limit: samples in, a limit out. No clock, no lock.

use core::time::Duration;

/// The mean latency to steer to, as a multiple of the unloaded one.
const TARGET: f64 = 1.3;

/// One attempt that ended, and was neither cancelled nor ignored.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) started_at: Duration,
    pub(super) ended_at: Duration,
    pub(super) weight: usize,
    /// Slots in use just after it started, its own included.
    pub(super) running_at_start: usize,
    /// Slots in use just before it ended, its own included.
    pub(super) running_at_end: usize,
    /// As it ended, the next job was held back by the limit, and not by a quota, pause or key.
    pub(super) jobs_wait_for_slots: bool,
    pub(super) overloaded: bool,
    /// Implies `overloaded`.
    pub(super) timed_out: bool,
    /// The job returned `Err`.
    pub(super) failed: bool,
}

/// Finds the limit that keeps a server busy without queueing inside it.
#[derive(Clone, Debug)]
pub(super) struct AdaptiveLimit {
    min: usize,
    max: usize,
    limit: usize,
    /// The lowest mean latency of any round, in seconds.
    baseline: f64,
    round_began_at: Duration,
    samples: usize,
    latency: f64,
}

impl AdaptiveLimit {
    pub(super) fn new(min: usize, max: usize) -> Self {
        Self {
            min,
            max,
            limit: min,
            baseline: f64::INFINITY,
            round_began_at: Duration::ZERO,
            samples: 0,
            latency: 0.0,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn max(&self) -> usize {
        self.max
    }

    /// Goes on adapting from `limit`, or from the nearest end of the range.
    pub(super) fn set_limit(&mut self, limit: usize, now: Duration) {
        self.limit = limit.clamp(self.min, self.max);
        (self.round_began_at, self.samples, self.latency) = (now, 0, 0.0);
    }

    /// Takes note of an attempt, which may change the limit.
    pub(super) fn record(&mut self, sample: Sample) {
        if sample.started_at < self.round_began_at {
            return;
        }
        if sample.overloaded {
            return self.set_limit(self.limit - self.limit.div_ceil(4), sample.ended_at);
        }
        self.samples += 1;
        self.latency += (sample.ended_at.saturating_sub(sample.started_at)).as_secs_f64();
        if self.samples < self.limit.saturating_mul(3).max(8) {
            return;
        }
        let mean = self.latency / self.samples as f64;
        self.baseline = self.baseline.min(mean);
        let step = self.limit.div_ceil(8);
        let limit = if mean > TARGET * self.baseline {
            self.limit - step
        } else if sample.jobs_wait_for_slots {
            self.limit.saturating_add(step)
        } else {
            self.limit
        };
        self.set_limit(limit, sample.ended_at);
    }
}
