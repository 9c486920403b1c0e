//! Between ticks and `Duration`. embassy-time's own conversions overflow on long durations.
//!
//! Whole seconds are split off first, so 64 bits are enough up to embassy's top rate of 5.2 GHz.

use core::time::Duration;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[inline]
pub(crate) fn to_duration(ticks: u64, hertz: u64) -> Duration {
    let nanos = ticks % hertz * NANOS_PER_SECOND / hertz;
    Duration::new(ticks / hertz, nanos as u32)
}

/// The first tick by which `duration` has surely passed since any moment in the tick `now`.
/// Saturates at `u64::MAX`, which time drivers take as never.
#[inline]
pub(crate) fn deadline(now: u64, duration: Duration, hertz: u64) -> u64 {
    if duration.is_zero() {
        return now;
    }
    let fraction = (u64::from(duration.subsec_nanos()) * hertz).div_ceil(NANOS_PER_SECOND);
    let whole = duration.as_secs().saturating_mul(hertz);
    now.saturating_add(whole).saturating_add(fraction + 1)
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
                assert_eq!(to_duration(ticks, hertz).as_nanos(), nanos);
            }
        }
    }
}
