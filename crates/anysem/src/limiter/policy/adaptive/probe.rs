//! A round or more at a lowered limit, to measure the baseline.

use super::baseline::{Baseline, Comparison};
use super::round::Round;

/// How many standard errors a measurement may be from the baseline and still be put down to chance.
pub(super) const TOLERANCE: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub(super) limit: usize,
    /// The highest of its rounds and of the one before them.
    throughput: f64,
    /// High latency had been pushing the limit down, so the server may have become slower.
    follows_fall: bool,
    baseline_before: f64,
}

pub(super) enum Verdict {
    /// There may still be a queue in the server.
    Deeper(Probe),
    Done {
        /// The limit that suits the new baseline, if that is far from the old.
        new_limit: Option<f64>,
        round_trips_to_next: f64,
    },
}

impl Probe {
    pub(super) fn after(round: &Round, baseline: &Baseline, follows_fall: bool) -> Self {
        Self {
            limit: half_the_load(round),
            throughput: round.throughput(),
            follows_fall,
            baseline_before: baseline.typical(),
        }
    }

    /// Judges its `round`, and corrects the baseline by it.
    pub(super) fn judge(
        self,
        round: &Round,
        previous: &Round,
        seen: Comparison,
        baseline: &mut Baseline,
    ) -> Verdict {
        let throughput = self.throughput.max(round.throughput());
        // A queue of our own makes this up to 2, and a server with none leaves it at 1.
        let relief = previous.latency.typical() / round.latency.typical();
        let is_new_low = seen.is_surely_under_baseline();
        let is_draining = (is_new_low && relief > 1.08) || (seen.is_over_target() && relief > 1.35);
        if is_draining && round.is_above_floor {
            if is_new_low {
                baseline.replace(round.latency);
            }
            return Verdict::Deeper(Self {
                limit: half_the_load(round),
                throughput,
                ..self
            });
        }

        let confirms_slowdown = self.follows_fall && seen.ratio > 1.0;
        baseline.update(
            round.latency,
            if confirms_slowdown { 0.8 } else { TOLERANCE },
        );
        let found_queue = relief > 1.04;
        if !found_queue && previous.latency.typical() > baseline.typical() {
            // The cut changed nothing, so the round before it was unloaded too.
            baseline.merge(previous.latency.faded_to(round.latency.count()));
        }
        baseline.note_probe(throughput);

        let (old, new) = (self.baseline_before, baseline.typical());
        let has_moved = (new / old).max(old / new) > 1.12;
        // Spacing probes by their own length bounds the share of time that they take.
        let spacing = if has_moved || !found_queue || baseline.error() > 0.1 {
            5.0
        } else if baseline.is_suspect() {
            10.0
        } else {
            32.0
        };
        Verdict::Done {
            new_limit: has_moved.then_some(throughput * new * seen.target),
            round_trips_to_next: spacing * round.round_trips(),
        }
    }
}

fn half_the_load(round: &Round) -> usize {
    // A mean load just short of an even number counts as that number.
    (round.load() / 2.0 + 0.25) as usize
}
