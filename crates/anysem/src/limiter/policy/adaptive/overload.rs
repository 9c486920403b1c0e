//! The response to timeouts and `Feedback::overloaded`.

use super::round::Round;
use super::sample::Sample;

/// After an overload the limit gains one slot for this many successes, so a server that refuses
/// whatever is beyond its capacity refuses about one call in so many.
const SUCCESSES_PER_SLOT: f64 = 30.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Overloads {
    /// The attempts with a lower number than this can together take the limit down to `floor`.
    first_of_next_wave: u64,
    floor: f64,
    in_this_round: bool,
    /// Successes still to come before the limit may climb freely.
    successes_owed: f64,
}

impl Overloads {
    /// Takes away the attempt's share of `limit`, but at most half of it in one round trip.
    pub(super) fn cut(&mut self, limit: f64, sample: &Sample) -> f64 {
        if sample.number >= self.first_of_next_wave {
            (self.first_of_next_wave, self.floor) = (sample.next_number, limit / 2.0);
        }
        (self.in_this_round, self.successes_owed) = (true, SUCCESSES_PER_SLOT);
        let share = sample.weight as f64 * (limit / sample.load as f64).max(1.0);
        (limit - share).max(self.floor.min(limit))
    }

    /// Ends a round. If overloads were recent, returns the most that the limit may gain by it.
    pub(super) fn end_round(&mut self, round: &Round) -> Option<f64> {
        let are_recent = self.successes_owed > 0.0;
        if !core::mem::take(&mut self.in_this_round) {
            self.successes_owed -= round.latency.count();
        }
        are_recent.then(|| round.slots() / SUCCESSES_PER_SLOT)
    }
}
