//! Time as integers, which a 32-bit chip handles in a few instructions.

use core::time::Duration;

/// A moment or a length of time in nanoseconds. Sums saturate at [`NEVER`].
pub(crate) type Nanos = u64;

/// 584 years or more.
pub(crate) const NEVER: Nanos = Nanos::MAX;

pub(crate) const SECOND: Nanos = 1_000_000_000;

/// A moment or a length of time in units of 2^-32 ns, so that rounding the gap between tokens does
/// not bend even the highest rate.
pub(super) type FineTime = u128;

pub(super) const FRACTION_BITS: u32 = 32;

#[inline]
pub(crate) const fn nanos(duration: Duration) -> Nanos {
    let whole = duration.as_secs().saturating_mul(SECOND);
    whole.saturating_add(duration.subsec_nanos() as u64)
}

#[inline]
pub(crate) const fn duration(nanos: Nanos) -> Duration {
    if nanos == NEVER {
        return Duration::MAX;
    }
    // Multiplying by the reciprocal spares a chip the 900 bytes of a 64-bit division. It may come
    // out a second short, which `Duration::new` carries.
    let seconds = ((nanos as u128 * (u64::MAX / SECOND) as u128) >> 64) as u64;
    Duration::new(seconds, (nanos - seconds * SECOND) as u32)
}

#[inline]
pub(super) const fn fine(nanos: Nanos) -> FineTime {
    (nanos as FineTime) << FRACTION_BITS
}

#[inline]
pub(super) fn round_down(time: FineTime) -> Nanos {
    Nanos::try_from(time >> FRACTION_BITS).unwrap_or(NEVER)
}

#[inline]
pub(super) fn round_up(time: FineTime) -> Nanos {
    round_down(time.saturating_add(fine(1) - 1))
}
