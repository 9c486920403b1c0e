//! The lease and the timeout, and the durations that follow from them.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
}

impl Timing {
    pub(crate) fn renewal_interval(self) -> Duration {
        self.lease / 3
    }

    /// How long a lease is trusted, from before the call that asked for it was sent. The last
    /// tenth is for clocks that run at different speeds and for timers that fire late.
    pub(crate) fn trusted_lease(self) -> Duration {
        self.lease - self.lease / 10
    }

    /// How long a connection may stay silent: short enough that a new one can still save the
    /// call and the lease.
    pub(crate) fn silence_limit(self) -> Duration {
        self.reply_limit(0)
    }

    /// The silence limit of a call that has already given up `silences` connections. It backs off
    /// exponentially, or a call would never succeed on a network that is slower than the limit.
    pub(crate) fn reply_limit(self, silences: u32) -> Duration {
        let factor = 2u32.saturating_pow(silences);
        (self.timeout / 2).min(self.renewal_interval().saturating_mul(factor))
    }

    /// The longest pause between two attempts, so that many attempts fit into a lease.
    pub(crate) fn retry_pause(self) -> Duration {
        (self.lease / 20).min(Duration::from_millis(250))
    }
}
