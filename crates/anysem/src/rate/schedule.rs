//! When the next start may go: the pace rule of [`Rate`], joined with its window rule.

use core::time::Duration;

use super::window::Window;
use super::{Rate, TooCostly};

/// A moment or a length of time, in units of 2^-32 ns: fine enough that rounding the gap between
/// tokens does not bend even the highest rate, and wide enough for `Duration::MAX`.
pub(super) type Time = u128;

const NANOSECOND: Time = 1 << 32;

/// The most lateness of a timer that is made up for. Time lost in a longer stall stays lost, so
/// that a stall does not end in a flood.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);

const fn time(duration: Duration) -> Time {
    duration.as_nanos() * NANOSECOND
}

/// A [`Rate`] in units of [`Time`].
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) period: Time,
    per_token: Time,
}

impl Pace {
    const fn of(rate: Rate) -> Self {
        let period = time(rate.period);
        Self {
            period,
            per_token: period / rate.tokens as Time,
        }
    }

    pub(super) fn time_to_gain(self, tokens: u64) -> Time {
        self.per_token.saturating_mul(tokens.into())
    }
}

pub(super) enum Verdict {
    Started,
    Wait(Duration),
}

pub(super) struct Schedule {
    rate: Rate,
    pace: Pace,
    /// When the bucket is full again.
    full_at: Time,
    /// How far `full_at` may lag behind the clock before the lag counts as a rest, which is
    /// forgotten, and not as the timer's lateness, which is made up for.
    lateness: Time,
    window: Window,
}

impl Schedule {
    pub(super) const fn new(rate: Rate) -> Self {
        Self {
            rate,
            pace: Pace::of(rate),
            full_at: 0,
            lateness: 0,
            window: Window::new(),
        }
    }

    pub(super) fn rate(&self) -> Rate {
        self.rate
    }

    /// Goes on as though `rate` had held since the last start.
    pub(super) fn set_rate(&mut self, rate: Rate) {
        if rate == self.rate {
            return;
        }
        let last_start = self.window.last_start();
        let missing_tokens =
            (self.full_at.saturating_sub(last_start)).div_ceil(self.pace.per_token);
        self.rate = rate;
        self.pace = Pace::of(rate);
        self.full_at =
            last_start.saturating_add(missing_tokens.saturating_mul(self.pace.per_token));
        self.lateness = 0;
        self.window.forget_pace();
    }

    /// How many tokens the window may already hold when `cost` more are spent.
    pub(super) fn room_beside(&self, cost: u32) -> Result<u64, TooCostly> {
        let limit = self.rate.window_limit();
        (limit.checked_sub(cost.into())).ok_or(TooCostly { cost, limit })
    }

    /// Spends `cost` if both rules allow it. `slept` says that the caller was told to wait, and
    /// that its timer has just woken it.
    pub(super) fn try_start(
        &mut self,
        now: Duration,
        cost: u32,
        slept: bool,
    ) -> Result<Verdict, TooCostly> {
        let now = time(now);
        let spare_tokens = self.rate.burst_size.saturating_sub(cost);
        let paced = (self.full_at).saturating_sub(self.pace.time_to_gain(spare_tokens.into()));
        let due = paced.max(self.window.down_to(self.room_beside(cost)?, self.pace));
        if due > now {
            let nanos = u64::try_from((due - now).div_ceil(NANOSECOND));
            return Ok(Verdict::Wait(
                nanos.map_or(Duration::MAX, Duration::from_nanos),
            ));
        }

        if slept {
            let oldest_made_up = now.saturating_sub(time(MAX_CATCH_UP));
            self.full_at = self.full_at.max(due).max(oldest_made_up);
            self.lateness = now.saturating_sub(self.full_at);
        } else if now.saturating_sub(self.full_at) > self.lateness {
            self.full_at = now;
            self.lateness = 0;
        }
        self.full_at = (self.full_at).saturating_add(self.pace.time_to_gain(cost.into()));
        self.window.record(now, cost, self.pace);
        Ok(Verdict::Started)
    }
}
