//! The scheduler's time, and how late the executor's polls come.

use crate::rate::MAX_CATCH_UP;
use crate::rate::time::{NEVER, Nanos, SECOND};
use crate::{AnyTimer, Timer};

/// How long a woken job has to claim its start before others pass it, unless polls are late by habit.
pub(super) const GRACE: Nanos = SECOND;

/// However late they are, no more than this is allowed for.
const MAX_TOLERANCE: Nanos = 10 * SECOND;

/// Reading the timer can cost as much as the rest of a start, so it is read once in a change at
/// most, and only if something depends on it.
pub(super) struct Clock {
    timer: AnyTimer,
    /// The seconds of the first reading.
    origin: Option<u64>,
    now: Nanos,
    is_fresh: bool,
}

impl Clock {
    pub(super) fn new(timer: AnyTimer) -> Self {
        Self {
            timer,
            origin: None,
            now: 0,
            is_fresh: false,
        }
    }

    /// The latest reading.
    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    /// The time, if it has been read in this change.
    #[inline]
    pub(super) fn fresh(&self) -> Option<Nanos> {
        self.is_fresh.then_some(self.now)
    }

    #[inline]
    pub(super) fn begin_change(&mut self) {
        self.is_fresh = false;
    }

    #[inline]
    pub(super) fn read(&mut self) -> Nanos {
        let reading = self.timer.now();
        let origin = *self.origin.get_or_insert(reading.as_secs());
        let seconds = reading
            .as_secs()
            .saturating_sub(origin)
            .min(NEVER / SECOND - 1);
        let elapsed = seconds * SECOND + Nanos::from(reading.subsec_nanos());
        // The runtimes that share a limiter may not agree on the time, if one's clock is paused.
        (self.now, self.is_fresh) = (elapsed.max(self.now), true);
        self.now
    }
}

/// Tells an executor that is always late from one that has stalled once, and from a job that is not
/// polled. The first must cost no rate and no job its turn. The others must not end in a flood, or
/// hold up the queue.
#[derive(Default)]
pub(super) struct Lateness {
    /// How late a poll may be without blame. It covers the poll that makes offers, and those that
    /// claim them.
    tolerance: Nanos,
    /// The longest delay of a poll in this stretch of a second or more, and in the two before it.
    longest: [Nanos; 3],
    stretch_began_at: Nanos,
}

impl Lateness {
    /// A poll that was due at `due` comes `now`.
    #[inline]
    pub(super) fn note(&mut self, due: Nanos, now: Nanos) {
        // So the polls that one stall held up count in one stretch.
        if (self.stretch_began_at..=now).contains(&due) {
            self.longest[0] = self.longest[0].max(now - due);
            if now - self.stretch_began_at >= SECOND {
                self.longest = [0, self.longest[0], self.longest[1]];
                self.stretch_began_at = now;
                let habitual = self.longest[1].min(self.longest[2]);
                // It falls slowly, because a stretch with few polls may be prompt by chance.
                let faded = self.tolerance - self.tolerance / 16;
                self.tolerance = habitual.saturating_mul(3).clamp(faded, MAX_TOLERANCE);
            }
        }
    }

    /// The most time that a pace may make up for.
    #[inline]
    pub(super) fn catch_up(&self) -> Nanos {
        self.tolerance.max(MAX_CATCH_UP)
    }

    #[inline]
    pub(super) fn grace(&self) -> Nanos {
        self.tolerance.max(GRACE)
    }
}
