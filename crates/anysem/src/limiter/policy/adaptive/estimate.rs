//! The limit that latency calls for.
//!
//! It controls by delay, as TCP Vegas does: after each [`Round`] it moves so as to hold latency a
//! little above the *baseline*, which is the server's unloaded latency. It measures that by draining
//! the server's queue, as BBR does, so lasting overload cannot raise it.

use core::ops::Range;

use super::latency::{Comparison, Latency, sqrt};
use super::round::Round;
use super::{End, Sample};
use crate::rate::time::Nanos;

/// The least length of a round, in round trips. They are short on the first climb.
const ROUND: f64 = 1.4;
const STARTING_ROUND: f64 = 0.6;
/// The time between two probes, in lengths of the first. That bounds the share that they take.
const PROBE_INTERVAL: f64 = 60.0;
/// A limit that has left this range around its value at the last probe calls for one at once.
const STEADY: Range<f64> = 0.57..1.15;
/// Beside a new probe, all earlier ones weigh as so many attempts at most.
const MEMORY: f64 = 40.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    /// Each success adds a slot, so the limit doubles in a round trip, until latency rises.
    #[default]
    Starting,
    Steering,
    /// The limit is lowered to this for a round, to measure the baseline.
    Probing(f64),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Estimate {
    min: f64,
    max: f64,
    /// The limit apart from probes. It keeps fractions, so that small corrections add up.
    slots: f64,
    phase: Phase,
    round: Round,
    baseline: Option<Latency>,
    /// The lowest baseline that a probe has left.
    lowest: Option<f64>,
    /// The share by which it grew after the last round, if the server seemed to have room.
    growth: f64,
    /// The most slots that have lately stood idle on average.
    idle: f64,
    /// Demand justifies growth up to this.
    wanted: f64,
    slots_at_probe: f64,
    round_trips_to_probe: f64,
}

impl Estimate {
    pub(super) fn new(min: f64, max: f64) -> Self {
        Self {
            min,
            max,
            slots: min,
            ..Self::default()
        }
    }

    pub(super) fn level(&self) -> f64 {
        match self.phase {
            Phase::Probing(level) => level,
            Phase::Starting | Phase::Steering => self.slots,
        }
    }

    pub(super) fn baseline(&self) -> Option<Nanos> {
        self.baseline.map(|it| it.typical() as Nanos)
    }

    /// Such an attempt met a higher load than the probe's, so its overload must not cut that.
    pub(super) fn began_before_probe(&self, sample: &Sample) -> bool {
        matches!(self.phase, Phase::Probing(_)) && sample.number < self.round.first
    }

    pub(super) fn set(&mut self, slots: f64, next_number: u64) {
        self.slots = slots.clamp(self.min, self.max);
        (self.phase, self.round) = (Phase::Steering, Round::after_change(next_number));
    }

    pub(super) fn note_demand(&mut self, limit: f64) {
        self.round.had_demand = true;
        self.wanted = (2.0 * limit).min(self.max);
    }

    /// For an overload that says nothing about the load, but took up its slots.
    pub(super) fn note_waste(&mut self, sample: &Sample) {
        self.round.wasted_slot_time += sample.weight * sample.latency as f64;
    }

    fn move_to(&mut self, slots: f64) {
        self.slots = slots.clamp(self.min, self.slots.max(self.wanted));
    }

    /// `limit` is the one in force, which the ceiling may have lowered.
    pub(super) fn learn(&mut self, sample: &Sample, limit: f64) {
        if self.phase == Phase::Starting
            && sample.end == End::Success
            && !self.is_slow(sample.latency as f64)
        {
            self.move_to(self.slots + sample.weight);
        }
        self.round.add(sample);
        if !self.round_is_complete() {
            return;
        }
        let (old_level, round) = (self.level(), self.round);
        // A job that is heavier than the limit runs alone, so its weight is a floor too.
        self.end_round(&round, limit, self.min.max(sample.weight));
        let is_unchanged = (-0.35..0.35).contains(&(self.level() - old_level));
        self.round = if is_unchanged || self.phase == Phase::Starting {
            Round::default()
        } else {
            Round::after_change(sample.next_number)
        };
    }

    /// Whether a single attempt would seldom take so long on an unloaded server.
    fn is_slow(&self, latency: f64) -> bool {
        self.baseline
            .is_some_and(|it| latency > it.typical() * (1.1 + 1.3 * sqrt(it.variance())))
    }

    /// The more that latencies vary, the more attempts it takes, and the more round trips: the
    /// slowest attempts are still running when a round ends, which makes a short one look quick.
    fn round_is_complete(&self) -> bool {
        let Round {
            round_trips,
            latency,
            ..
        } = self.round;
        let (least_round_trips, least_count) = match (self.phase, self.baseline) {
            // A first baseline that is low by chance would end the climb early.
            (_, None) => (STARTING_ROUND, 10.0),
            (Phase::Starting, _) => (STARTING_ROUND, 0.0),
            // A plain excess needs no more evidence.
            (Phase::Steering, Some(baseline)) if latency.compare(baseline).is_surely_over(1.25) => {
                (ROUND, 0.0)
            }
            (_, Some(baseline)) => (
                ROUND + 15.0 * baseline.variance(),
                45.0 * sqrt(baseline.variance()),
            ),
        };
        round_trips >= least_round_trips && latency.count >= least_count.max(5.0)
    }

    fn end_round(&mut self, round: &Round, limit: f64, floor: f64) {
        match (self.phase, self.baseline) {
            // Only the quickest attempts end, so latency says nothing. Callers need more time.
            _ if round.late > 0.75 * round.latency.count => {
                self.move_to(self.max);
                (self.phase, self.baseline, self.lowest) = Default::default();
            }
            (phase, None) => {
                self.baseline = Some(round.latency);
                // After `set_limit`, the round may have met a queue.
                if phase != Phase::Starting && round.had_demand {
                    self.probe_below(self.slots, floor);
                }
            }
            (Phase::Starting, Some(baseline)) => {
                if round.had_demand && self.is_slow(round.latency.typical()) {
                    // The last doubling has overshot. The rest of the load waits in the server.
                    let at_work = round.load() / round.latency.compare(baseline).ratio;
                    self.move_to(self.slots.min(1.5 * at_work));
                    self.phase = Phase::Steering;
                }
            }
            (Phase::Steering, Some(baseline)) => self.steer(round, baseline, limit, floor),
            (Phase::Probing(level), Some(baseline)) => {
                self.end_probe(round, baseline, level, floor)
            }
        }
    }

    fn end_probe(&mut self, round: &Round, old: Latency, level: f64, floor: f64) {
        // If so, the old baseline included a queue, and so does any limit far above this level.
        let has_drained = old.compare(round.latency).is_surely_over(1.0);
        if has_drained {
            self.move_to(self.slots.min(2.0 * level));
        }
        // The first baseline was measured on the way up, and is only a guess.
        let has_changed =
            self.lowest.is_none() || has_drained || round.latency.compare(old).is_change();
        let baseline = old.followed_by(round.latency, if has_changed { 0.0 } else { MEMORY });
        self.lowest = Some(baseline.typical().min(self.lowest.unwrap_or(f64::MAX)));
        self.baseline = Some(baseline);
        if has_changed && level > floor {
            // There may still be a queue in the server.
            return self.probe_below(level, floor);
        }
        self.round_trips_to_probe = PROBE_INTERVAL * round.round_trips;
        (self.phase, self.slots_at_probe, self.growth) = (Phase::Steering, self.slots, 0.0);
    }

    fn probe_below(&mut self, level: f64, floor: f64) {
        self.phase = Phase::Probing((0.55 * level + 0.25).max(floor));
    }

    fn steer(&mut self, round: &Round, baseline: Latency, limit: f64, floor: f64) {
        let (seen, load) = (round.latency.compare(baseline), round.load());
        // Slots that hang come and go at random, as idle ones do. Only a little of them counts, since
        // they come in lumps and the most is remembered.
        let idle = limit - load + 0.04 * round.wasted_load();
        self.idle = idle.max(0.85 * self.idle);
        let margin = self.margin(seen, baseline, load);

        // Doubt counts in favour of growth: a round at too high a limit costs little and gives a
        // clear signal, while too low a limit gives none.
        let has_room = seen.ratio < 1.0 + margin * (0.7 + 10.0 * seen.error) || load <= floor;
        let factor = if has_room {
            self.growth = (1.5 * self.growth).clamp(0.1, 1.0);
            1.0 + self.growth
        } else {
            self.growth = 0.0;
            // Behind a queue, latency is in proportion to the limit. The root goes half of the way.
            sqrt((1.0 + margin) / seen.ratio).max(0.5)
        };
        // A limit that holds nothing back has not been tried, so only a clear excess moves it.
        if round.had_demand || seen.is_surely_over(1.0 + margin) {
            self.move_to(self.slots * factor);
        }

        self.round_trips_to_probe -= round.round_trips;
        let has_moved = !STEADY.contains(&(self.slots / self.slots_at_probe));
        let is_in_doubt = !has_room || (seen.ratio < 1.0 && seen.is_change());
        if round.had_demand && is_in_doubt && (has_moved || self.round_trips_to_probe <= 0.0) {
            self.probe_below(self.slots, floor);
        }
    }

    /// How far above the baseline it aims to hold latency, as a share of that.
    fn margin(&self, seen: Comparison, baseline: Latency, load: f64) -> f64 {
        // A small limit moves in coarse steps.
        let mut for_steps = 0.025 + 0.4 / load;
        // Clients that each aim above the others' queueing would drive latency up without end.
        if self
            .lowest
            .is_some_and(|lowest| baseline.typical() > 1.3 * lowest)
        {
            for_steps /= 3.0;
        }
        // A target below the true baseline would leave the server idle.
        let for_noise = 0.4 * seen.error;
        // So would random arrivals, which show in idle slots, if none could wait inside it.
        let for_bursts = 2.4 * sqrt(self.idle) * seen.ratio / load;
        for_steps + for_noise + for_bursts
    }
}
