//! Tells a key's own overloads, as from its quota at the server, from those of the whole server.

use super::Sample;
use crate::limiter::demand::Key;
use crate::rate::time::{Nanos, SECOND};

#[derive(Clone, Debug)]
pub(super) struct Suspects {
    /// The keys that are overloaded most. One with a score of 1 or more is a suspect.
    scores: [(Key, f64); 8],
    /// A key with a clean record that has just been served, and until when that counts.
    witness: (Key, Nanos),
}

impl Suspects {
    pub(super) fn new() -> Self {
        Self {
            scores: [(Key::NONE, 0.0); 8],
            witness: (Key::NONE, 0),
        }
    }

    fn score(&mut self, key: Key) -> Option<&mut f64> {
        self.scores
            .iter_mut()
            .find(|it| it.0 == key)
            .map(|it| &mut it.1)
    }

    pub(super) fn note_success(&mut self, key: Key, sample: &Sample) {
        match self.score(key) {
            Some(score) if *score > 0.0 => *score -= step(sample) / 4.0,
            _ => {
                let span = sample.latency.max(SECOND).saturating_mul(30);
                self.witness = (key, sample.now.saturating_add(span));
            }
        }
    }

    /// Whether this overload is the key's own: it is a suspect, and the server serves another well.
    pub(super) fn excuses(&mut self, key: Key, sample: &Sample) -> bool {
        if key == self.witness.0 {
            self.witness.1 = 0;
        }
        let is_own = sample.now < self.witness.1 && self.score(key).is_some_and(|it| *it >= 1.0);
        if is_own {
            self.accuse(key, sample);
        }
        is_own
    }

    pub(super) fn accuse(&mut self, key: Key, sample: &Sample) {
        if let Some(score) = self.score(key) {
            *score = (*score + step(sample)).min(2.0);
        } else {
            self.scores.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
            self.scores[0] = (key, step(sample));
        }
    }
}

/// A limit that is a little too high brings a burst of overloads, which may all befall one key. So
/// the higher the load, the more it takes to make a suspect.
fn step(sample: &Sample) -> f64 {
    4.0 / (3.0 + sample.load)
}
