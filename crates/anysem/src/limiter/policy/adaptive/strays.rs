//! The overloads that come whatever the load, and so must not lower the limit.
//!
//! Successes earn credit, and an overload that finds some is a stray. How much they earn is measured
//! in a trial, at a load that the server is known to bear.

/// So many strays for each success are assumed, whatever a trial has seen.
const LEAST_ODDS: f64 = 0.07;
/// Halving the load at least halves the odds of the overloads that it causes. So with a factor
/// below 2, a trial cannot excuse those.
const ALLOWANCE: f64 = 1.8;

#[derive(Clone, Debug, Default)]
pub(super) struct Strays {
    /// How many there are for each success.
    odds: f64,
    /// So many more overloads may pass as strays.
    credit: f64,
    overloads_in_a_row: f64,
    trial: Option<Trial>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    successes: f64,
    /// A run counts once, so that an outage does not pass for many strays.
    runs_of_overloads: f64,
    /// The worth of the successes since the last overload.
    calm: f64,
}

impl Strays {
    /// With some credit, so that an early stray does not end the first climb.
    pub(super) fn new() -> Self {
        Self {
            credit: 3.0,
            ..Self::default()
        }
    }

    pub(super) fn note_success(&mut self, load: f64) {
        // What a trial saw fades over some hundred round trips, or ten thousand calls.
        self.odds *= 1.0 - 0.002 / (25.0 + load);
        let odds = self.odds.max(LEAST_ODDS);
        // Enough is saved for a chance cluster, but not for a real overload.
        self.credit = (self.credit + ALLOWANCE * odds).min(odds * (45.0 + load));
        self.overloads_in_a_row = 0.0;
    }

    pub(super) fn begin_trial(&mut self) {
        self.trial = Some(Trial::default());
    }

    /// Counts a success at the trial's load, and returns whether a trial goes on after it.
    pub(super) fn add_to_trial(&mut self, load: f64, worth: f64) -> bool {
        let Some(trial) = &mut self.trial else {
            return false;
        };
        (trial.successes, trial.calm) = (trial.successes + 1.0, trial.calm + worth);
        if trial.successes.max(trial.calm) < 30.0 + 6.0 * load {
            return true;
        }
        // A trial is short, and one that sees too few brings another at half the load. So round up.
        let share = (trial.runs_of_overloads / trial.successes + 0.035).min(0.75);
        // One lucky trial does not undo the last.
        (self.odds, self.trial) = ((share / (1.0 - share)).max(0.7 * self.odds), None);
        false
    }

    /// Counts an overload, and returns whether it is a stray. In a trial all are, short of an outage.
    pub(super) fn include(&mut self, load: f64) -> bool {
        self.overloads_in_a_row += 1.0;
        if let Some(trial) = self.trial.as_mut().filter(|it| it.calm > 0.0) {
            (trial.runs_of_overloads, trial.calm) = (trial.runs_of_overloads + 1.0, 0.0);
        }
        self.trial
            .take_if(|_| self.overloads_in_a_row > 10.0 + load);
        let has_credit = self.credit >= 1.0;
        self.credit -= f64::from(has_credit);
        has_credit || self.trial.is_some()
    }
}
