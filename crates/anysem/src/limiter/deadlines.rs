//! How long a job may wait and run. Every deadline of a job is worked out here.

use core::fmt;

use crate::rate::time::{NEVER, Nanos, duration};

/// Each is [`NEVER`] unless it is set.
#[derive(Clone, Copy)]
pub(super) struct TimeLimits {
    pub(super) queue: Nanos,
    pub(super) attempt: Nanos,
    pub(super) overall: Nanos,
}

impl TimeLimits {
    pub(super) const NONE: Self = Self {
        queue: NEVER,
        attempt: NEVER,
        overall: NEVER,
    };
}

impl fmt::Debug for TimeLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let if_set = |limit| (limit < NEVER).then(|| duration(limit));
        f.debug_struct("TimeLimits")
            .field("queue_timeout", &if_set(self.queue))
            .field("attempt_timeout", &if_set(self.attempt))
            .field("deadline", &if_set(self.overall))
            .finish()
    }
}

/// The time limits of a job that has been polled.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    limits: TimeLimits,
    ends_at: Nanos,
}

impl Deadlines {
    pub(super) const NONE: Self = Self {
        limits: TimeLimits::NONE,
        ends_at: NEVER,
    };

    /// For its first poll. `now` is called only if it has a deadline.
    #[inline]
    pub(super) fn new(limits: TimeLimits, now: impl FnOnce() -> Nanos) -> Self {
        let ends_at = match limits.overall {
            NEVER => NEVER,
            overall => now().saturating_add(overall),
        };
        Self { limits, ends_at }
    }

    /// Whether it is too late for an attempt to start at `time`.
    #[inline]
    pub(super) fn have_passed(&self, time: Nanos) -> bool {
        self.ends_at <= time && self.ends_at < NEVER
    }

    #[inline]
    pub(super) fn gives_up_at(&self, queued_at: Nanos) -> Nanos {
        queued_at
            .saturating_add(self.limits.queue)
            .min(self.ends_at)
    }

    /// A job that asks its fleet has at least `patience` for the answer, whatever its queue timeout.
    pub(super) fn stops_asking_at(&self, queued_at: Nanos, patience: Nanos) -> Nanos {
        let least = queued_at.saturating_add(patience).min(self.ends_at);
        self.gives_up_at(queued_at).max(least)
    }

    #[inline]
    pub(super) fn cut_attempts_short(&self) -> bool {
        self.limits.attempt.min(self.ends_at) < NEVER
    }

    #[inline]
    pub(super) fn attempt_ends_at(&self, started_at: Nanos) -> Nanos {
        started_at
            .saturating_add(self.limits.attempt)
            .min(self.ends_at)
    }

    /// Whether an attempt had so little of its time left that its timeout says nothing about the
    /// server.
    pub(super) fn hurried(&self, started_at: Nanos) -> bool {
        self.attempt_ends_at(started_at) - started_at
            < self.limits.attempt.min(self.limits.overall) / 2
    }
}
