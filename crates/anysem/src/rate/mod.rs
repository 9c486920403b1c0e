//! Rate limiting: what a rate means, and a limiter that keeps to one.

mod limiter;
mod schedule;
mod window;

use core::time::Duration;

pub use limiter::{RateLimiter, TooCostly};

/// How many tokens may be spent in a period. A start costs one token unless it says otherwise.
///
/// ```
/// use anysem::Rate;
///
/// // One start a second, and never more than 60 in a minute.
/// const STRICT: Rate = Rate::per_minute(60);
/// // The same pace, but five may go at once after a rest.
/// const BURSTY: Rate = Rate::per_minute(60).burst(5);
///
/// assert_eq!((STRICT.window_limit(), BURSTY.window_limit()), (60, 64));
/// ```
///
/// # Meaning
///
/// A start waits until two rules allow it.
///
/// 1. **Pace.** A bucket holds up to [`burst_size`](Self::burst_size) tokens, one by default. It
///    starts full and gains a token every `period / tokens`. A start takes its cost from the
///    bucket. One that costs more than the bucket can hold goes when the bucket is full and leaves
///    it in debt.
/// 2. **Window.** The starts in any stretch of time `[t, t + period)` cost at most
///    [`window_limit`](Self::window_limit) together: `tokens + burst_size - 1`, which is `tokens`
///    by default. A start that costs more than that by itself is an error.
///
/// The window rule has no exception. The pace has one, so that a coarse timer does not drag a high
/// rate down: when a timer wakes a waiter late, the starts that fell due meanwhile, up to 100 ms'
/// worth, may follow at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    tokens: u32,
    period: Duration,
    burst_size: u32,
}

impl Rate {
    /// `tokens` in every `period`, evenly spaced.
    ///
    /// # Panics
    ///
    /// If `tokens` or `period` is zero.
    #[track_caller]
    pub const fn per(tokens: u32, period: Duration) -> Self {
        assert!(tokens > 0, "a rate must allow at least 1 token a period");
        assert!(!period.is_zero(), "a rate's period must not be zero");
        Self {
            tokens,
            period,
            burst_size: 1,
        }
    }

    /// `tokens` in every second, evenly spaced.
    ///
    /// # Panics
    ///
    /// If `tokens` is zero.
    #[track_caller]
    pub const fn per_second(tokens: u32) -> Self {
        Self::per(tokens, Duration::from_secs(1))
    }

    /// `tokens` in every minute, evenly spaced.
    ///
    /// # Panics
    ///
    /// If `tokens` is zero.
    #[track_caller]
    pub const fn per_minute(tokens: u32) -> Self {
        Self::per(tokens, Duration::from_secs(60))
    }

    /// Lets up to `size` tokens be saved up and spent at once. The long-run rate stays the same,
    /// but one period can then hold `size - 1` tokens more.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    #[must_use]
    #[track_caller]
    pub const fn burst(mut self, size: u32) -> Self {
        assert!(size > 0, "a rate's burst must be at least 1");
        self.burst_size = size;
        self
    }

    /// The tokens gained in each period.
    pub const fn tokens(&self) -> u32 {
        self.tokens
    }

    /// The length of a period.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// The most tokens that can be saved up: 1 unless [`burst`](Self::burst) was called.
    pub const fn burst_size(&self) -> u32 {
        self.burst_size
    }

    /// The most tokens that any stretch of one period can hold, and so the highest possible cost.
    pub const fn window_limit(&self) -> u64 {
        self.tokens as u64 + self.burst_size as u64 - 1
    }
}
