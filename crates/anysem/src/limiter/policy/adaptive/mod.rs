//! The adaptive limit: samples in, a limit out. No clock, no lock.
//!
//! It controls by delay, as TCP Vegas does, and measures the unloaded latency by draining the
//! server's queue, as BBR does.
//!
//! 1. Successful attempts are gathered in a [`Round`] of a few round trips.
//! 2. After each round the limit moves so as to hold latency a little above the [`Baseline`].
//!    While the server seems to have room, the steps grow until they double the limit.
//! 3. The baseline comes only from rounds that are known to be unloaded: at the floor, on the way
//!    up, or in a [`Probe`]. So lasting overload cannot raise it.
//! 4. [`Overloads`] cut the limit at once, without waiting for a round.
//!
//! The numbers were tuned together in simulation. Try a change to any of them on a few hundred
//! seeds of the `adaptive` benchmark.

mod baseline;
mod latency;
mod overload;
mod probe;
mod round;
mod sample;

use core::mem;
use core::ops::RangeInclusive;

use baseline::{Baseline, Comparison};
use latency::sqrt;
use overload::Overloads;
use probe::{Probe, TOLERANCE, Verdict};
use round::{Precision, Round};
use sample::Sample;

use super::ending::{Ending, Start};
use super::lack::Lack;
use crate::limiter::demand::Demand;
use crate::limiter::error::Error;
use crate::limiter::feedback::Load;
use crate::limiter::stats::Outcome;
use crate::rate::time::{NEVER, Nanos};

/// Finds the limit that keeps a server busy without queueing inside it.
#[derive(Clone, Debug, Default)]
pub(crate) struct AdaptiveLimit {
    min: usize,
    max: usize,
    /// The limit apart from probes. It keeps fractions, so that small corrections add up.
    estimate: f64,
    /// The share by which the estimate grows after a round that suggests room, from 0 to 1.
    growth: f64,
    round: Round,
    previous: Round,
    /// `None` until the first round ends.
    baseline: Option<Baseline>,
    probe: Option<Probe>,
    estimate_after_probe: f64,
    round_trips_to_probe: f64,
    overloads: Overloads,
    /// The limit has held a job back since the last sample.
    had_demand: bool,
    /// The least time between two starts.
    spacing: Nanos,
    last_start: Nanos,
    /// An attempt with a lower number says nothing about latency at the present limit.
    first_since_change: u64,
    /// An attempt with a lower number was overloaded at a higher limit, if at all.
    first_since_cut: u64,
}

impl AdaptiveLimit {
    pub(crate) fn new(range: RangeInclusive<usize>) -> Self {
        let (min, max) = range.into_inner();
        Self {
            min,
            max,
            estimate: min as f64,
            estimate_after_probe: min as f64,
            growth: 1.0,
            ..Self::default()
        }
    }

    pub(super) fn limit(&self) -> usize {
        let rounded = (self.estimate + 0.5) as usize;
        let limit = self.probe.map_or(rounded, |probe| probe.limit.min(rounded));
        limit.clamp(self.min, self.max)
    }

    pub(super) fn max(&self) -> usize {
        self.max
    }

    /// Goes on adapting from `limit`, or from the nearest end of the range.
    pub(super) fn set_limit(&mut self, limit: usize, next_number: u64) -> usize {
        self.set_estimate(limit as f64);
        (self.round, self.probe, self.overloads) = Default::default();
        (self.first_since_change, self.first_since_cut) = (next_number, next_number);
        self.limit()
    }

    pub(super) fn note_demand(&mut self) {
        self.had_demand = true;
    }

    /// Whether the spacing of starts holds a job back, while `offered` slots are on offer.
    pub(super) fn lack(&self, offered: usize, now: Nanos) -> Option<Lack> {
        let until = if offered > 0 {
            NEVER
        } else {
            self.last_start + self.spacing
        };
        (self.spacing > 0 && until > now).then_some(Lack::Pause { until })
    }

    pub(super) fn start(&mut self, now: Nanos) {
        self.last_start = now;
    }

    /// Takes note of an attempt that ends while `load` slots are taken, and returns the limit.
    pub(super) fn learn(
        &mut self,
        demand: &Demand,
        start: &Start,
        ending: &Ending<'_>,
        load: usize,
    ) -> usize {
        let overloaded = match (ending.report.load, ending.outcome) {
            (Some(Load::Overloaded), _) | (None, Outcome::Error(Error::TimedOut)) => true,
            (None, Outcome::Succeeded) => false,
            // An error often comes back at once, so its latency says nothing about load.
            (Some(Load::Ignored | Load::Hurried) | None, _) => return self.limit(),
        };
        let jobs_wait_for_slots = mem::take(&mut self.had_demand);
        self.record(Sample {
            number: start.number,
            next_number: ending.next_number,
            latency: ending.latency(start),
            weight: demand.weight,
            load: start.load.max(load),
            jobs_wait_for_slots,
            overloaded,
        });
        self.limit()
    }

    fn record(&mut self, sample: Sample) {
        // A job that is heavier than the limit runs alone, so its weight is a floor too.
        let is_above_floor = sample.load > sample.weight.max(self.min);
        if sample.overloaded {
            if sample.number >= self.first_since_cut {
                self.back_off(&sample, is_above_floor);
            }
        } else if sample.number >= self.first_since_change {
            self.round.add(&sample, is_above_floor);
            if self.round_is_complete() {
                self.end_round(sample.next_number);
            }
        }
    }

    fn set_estimate(&mut self, estimate: f64) {
        self.estimate = estimate.clamp(self.min as f64, self.max as f64);
    }

    fn is_climbing(&self) -> bool {
        self.growth >= 0.5
    }

    fn back_off(&mut self, sample: &Sample, is_above_floor: bool) {
        let estimate = self.overloads.cut(self.estimate, sample);
        self.set_estimate(estimate);
        self.growth = 0.0;
        if !is_above_floor && self.limit() <= sample.load.max(self.min) {
            // This is an outage, which says nothing of the capacity after it. Start afresh.
            (self.growth, self.overloads) = (1.0, Overloads::default());
        }
    }

    fn round_is_complete(&self) -> bool {
        let round = &self.round;
        if !round.has_latency() {
            return false;
        }
        let Some(baseline) = &self.baseline else {
            return round.is_complete(Precision::First, round.latency.variance());
        };
        round.is_complete(Precision::Normal, baseline.variance())
            || (self.probe.is_none()
                && round.is_complete(Precision::Rough, baseline.variance())
                && (self.is_climbing() || baseline.compare(round).is_surely_over_target()))
    }

    fn end_round(&mut self, next_number: u64) {
        let old_limit = self.limit();
        let round = mem::take(&mut self.round);
        let is_first = self.baseline.is_none();
        let mut baseline = (self.baseline.take()).unwrap_or_else(|| Baseline::new(round.latency));
        let mut seen = baseline.compare(&round);
        baseline.observe(round.latency);

        if let Some(probe) = self.probe.take() {
            self.follow(probe.judge(&round, &self.previous, seen, &mut baseline));
        } else {
            if !is_first && !round.is_above_floor {
                baseline.update(round.latency, TOLERANCE);
                seen.ratio = 1.0;
            } else if self.shows_previous_was_unloaded(&round, seen) && baseline.error() > 0.05 {
                baseline.merge(self.previous.latency);
            }
            self.steer(&round, seen, baseline.variance());
            self.consider_probe(&round, seen, &baseline, is_first);
        }

        (self.baseline, self.previous) = (Some(baseline), round);
        if self.limit() == old_limit {
            self.round = Round::steady();
            return;
        }
        self.first_since_change = next_number;
        if self.limit() < old_limit {
            self.first_since_cut = next_number;
        }
    }

    /// If a much higher load is still under the target, the one before it met no queue.
    fn shows_previous_was_unloaded(&self, round: &Round, seen: Comparison) -> bool {
        let has_risen = self.previous.is_above_floor && round.load() >= 1.5 * self.previous.load();
        self.is_climbing() && has_risen && !seen.is_over_target()
    }

    fn steer(&mut self, round: &Round, seen: Comparison, variance: f64) {
        // Behind a queue, latency is in proportion to the limit. The root goes half of the way.
        let mut change = self.estimate * (sqrt(seen.target / seen.ratio).clamp(0.5, 2.0) - 1.0);
        if seen.suggests_room() {
            if round.load() > self.previous.load() + 0.5 {
                self.growth = (2.0 * self.growth).clamp(0.2, 1.0);
            }
            // Noisy rounds are long, so a small limit gains more of a slot by each.
            let least = 0.2 + 0.3 * sqrt(variance);
            change = change.max(self.estimate * self.growth).max(least);
        } else if seen.is_surely_over_target() {
            self.growth = 0.0;
        } else {
            self.growth *= if seen.is_over_target() { 0.25 } else { 0.8 };
        }
        if let Some(most) = self.overloads.end_round(round) {
            (change, self.growth) = (change.min(most), 0.0);
        }
        // A limit that holds nothing back has not been tried, so only a clear excess moves it.
        if round.is_saturated || seen.is_surely_over_target() {
            self.set_estimate(self.estimate + change);
        }
    }

    fn consider_probe(
        &mut self,
        round: &Round,
        seen: Comparison,
        baseline: &Baseline,
        is_first: bool,
    ) {
        self.round_trips_to_probe -= round.round_trips();
        let has_fallen =
            seen.is_over_target() && self.estimate + 1.0 < 0.65 * self.estimate_after_probe;
        let has_risen = self.estimate > 1.4 * self.estimate_after_probe + 0.5;
        let is_due = seen.suggests_queue() && (has_risen || self.round_trips_to_probe <= 0.0);
        let is_in_doubt = !self.is_climbing() && (is_due || seen.is_surely_under_baseline());
        // The first round is above the floor only after `set_limit`, and may have met a queue.
        if round.is_saturated && round.is_above_floor && (is_first || has_fallen || is_in_doubt) {
            self.probe = Some(Probe::after(round, baseline, has_fallen));
        }
    }

    fn follow(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Deeper(probe) => self.probe = Some(probe),
            Verdict::Done {
                new_limit,
                round_trips_to_next,
            } => {
                if let Some(limit) = new_limit {
                    self.set_estimate(limit.min(self.estimate.max(self.estimate_after_probe)));
                }
                self.estimate_after_probe = self.estimate;
                (self.growth, self.round_trips_to_probe) = (0.0, round_trips_to_next);
            }
        }
    }
}
