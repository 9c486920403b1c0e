//! The number of retries and the length of each wait.

use core::time::Duration;

/// How often to try again, and how long to wait in between.
///
/// The wait after attempt `n`, counting from 0, is `first_delay * factor^n`, at most `max_delay`.
/// Jitter then takes a random share off it, so no wait passes the cap and waits at the cap are
/// still spread out.
///
/// # Examples
///
/// Wait about 0.1, 0.2, 0.4, 0.8 and 1 s:
///
/// ```
/// use anysem::Retry;
/// use std::time::Duration;
///
/// const PATIENT: Retry = Retry::new()
///     .retries(5)
///     .first_delay(Duration::from_millis(100))
///     .max_delay(Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Retry {
    retries: u32,
    first_delay: Duration,
    factor: f64,
    max_delay: Duration,
    jitter: f64,
    max_retry_after: Option<Duration>,
    retry_after_jitter: f64,
    seed: Option<u64>,
}

impl Retry {
    /// 3 retries, a first delay of 1 s, a factor of 2, a cap of 30 s and up to 20% jitter.
    pub const fn new() -> Self {
        Self {
            retries: 3,
            first_delay: Duration::from_secs(1),
            factor: 2.0,
            max_delay: Duration::from_secs(30),
            jitter: 0.2,
            max_retry_after: None,
            retry_after_jitter: 0.0,
            seed: None,
        }
    }

    /// How many attempts may follow the first.
    pub const fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// The wait after the first failure. [`max_delay`](Self::max_delay) caps this one too.
    pub const fn first_delay(mut self, delay: Duration) -> Self {
        self.first_delay = delay;
        self
    }

    /// How many times longer each wait is than the one before. 1 keeps them all the same.
    ///
    /// # Panics
    ///
    /// If `factor` is below 1, infinite or NaN.
    #[track_caller]
    pub const fn factor(mut self, factor: f64) -> Self {
        assert!(
            factor >= 1.0 && factor.is_finite(),
            "a retry's factor must be a finite number of at least 1"
        );
        self.factor = factor;
        self
    }

    /// The longest wait, unless a server asks for a longer one: see
    /// [`max_retry_after`](Self::max_retry_after).
    pub const fn max_delay(mut self, delay: Duration) -> Self {
        self.max_delay = delay;
        self
    }

    /// The largest share of a wait that is taken off at random: 0 for none, 1 for up to all of it.
    ///
    /// # Panics
    ///
    /// If `share` is NaN or outside `0.0..=1.0`.
    #[track_caller]
    pub const fn jitter(mut self, share: f64) -> Self {
        assert!(
            share >= 0.0 && share <= 1.0,
            "a retry's jitter must be from 0 to 1"
        );
        self.jitter = share;
        self
    }

    /// The longest wait that a server may ask for through `retry_after`. If it asks for more, the
    /// retry gives up. The default is two minutes, or [`max_delay`](Self::max_delay) if that is longer.
    ///
    /// # Examples
    ///
    /// Back off for at most 5 s by yourself, but obey a ban of up to ten minutes:
    ///
    /// ```
    /// use anysem::Retry;
    /// use std::time::Duration;
    ///
    /// const OBEDIENT: Retry = Retry::new()
    ///     .max_delay(Duration::from_secs(5))
    ///     .max_retry_after(Duration::from_secs(600))
    ///     .retry_after_jitter(0.2);
    /// ```
    pub const fn max_retry_after(mut self, limit: Duration) -> Self {
        self.max_retry_after = Some(limit);
        self
    }

    /// The largest share of a server's wait that is added to it at random, so that clients which
    /// were all told the same do not come back together. The default is 0. The sum may pass
    /// [`max_retry_after`](Self::max_retry_after), which bounds only what the server asks.
    ///
    /// # Panics
    ///
    /// If `share` is negative, infinite or NaN.
    #[track_caller]
    pub const fn retry_after_jitter(mut self, share: f64) -> Self {
        assert!(
            share >= 0.0 && share.is_finite(),
            "the share of `retry_after_jitter` must be a finite number of at least 0"
        );
        self.retry_after_jitter = share;
        self
    }

    /// Makes the jitter repeatable: the same seed gives the same waits.
    ///
    /// Without a seed, jitter comes from the system's randomness under `std` and from the timer's
    /// reading otherwise. Devices that boot together should each have a seed of their own, such as
    /// a serial number.
    pub const fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    pub(crate) const fn allows_retry_of(&self, attempt: u32) -> bool {
        attempt < self.retries
    }

    /// The wait after `attempt`, or `None` if the server's `hint` is past the cap.
    ///
    /// Jobs that share a seeded policy pass different `job` numbers, so that they do not all come
    /// back together. `now` stands in for a missing seed.
    pub(crate) fn delay(
        &self,
        attempt: u32,
        hint: Option<Duration>,
        job: u64,
        now: impl FnOnce() -> Duration,
    ) -> Option<Duration> {
        let hint = hint.unwrap_or_default();
        if hint > self.longest_hint() {
            return None;
        }
        let full = scale(self.first_delay, power(self.factor, attempt)).min(self.max_delay);
        let fraction = self.random_fraction(attempt, job, now);
        let jittered = scale(full, 1.0 - self.jitter * fraction).min(full);
        Some(jittered.max(self.with_jitter(hint, fraction)))
    }

    fn longest_hint(&self) -> Duration {
        self.max_retry_after
            .unwrap_or(self.max_delay.max(Duration::from_secs(120)))
    }

    fn with_jitter(&self, hint: Duration, fraction: f64) -> Duration {
        hint.saturating_add(scale(hint, self.retry_after_jitter * fraction))
    }

    fn random_fraction(&self, attempt: u32, job: u64, now: impl FnOnce() -> Duration) -> f64 {
        let seed = self.seed.unwrap_or_else(|| entropy(now));
        mix(mix(mix(seed) ^ job) ^ u64::from(attempt)) as f64 / u64::MAX as f64
    }
}

cfg_arc! {
    impl Retry {
        pub(crate) fn max_retries(&self) -> u32 {
            self.retries
        }

        /// How long other jobs hold back when a server asks one for `hint`.
        pub(crate) fn pause_for(&self, hint: Duration, job: u64, now: impl FnOnce() -> Duration) -> Duration {
            self.with_jitter(hint.min(self.longest_hint()), self.random_fraction(0, job, now))
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::new()
    }
}

/// Saturates at `Duration::MAX`, which stays "never" under any factor.
fn scale(duration: Duration, factor: f64) -> Duration {
    if duration.is_zero() || duration == Duration::MAX {
        return duration;
    }
    Duration::try_from_secs_f64(duration.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

/// `f64::powi` needs `std`.
fn power(mut base: f64, mut exponent: u32) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result *= base;
        }
        base *= base;
        exponent /= 2;
    }
    result
}

/// One step of SplitMix64.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(feature = "std")]
pub(crate) fn entropy(_now: impl FnOnce() -> Duration) -> u64 {
    core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

#[cfg(not(feature = "std"))]
pub(crate) fn entropy(now: impl FnOnce() -> Duration) -> u64 {
    now().as_nanos() as u64
}
