//! The typical latency of some attempts, and how far chance may have moved it.

use crate::rate::time::Nanos;

/// A difference of so many standard errors is not chance.
const SURE: f64 = 3.25;

/// Averages square roots and squares the result. A few very slow attempts would sway a plain
/// mean, and a few very quick ones a geometric mean.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Latency {
    pub(super) count: f64,
    sum_of_roots: f64,
    sum: f64,
}

/// A latency beside the baseline.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub(super) ratio: f64,
    /// The relative standard error of `ratio`.
    pub(super) error: f64,
}

impl Latency {
    pub(super) fn add(&mut self, latency: Nanos) {
        // A coarse clock can report zero, and ratios of latencies must exist.
        let root = latency.max(1000).isqrt() as f64;
        self.count += 1.0;
        self.sum_of_roots += root;
        self.sum += root * root;
    }

    /// Joins these attempts, with the weight of `memory` at most, and `newer` ones.
    pub(super) fn followed_by(self, newer: Self, memory: f64) -> Self {
        let kept = (memory / self.count).min(1.0);
        Self {
            count: self.count * kept + newer.count,
            sum_of_roots: self.sum_of_roots * kept + newer.sum_of_roots,
            sum: self.sum * kept + newer.sum,
        }
    }

    /// In nanoseconds.
    pub(super) fn typical(self) -> f64 {
        let root = self.sum_of_roots / self.count;
        root * root
    }

    /// The relative variance that `typical` would have if it came from a single attempt: 0 if all
    /// take equally long, and about 1 for a log-normal with a sigma of 1. Squaring doubles a
    /// relative error, hence the 4. The cap keeps an odd mixture from making rounds endless, and the
    /// last term allows for a few attempts that are alike by chance.
    pub(super) fn variance(self) -> f64 {
        (4.0 * (self.sum / self.count / self.typical() - 1.0)).clamp(0.0, 2.0) + 0.25 / self.count
    }

    pub(super) fn compare(self, baseline: Self) -> Comparison {
        let error = sqrt(baseline.variance() * (1.0 / baseline.count + 1.0 / self.count));
        Comparison {
            ratio: self.typical() / baseline.typical(),
            // Successive latencies are not independent, so no number of them removes all doubt.
            error: error.max(0.02),
        }
    }
}

impl Comparison {
    pub(super) fn is_surely_over(self, ratio: f64) -> bool {
        self.ratio > ratio * (1.0 + SURE * self.error)
    }

    pub(super) fn is_change(self) -> bool {
        let ratio = self.ratio.max(1.0 / self.ratio);
        Self { ratio, ..self }.is_surely_over(1.0)
    }
}

/// Good to six decimal places, for a ratio below a million. `f64::sqrt` needs `std`.
pub(super) fn sqrt(ratio: f64) -> f64 {
    ((ratio * 1e12) as u64).isqrt() as f64 / 1e6
}
