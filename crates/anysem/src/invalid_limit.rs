//! The error of the calls that check a limit instead of panicking.

use core::fmt;

/// A limit or rate that would allow nothing, or is too large. Its message says which.
///
/// # Examples
///
/// Check a plan from a configuration file:
///
/// ```
/// use anysem::{InvalidLimit, KeyLimits, Rate};
/// use std::time::Duration;
///
/// fn plan(slots: usize, requests: u32, seconds: u64) -> Result<KeyLimits, InvalidLimit> {
///     let rate = Rate::try_per(requests, Duration::from_secs(seconds))?;
///     Ok(KeyLimits::new().try_limit(slots)?.rate(rate))
/// }
///
/// assert!(plan(4, 100, 60).is_ok());
/// assert_eq!(plan(4, 100, 0).unwrap_err().to_string(), "a rate's period must not be zero");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InvalidLimit(pub(crate) &'static str);

cfg_arc! {
    impl InvalidLimit {
        pub(crate) fn check_slots(slots: usize) -> Result<(), Self> {
            match slots {
                0 => Err(Self("the limit must be at least 1")),
                1..=anysem_core::Semaphore::MAX_PERMITS => Ok(()),
                _ => Err(Self("the limit must not be above Pool::MAX_LIMIT")),
            }
        }
    }
}

impl fmt::Display for InvalidLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for InvalidLimit {}
