//! How long a job may wait and run.

use core::fmt;

use crate::rate::time::{NEVER, Nanos, duration};

/// Each is [`NEVER`] unless it is set.
#[derive(Clone, Copy)]
pub(super) struct TimeLimits {
    pub(super) queue: Nanos,
    pub(super) attempt: Nanos,
}

impl Default for TimeLimits {
    fn default() -> Self {
        Self {
            queue: NEVER,
            attempt: NEVER,
        }
    }
}

impl fmt::Debug for TimeLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let if_set = |limit| (limit < NEVER).then(|| duration(limit));
        f.debug_struct("TimeLimits")
            .field("queue_timeout", &if_set(self.queue))
            .field("attempt_timeout", &if_set(self.attempt))
            .finish()
    }
}
