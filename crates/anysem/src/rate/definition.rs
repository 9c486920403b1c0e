//! What a rate means.

use core::fmt;
use core::time::Duration;

use crate::InvalidLimit;

/// How many tokens may be spent in a period. A start costs one token unless it says otherwise.
///
/// # Examples
///
/// Describe a quota of 60 a minute:
///
/// ```
/// use anysem::Rate;
///
/// // One start a second, and never more than 60 in a minute.
/// const EVEN: Rate = Rate::per_minute(60);
/// // The same pace, but five may go at once after a rest.
/// const BURSTY: Rate = Rate::per_minute(60).burst(5);
/// // All 60 may go at once, and never more than 60 in a minute.
/// const UNPACED: Rate = Rate::per_minute(60).unpaced();
///
/// assert_eq!([EVEN, BURSTY, UNPACED].map(|rate| rate.window_limit()), [60, 64, 60]);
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
///    [`window_limit`](Self::window_limit) together: `tokens`, or `tokens + size - 1` with
///    [`burst(size)`](Self::burst). A start that costs more than that by itself is an error.
///
/// An [`unpaced`](Self::unpaced) rate has a bucket as large as its window, so the window alone
/// decides.
///
/// The window rule has no exception. The pace has one, so that a coarse timer does not drag a high
/// rate down: when a timer wakes a waiter late, the starts that fell due meanwhile, up to 100 ms'
/// worth, may follow at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Rate {
    tokens: u32,
    /// The period, in two fields that take less room than a `Duration`.
    seconds: u64,
    nanoseconds: u32,
    burst_size: u32,
    unpaced: bool,
}

impl Rate {
    /// `tokens` in every `period`, evenly spaced.
    ///
    /// # Panics
    ///
    /// If `tokens` or `period` is zero.
    ///
    /// # Examples
    ///
    /// Spread a daily quota over the day:
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let daily = anysem::Rate::per(10_000, Duration::from_secs(24 * 60 * 60));
    /// assert_eq!(daily.period() / daily.tokens(), Duration::from_millis(8640));
    /// ```
    #[track_caller]
    pub const fn per(tokens: u32, period: Duration) -> Self {
        assert!(tokens > 0, "a rate must allow at least 1 token a period");
        assert!(!period.is_zero(), "a rate's period must not be zero");
        Self {
            tokens,
            seconds: period.as_secs(),
            nanoseconds: period.subsec_nanos(),
            burst_size: 1,
            unpaced: false,
        }
    }

    /// Like [`per`](Self::per), but fails where that panics. [`InvalidLimit`] has an example.
    pub const fn try_per(tokens: u32, period: Duration) -> Result<Self, InvalidLimit> {
        match (tokens, period.is_zero()) {
            (0, _) => Err(InvalidLimit("a rate must allow at least 1 token a period")),
            (_, true) => Err(InvalidLimit("a rate's period must not be zero")),
            _ => Ok(Self::per(tokens, period)),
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
    /// This and [`unpaced`](Self::unpaced) replace each other: the later call wins.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    ///
    /// # Examples
    ///
    /// Let a page load its 20 images at once:
    ///
    /// ```
    /// let rate = anysem::Rate::per_second(5).burst(20);
    /// assert_eq!((rate.burst_size(), rate.window_limit()), (20, 24));
    /// ```
    #[must_use]
    #[track_caller]
    pub const fn burst(mut self, size: u32) -> Self {
        assert!(size > 0, "a rate's burst must be at least 1");
        self.burst_size = size;
        self.unpaced = false;
        self
    }

    /// Like [`burst`](Self::burst), but fails where that panics.
    pub const fn try_burst(self, size: u32) -> Result<Self, InvalidLimit> {
        match size {
            0 => Err(InvalidLimit("a rate's burst must be at least 1")),
            _ => Ok(self.burst(size)),
        }
    }

    /// Lets the whole allowance be spent at once. No period, wherever it begins, holds more.
    ///
    /// This and [`burst`](Self::burst) replace each other: the later call wins.
    ///
    /// # Examples
    ///
    /// Allow five logins at once, and never six in a minute:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// let logins = RateLimiter::new(Tokio, Rate::per_minute(5).unpaced());
    /// assert_eq!((0..9).filter(|_| logins.try_acquire()).count(), 5);
    /// ```
    #[must_use]
    pub const fn unpaced(mut self) -> Self {
        self.burst_size = self.tokens;
        self.unpaced = true;
        self
    }

    /// Whether the rate is [`unpaced`](Self::unpaced).
    pub const fn is_unpaced(&self) -> bool {
        self.unpaced
    }

    /// The tokens gained in each period.
    pub const fn tokens(&self) -> u32 {
        self.tokens
    }

    /// The length of a period.
    pub const fn period(&self) -> Duration {
        Duration::new(self.seconds, self.nanoseconds)
    }

    /// The most tokens that can be saved up: 1 by default, and all of them if the rate is unpaced.
    pub const fn burst_size(&self) -> u32 {
        self.burst_size
    }

    /// The most tokens that any stretch of one period can hold, and so the highest possible cost.
    pub const fn window_limit(&self) -> u64 {
        if self.unpaced {
            self.tokens as u64
        } else {
            self.tokens as u64 + self.burst_size as u64 - 1
        }
    }

    /// How many tokens the window may already hold when `cost` more are spent.
    #[inline]
    pub(super) fn room_beside(&self, cost: u32) -> Result<u64, TooCostly> {
        let limit = self.window_limit();
        let room = limit.checked_sub(cost.into());
        room.ok_or(TooCostly { cost, limit })
    }
}

impl fmt::Debug for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rate")
            .field("tokens", &self.tokens)
            .field("period", &self.period())
            .field("burst_size", &self.burst_size)
            .field("unpaced", &self.unpaced)
            .finish()
    }
}

/// A start costs more than the [`Rate`] allows in a whole period, so no wait would help.
///
/// # Examples
///
/// Report an upload that can never be sent:
///
/// ```
/// use anysem::{Rate, RateLimiter};
/// use anysem_tokio::Tokio;
///
/// let bytes = RateLimiter::new(Tokio, Rate::per_second(1000));
/// let error = bytes.try_acquire_many(5000).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "a cost of 5000 is above the 1000 that the rate allows in a period"
/// );
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TooCostly {
    cost: u32,
    limit: u64,
}

impl fmt::Display for TooCostly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cost, limit } = self;
        write!(
            f,
            "a cost of {cost} is above the {limit} that the rate allows in a period"
        )
    }
}

impl core::error::Error for TooCostly {}
