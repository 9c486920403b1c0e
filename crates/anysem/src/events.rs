//! The patterns' `tracing` events. Without the feature these functions are empty.
#![cfg_attr(not(feature = "tracing"), expect(unused_variables))]

use core::time::Duration;

macro_rules! event {
    ($($fields:tt)+) => {
        #[cfg(feature = "tracing")]
        tracing::debug!(target: "anysem", $($fields)+);
    };
}

/// `attempt` failed, and the next comes after `delay`.
pub(crate) fn retrying(attempt: u32, delay: Duration) {
    event!(attempt, ?delay, "retrying");
}

cfg_arc! {
    /// The same event as the core's `timeout` has.
    pub(crate) fn timed_out(limit: Duration) {
        event!(?limit, "timed out");
    }

    pub(crate) fn refused(reason: &crate::Error, attempt: u32) {
        event!(?reason, attempt, "refused");
    }

    pub(crate) fn breaker_changed(is_open: bool) {
        event!(is_open, "breaker changed");
    }

    pub(crate) fn limit_changed(from: usize, to: usize) {
        event!(from, to, "limit changed");
    }
}
