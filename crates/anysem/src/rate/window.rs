//! The starts of the last period, in constant space.
//!
//! An exact log would need an entry for every start. This one sums up each eighth of a period, and
//! answers with the latest moment at which a token can have been spent. So it may hold a start
//! back too long, but never lets one go too soon.

use super::schedule::{Pace, Time};

const SLICES_PER_PERIOD: usize = 8;

#[derive(Clone, Copy)]
struct Slice {
    tokens: u64,
    last_start: Time,
    /// When these tokens would be paid off, had each start waited for the one before to be.
    /// Counting back from here at the pace dates evenly spaced starts exactly, where `last_start`
    /// alone would make them leave the window in a clump.
    paid_off_at: Time,
}

impl Slice {
    const EMPTY: Self = Self {
        tokens: 0,
        last_start: 0,
        paid_off_at: 0,
    };

    /// The latest moment at which the `nth` newest token, counting from 1, can have been spent.
    fn spent_by(&self, nth: u64, pace: Pace) -> Time {
        if self.paid_off_at == Time::MAX {
            return self.last_start;
        }
        (self.last_start).min(self.paid_off_at - pace.time_to_gain(nth))
    }

    fn has_left_window(&self, now: Time, pace: Pace) -> bool {
        self.tokens == 0 || self.last_start + pace.period <= now
    }
}

pub(super) struct Window {
    /// Newest first. A period can overlap one slice more than it is long.
    slices: [Slice; SLICES_PER_PERIOD + 1],
    newest_began_at: Time,
}

impl Window {
    pub(super) const fn new() -> Self {
        Self {
            slices: [Slice::EMPTY; SLICES_PER_PERIOD + 1],
            newest_began_at: 0,
        }
    }

    pub(super) fn last_start(&self) -> Time {
        self.slices[0].last_start
    }

    /// The moment from which the window holds no more than `tokens`.
    pub(super) fn down_to(&self, mut tokens: u64, pace: Pace) -> Time {
        for slice in &self.slices {
            if slice.tokens > tokens {
                return slice.spent_by(tokens + 1, pace) + pace.period;
            }
            tokens -= slice.tokens;
        }
        0
    }

    pub(super) fn record(&mut self, now: Time, cost: u32, pace: Pace) {
        let newest_is_over = now >= self.newest_began_at + pace.period / SLICES_PER_PERIOD as Time;
        // Only after the period was made longer can the oldest slice still be needed here.
        if newest_is_over && self.slices[SLICES_PER_PERIOD].has_left_window(now, pace) {
            self.slices.copy_within(..SLICES_PER_PERIOD, 1);
            self.slices[0] = Slice::EMPTY;
            self.newest_began_at = now;
        }
        let newest = &mut self.slices[0];
        newest.tokens = newest.tokens.saturating_add(cost.into());
        newest.last_start = now;
        newest.paid_off_at =
            (newest.paid_off_at.max(now)).saturating_add(pace.time_to_gain(cost.into()));
    }

    /// Stops dating the recorded tokens by the pace, because it has changed.
    pub(super) fn forget_pace(&mut self) {
        for slice in &mut self.slices {
            slice.paid_off_at = Time::MAX;
        }
    }
}
