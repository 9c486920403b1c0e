//! The ceiling that overloads put on the limit.
//!
//! An overload lowers it at once. Successes take it back to a little below where the overloads
//! began, hold it there for a while, and then raise it faster and faster.
//!
//! A *setback* is the first overload after a success at the lowered level. If setback follows
//! setback, lowering the load does not seem to help, and a trial measures the [`Strays`].

use super::Sample;
use super::latency::sqrt;
use super::strays::Strays;
use crate::rate::time::Nanos;

/// Successes take it back to this share of the level of the last setback.
const RESUMED: f64 = 0.8;
/// It then holds for so many successes, and two round trips.
const HOLD: f64 = 80.0;
/// What a success adds grows by this part of a slot with each further hold's length.
const ACCELERATION: f64 = 0.15;
const SETBACKS_BEFORE_TRIAL: u32 = 5;

#[derive(Clone, Debug, Default)]
pub(super) struct Ceiling {
    /// Infinite until an overload counts.
    level: f64,
    resume_at: f64,
    /// The successes since the last cut, and how many of them it holds for.
    calm: f64,
    hold: f64,
    successes: f64,
    /// An attempt with a lower number began before the last setback.
    first_since_setback: u64,
    streak: Streak,
    /// The attempts with a lower number than this can together take it down to `floor`.
    first_of_next_wave: u64,
    floor: f64,
    strays: Strays,
}

/// Setbacks that each came before the hold after the last had ended.
#[derive(Clone, Copy, Debug, Default)]
struct Streak {
    setbacks: u32,
    began_at: Nanos,
    /// The slot time of its successes.
    served: f64,
}

impl Ceiling {
    /// With no success yet, overloads are an outage and no setback, so recovery has no bound.
    pub(super) fn new() -> Self {
        Self {
            level: f64::INFINITY,
            resume_at: f64::INFINITY,
            hold: 1.0,
            floor: f64::INFINITY,
            strays: Strays::new(),
            ..Self::default()
        }
    }

    /// For a limit that the user has set. Its very first overload is a setback, unless that attempt
    /// has a lower number than `first`.
    pub(super) fn for_guess(first: u64) -> Self {
        Self {
            calm: 1.0,
            first_since_setback: first,
            first_of_next_wave: first,
            strays: Strays::default(),
            ..Self::new()
        }
    }

    pub(super) fn level(&self) -> f64 {
        self.level
    }

    pub(super) fn note_success(&mut self, sample: &Sample) {
        // Spaced starts are few, so each counts for more, or recovery would take many minutes.
        let worth = 1.0 / sqrt(self.level.clamp(1e-4, 1.0));
        let is_fresh = sample.number >= self.first_since_setback;
        self.successes += 1.0;
        self.strays.note_success(sample.load);
        if !is_fresh || self.strays.add_to_trial(sample.load, worth) {
            return;
        }
        self.streak.served += sample.weight * sample.latency as f64;
        self.calm += worth;
        let resumed = (self.level + sample.weight).min(self.resume_at);
        let gain = (ACCELERATION * (self.calm / self.hold - 1.0)).clamp(0.0, 1.0);
        self.level = resumed.max(self.level + gain * self.level.min(sample.weight));
    }

    /// Whether this overload passes as a stray.
    pub(super) fn excuses(&mut self, sample: &Sample) -> bool {
        self.strays.include(sample.load)
    }

    /// Takes the attempt's share off `level`, but at most half of it in one round trip.
    pub(super) fn cut(&mut self, sample: &Sample, level: f64, bottom: f64) {
        if self.calm > 0.0 && sample.number >= self.first_since_setback {
            self.note_setback(sample, (RESUMED * level).max(bottom));
        }
        self.calm = 0.0;
        if self.streak.setbacks == SETBACKS_BEFORE_TRIAL {
            // Half of the load that the server has been serving cannot overload it.
            let served = self.streak.served / (sample.now - self.streak.began_at + 1) as f64;
            self.level = (served / 2.0).min(level).max(bottom);
            self.streak = Streak::default();
            return self.strays.begin_trial();
        }
        // A young limiter has little evidence, and soon tries again.
        self.hold = (2.0 + self.successes).min(HOLD + 2.0 * sample.load);
        if sample.number >= self.first_of_next_wave {
            // Below one slot, each attempt is a round trip of its own, and so weak evidence.
            let kept = if level > 1.0 { 0.5 } else { 0.75 };
            (self.first_of_next_wave, self.floor) =
                (sample.next_number, (kept * level).max(bottom));
        }
        let share = sample.weight * (level / sample.load).max(1.0);
        self.level = (level - share).max(self.floor.min(level));
    }

    fn note_setback(&mut self, sample: &Sample, resume_at: f64) {
        (self.resume_at, self.first_since_setback) = (resume_at, sample.next_number);
        if self.calm > self.hold || self.streak.setbacks == 0 {
            self.streak = Streak {
                began_at: sample.now,
                ..Streak::default()
            };
        }
        self.streak.setbacks += 1;
    }
}
