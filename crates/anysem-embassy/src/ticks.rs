//! Between ticks and `Duration`. embassy-time's own conversions overflow on long durations.
//!
//! Whole seconds are split off first, so 64 bits are enough up to embassy's top rate of 5.2 GHz.

use core::time::Duration;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A divisor with its reciprocal. Multiplying by that spares a chip the 900 bytes of a 64-bit division.
pub(crate) struct Divisor {
    value: u64,
    reciprocal: u64,
}

impl Divisor {
    pub(crate) const fn new(value: u64) -> Self {
        let reciprocal = u64::MAX / value;
        Self { value, reciprocal }
    }

    /// The quotient and the remainder.
    #[inline(never)]
    fn divide(&self, dividend: u64) -> (u64, u64) {
        // The estimate is right, or one too low.
        let estimate = ((u128::from(dividend) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = dividend - estimate * self.value;
        match rest.checked_sub(self.value) {
            Some(rest) => (estimate + 1, rest),
            None => (estimate, rest),
        }
    }
}

#[inline]
pub(crate) fn to_duration(ticks: u64, hertz: &Divisor) -> Duration {
    let (seconds, ticks) = hertz.divide(ticks);
    let (nanos, _) = hertz.divide(ticks * NANOS_PER_SECOND);
    // The bound holds anyway. Knowing it, the compiler leaves out the carry.
    Duration::new(seconds, (nanos as u32).min(999_999_999))
}

/// The first tick by which `duration` has surely passed since any moment in the tick `now`.
/// Saturates at `u64::MAX`, which time drivers take as never.
#[inline]
pub(crate) fn deadline(now: u64, duration: Duration, hertz: u64) -> u64 {
    if duration.is_zero() {
        return now;
    }
    let rounded_up = u64::from(duration.subsec_nanos()) * hertz + (NANOS_PER_SECOND - 1);
    let (fraction, _) = const { Divisor::new(NANOS_PER_SECOND) }.divide(rounded_up);
    let whole = u128::from(duration.as_secs()) * u128::from(hertz);
    u64::try_from(whole + u128::from(now) + u128::from(fraction + 1)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATES: [u64; 5] = [1, 1_000, 32_768, 1_000_000, 5_242_880_000];

    #[test]
    fn a_deadline_is_the_first_tick_that_cannot_be_early() {
        for hertz in RATES {
            for nanos in [1, 30_517, 30_518, 999_999_999, 1_000_000_000, 1 << 60] {
                // The call may come at the very end of tick 7.
                let ticks = u128::from(deadline(7, Duration::from_nanos(nanos), hertz) - 8);
                let wanted = u128::from(nanos) * u128::from(hertz);
                assert_eq!(ticks, wanted.div_ceil(NANOS_PER_SECOND.into()));
            }
        }
    }

    #[test]
    fn a_deadline_past_the_clock_is_never() {
        for hertz in RATES {
            assert_eq!(deadline(0, Duration::MAX, hertz), u64::MAX);
            assert_eq!(deadline(u64::MAX, Duration::from_nanos(1), hertz), u64::MAX);
        }
    }

    #[test]
    fn a_reading_is_exact_to_the_nanosecond() {
        for hertz in RATES {
            for ticks in [0, 1, hertz - 1, hertz, u64::MAX] {
                let nanos = u128::from(ticks) * u128::from(NANOS_PER_SECOND) / u128::from(hertz);
                assert_eq!(to_duration(ticks, &Divisor::new(hertz)).as_nanos(), nanos);
            }
        }
    }
}
