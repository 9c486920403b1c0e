//! The callbacks that `retry` and a limiter's jobs share.

use core::time::Duration;

use super::Retry;

/// `retry_if` until the caller sets it.
pub(crate) type RetryAll<E> = fn(&E) -> bool;
/// `retry_after` until the caller sets it.
pub(crate) type NoHint<E> = fn(&E) -> Option<Duration>;
/// `on_retry` until the caller sets it.
pub(crate) type NoHook<E> = fn(&E, u32, Duration);

/// The caller's say in what follows a failure.
#[derive(Clone)]
pub(crate) struct Hooks<If, After, On> {
    pub(crate) retry_if: If,
    pub(crate) retry_after: After,
    pub(crate) on_retry: On,
}

impl<E> Hooks<RetryAll<E>, NoHint<E>, NoHook<E>> {
    pub(crate) const fn new() -> Self {
        Self {
            retry_if: |_| true,
            retry_after: |_| None,
            on_retry: |_, _, _| {},
        }
    }
}

impl<If, After, On> Hooks<If, After, On> {
    pub(crate) fn retry_if<New>(self, retry_if: New) -> Hooks<New, After, On> {
        Hooks {
            retry_if,
            retry_after: self.retry_after,
            on_retry: self.on_retry,
        }
    }

    pub(crate) fn retry_after<New>(self, retry_after: New) -> Hooks<If, New, On> {
        Hooks {
            retry_if: self.retry_if,
            retry_after,
            on_retry: self.on_retry,
        }
    }

    pub(crate) fn on_retry<New>(self, on_retry: New) -> Hooks<If, After, New> {
        Hooks {
            retry_if: self.retry_if,
            retry_after: self.retry_after,
            on_retry,
        }
    }

    /// The wait before the next attempt, already told to `on_retry`, or `None` to give up.
    /// [`Retry::delay`] explains `now`.
    pub(crate) fn decide<E>(
        &mut self,
        policy: &Retry,
        error: &E,
        attempt: u32,
        now: impl FnOnce() -> Duration,
    ) -> Option<Duration>
    where
        If: FnMut(&E) -> bool,
        After: FnMut(&E) -> Option<Duration>,
        On: FnMut(&E, u32, Duration),
    {
        if !policy.allows_retry_of(attempt) || !(self.retry_if)(error) {
            return None;
        }
        let delay = policy.delay(attempt, (self.retry_after)(error), 0, now)?;
        crate::events::retrying(attempt, delay);
        (self.on_retry)(error, attempt, delay);
        Some(delay)
    }
}
