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
    (duration.as_secs().saturating_mul(SECOND)).saturating_add(duration.subsec_nanos() as u64)
}

#[inline]
pub(crate) const fn duration(nanos: Nanos) -> Duration {
    match nanos {
        NEVER => Duration::MAX,
        _ => Duration::from_nanos(nanos),
    }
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
