//! The server's unloaded latency, and the target that follows from it.

use super::latency::{Latency, sqrt};
use super::round::Round;

/// A difference of this many standard errors is not put down to chance.
const SIGNIFICANT: f64 = 3.0;

/// Older attempts fade, so that an estimate weighs about this many at most.
const MEMORY: f64 = 200.0;

/// A baseline this far above the lowest latency ever seen may include other clients' queueing.
const SUSPECT: f64 = 1.33;

#[derive(Clone, Debug)]
pub(super) struct Baseline {
    latency: Latency,
    /// [`Latency::variance`], pooled over the recent rounds, and the attempts that it stands for.
    variance: f64,
    pooled: f64,
    /// The lowest latency of any round, plus what chance may have taken off it.
    lowest: f64,
    /// The throughput at the last probe that left a baseline which was not suspect.
    trusted_throughput: f64,
}

/// A round's latency beside the baseline.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    /// The latency, as a multiple of the baseline.
    pub(super) ratio: f64,
    /// The ratio to steer to.
    pub(super) target: f64,
    /// The relative standard error of `ratio`.
    error: f64,
}

impl Baseline {
    pub(super) fn new(latency: Latency) -> Self {
        Self {
            latency,
            variance: latency.variance(),
            pooled: 0.0,
            lowest: f64::INFINITY,
            trusted_throughput: 0.0,
        }
    }

    pub(super) fn typical(&self) -> f64 {
        self.latency.typical()
    }

    pub(super) fn variance(&self) -> f64 {
        self.variance
    }

    pub(super) fn error(&self) -> f64 {
        self.latency.error(self.variance)
    }

    pub(super) fn compare(&self, round: &Round) -> Comparison {
        let (ours, theirs) = (self.error(), round.latency.error(self.variance));
        Comparison {
            ratio: round.latency.typical() / self.typical(),
            target: self.target(round.load()),
            error: sqrt(ours * ours + theirs * theirs),
        }
    }

    fn target(&self, load: f64) -> f64 {
        // A small limit moves in coarse steps, and a target below the true baseline would leave
        // the server idle, so both a small load and noise widen the margin.
        let margin = 0.06 + 0.11 / sqrt(load) + 0.09 * self.variance.min(1.0) + self.error();
        // Clients that each aim above the others' queueing would drive latency up without end.
        // A server that is just slower needs no more slots than before, so it loses nothing here.
        let trusted_load = 1.3 * self.trusted_throughput * self.lowest + 0.5;
        if self.is_suspect() && load > trusted_load {
            1.0 + self.error() + margin / 8.0
        } else {
            1.0 + margin
        }
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.typical() > SUSPECT * self.lowest
    }

    /// Learns what any round can teach, loaded or not.
    pub(super) fn observe(&mut self, latency: Latency) {
        let at_most = latency.typical() * (1.0 + 2.5 * latency.error(self.variance));
        self.lowest = self.lowest.min(at_most);
        self.pooled = self.pooled.min(MEMORY) + latency.count();
        self.variance += (latency.variance() - self.variance) * latency.count() / self.pooled;
    }

    /// Takes in a measurement of the unloaded latency, as a Kalman filter does. A gap beyond
    /// `tolerance` standard errors shows that the server changed, and weakens the old estimate.
    pub(super) fn update(&mut self, unloaded: Latency, tolerance: f64) {
        let (old, new) = (self.typical(), unloaded.typical());
        let gap = 2.0 * (new - old) / (new + old);
        let old_variance = self.error() * self.error();
        let new_variance = unloaded.error(self.variance) * unloaded.error(self.variance);
        let change = (gap * gap - tolerance * tolerance * (old_variance + new_variance)).max(0.0);
        let weight = unloaded.count() * new_variance / (old_variance + change);
        let most = MEMORY.max(3.0 * unloaded.count());
        self.latency = self.latency.faded_to(weight.min(most));
        self.merge(unloaded);
    }

    pub(super) fn merge(&mut self, unloaded: Latency) {
        self.latency.merge(unloaded);
    }

    pub(super) fn replace(&mut self, unloaded: Latency) {
        self.latency = unloaded;
    }

    pub(super) fn note_probe(&mut self, throughput: f64) {
        if !self.is_suspect() {
            self.trusted_throughput = throughput;
        }
    }
}

impl Comparison {
    pub(super) fn is_over_target(self) -> bool {
        self.ratio > self.target
    }

    pub(super) fn is_surely_over_target(self) -> bool {
        self.ratio > self.target * (1.0 + SIGNIFICANT * self.error)
    }

    pub(super) fn is_surely_under_baseline(self) -> bool {
        self.ratio * (1.0 + SIGNIFICANT * self.error) < 1.0
    }

    /// Whether the latency is nearer to the target than to the baseline, or above both.
    pub(super) fn suggests_queue(self) -> bool {
        self.ratio > (1.0 + self.target) / 2.0
    }

    /// Whether the server may well have idle workers. Doubt counts in favour: a round at too high
    /// a limit costs little and gives a clear signal, while too low a limit gives none.
    pub(super) fn suggests_room(self) -> bool {
        self.ratio < 1.0 + (self.target - 1.0) * (0.7 + SIGNIFICANT * self.error)
    }
}
