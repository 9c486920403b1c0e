//! The adaptive limit: ended attempts in, a limit out. No clock, no lock.
//!
//! The limit is the lower of two levels, which count slots and keep fractions:
//!
//! - The [`Estimate`] follows latency, for a server that queues what it cannot do at once.
//! - The [`Ceiling`] follows overloads, for a server that refuses or drops it. Those of a single key
//!   ([`Suspects`]) and those that come whatever the load ([`strays`]) do not count. Below the
//!   range's minimum, it spaces the starts out.
//!
//! The numbers were tuned together in simulation. Try a change to any of them on a few hundred
//! seeds of the `adaptive` benchmark, and of the tests in `traffic/overload.rs`.

mod ceiling;
mod estimate;
mod latency;
mod round;
mod strays;
mod suspects;
#[cfg(all(test, not(loom)))]
mod tests;

use core::mem;
use core::ops::RangeInclusive;

use ceiling::Ceiling;
use estimate::Estimate;
use suspects::Suspects;

use super::ending::{Ending, Start};
use super::lack::Lack;
use crate::limiter::demand::{Demand, Key};
use crate::limiter::error::Error;
use crate::limiter::feedback::Load;
use crate::limiter::stats::Outcome;
use crate::rate::time::{NEVER, Nanos, SECOND};

const LONGEST_SPACING: Nanos = 5 * SECOND;

/// An attempt that says something about the load.
struct Sample {
    end: End,
    number: u64,
    /// The number that the next attempt to start will get.
    next_number: u64,
    latency: Nanos,
    weight: f64,
    /// The slots in use as it began or as it ended, whichever were more.
    load: f64,
    load_at_end: f64,
    now: Nanos,
    /// The time since the sample before it. Never zero.
    gap: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Success,
    Overload,
    /// Its caller ran out of time, having spent most of it in the limiter's queue.
    Late,
}

/// Finds the limit that keeps a server busy without queueing inside it.
#[derive(Clone, Debug)]
pub(crate) struct AdaptiveLimit {
    min: usize,
    max: usize,
    estimate: Estimate,
    ceiling: Ceiling,
    suspects: Suspects,
    /// The unloaded latency, or the last one until that is known.
    round_trip: Nanos,
    last_start: Nanos,
    last_sample: Nanos,
}

impl AdaptiveLimit {
    pub(crate) fn new(range: RangeInclusive<usize>) -> Self {
        let (min, max) = range.into_inner();
        Self {
            min,
            max,
            estimate: Estimate::new(min as f64, max as f64),
            ceiling: Ceiling::new(),
            suspects: Suspects::new(),
            round_trip: 0,
            last_start: 0,
            last_sample: 0,
        }
    }

    fn level(&self) -> f64 {
        self.estimate.level().min(self.ceiling.level())
    }

    pub(super) fn limit(&self) -> usize {
        ((self.level() + 0.5) as usize).clamp(self.min, self.max)
    }

    pub(super) fn max(&self) -> usize {
        self.max
    }

    /// Goes on adapting from `limit`, or from the nearest end of the range.
    pub(super) fn set_limit(&mut self, limit: usize, next_number: u64) -> usize {
        self.estimate.set(limit as f64, next_number);
        self.ceiling = Ceiling::for_guess(next_number);
        self.limit()
    }

    /// The limit has turned a job away, or keeps one waiting.
    pub(super) fn note_demand(&mut self) {
        self.estimate.note_demand(self.limit() as f64);
    }

    /// Whether the spacing of starts holds a job back, while `offered` slots are on offer.
    pub(super) fn lack(&self, offered: usize, now: Nanos) -> Option<Lack> {
        let level = self.ceiling.level();
        if level >= self.min as f64 {
            return None;
        }
        // By Little's law, this keeps `level` attempts running on average.
        let spacing = LONGEST_SPACING.min((self.round_trip as f64 / level) as Nanos);
        let until = if offered > 0 {
            NEVER
        } else {
            self.last_start.saturating_add(spacing)
        };
        (until > now).then_some(Lack::Pause { until })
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
        let latency = ending.latency(start);
        let end = match (ending.report.load, ending.outcome) {
            (Some(Load::Overloaded), _) | (None, Outcome::Error(Error::TimedOut)) => End::Overload,
            (None, Outcome::Succeeded) => End::Success,
            (None, Outcome::Cancelled) | (Some(Load::Hurried), _) if start.waited > latency => {
                End::Late
            }
            // An error often comes back at once, so its latency says nothing about load.
            _ => return self.limit(),
        };
        let unloaded = self.estimate.baseline().unwrap_or(latency);
        self.round_trip = unloaded.max(SECOND / 1000);
        let sample = Sample {
            end,
            number: start.number,
            next_number: ending.next_number,
            // One that was cut short would have needed at least the usual time.
            latency: if end == End::Late {
                latency.max(unloaded)
            } else {
                latency
            },
            weight: demand.weight as f64,
            load: load.max(start.load) as f64,
            load_at_end: load as f64,
            now: ending.now,
            gap: ending
                .now
                .saturating_sub(mem::replace(&mut self.last_sample, ending.now))
                .max(1),
        };
        if end == End::Overload {
            self.back_off(demand.key, &sample);
            return self.limit();
        }
        let limit = self.limit() as f64;
        if end == End::Success {
            self.suspects.note_success(demand.key, &sample);
            self.ceiling.note_success(&sample);
        }
        self.estimate.learn(&sample, limit);
        self.limit()
    }

    fn back_off(&mut self, key: Key, sample: &Sample) {
        if self.suspects.excuses(key, sample) {
            // Its start did not load the server, so the others need not keep their distance.
            self.last_start = 0;
        } else if self.estimate.began_before_probe(sample) || self.ceiling.excuses(sample) {
            self.estimate.note_waste(sample);
        } else {
            self.suspects.accuse(key, sample);
            let bottom = self.round_trip as f64 / LONGEST_SPACING as f64;
            self.ceiling
                .cut(sample, self.level(), bottom.min(self.min as f64));
        }
    }
}
