//! The typical latency of some attempts, and how far chance may have moved it.

use crate::rate::time::Nanos;

/// Successive latencies are not independent, so no number of them has a smaller error than this.
const LEAST_ERROR: f64 = 0.02;

/// Averages square roots and squares the result. A few very slow attempts would sway a plain
/// mean, and a few very quick ones a geometric mean.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Latency {
    count: f64,
    sum_of_roots: f64,
    sum: f64,
}

impl Latency {
    pub(super) fn add(&mut self, latency: Nanos) {
        // A coarse clock can report zero, and ratios of latencies must exist.
        let root = latency.max(1000).isqrt() as f64;
        self.count += 1.0;
        self.sum_of_roots += root;
        self.sum += root * root;
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum_of_roots += other.sum_of_roots;
        self.sum += other.sum;
    }

    /// The same latency, with the weight of at most `count` attempts.
    pub(super) fn faded_to(self, count: f64) -> Self {
        let factor = (count / self.count).min(1.0);
        Self {
            count: self.count * factor,
            sum_of_roots: self.sum_of_roots * factor,
            sum: self.sum * factor,
        }
    }

    pub(super) fn count(self) -> f64 {
        self.count
    }

    /// In nanoseconds.
    pub(super) fn typical(self) -> f64 {
        let root = self.sum_of_roots / self.count;
        root * root
    }

    /// The relative variance that `typical` would have if it came from a single attempt: 0 if all
    /// take equally long, and about 1 for a log-normal with a sigma of 1. Squaring doubles a
    /// relative error, hence the 4. The cap keeps an odd mixture from making rounds endless.
    pub(super) fn variance(self) -> f64 {
        (4.0 * (self.sum / self.count / self.typical() - 1.0)).clamp(0.0, 2.0)
    }

    /// The relative standard error of `typical`, given the `variance` of one attempt.
    pub(super) fn error(self, variance: f64) -> f64 {
        sqrt(variance / self.count).max(LEAST_ERROR)
    }
}

/// Good to six decimal places, for a ratio below a million. `f64::sqrt` needs `std`.
pub(super) fn sqrt(ratio: f64) -> f64 {
    ((ratio * 1e12) as u64).isqrt() as f64 / 1e6
}
