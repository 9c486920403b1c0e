//! The lease and the timeout, and the durations that follow from them.

use std::time::Duration;

/// Half of the default timeout for one server. The longer defaults are for waiting out a failover,
/// and no reason to notice one later.
pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    /// How long a connection may stay silent, if the lease allows it.
    pub(crate) silence: Duration,
}

impl Timing {
    pub(crate) const ONE_SERVER: Self = Self::outlasting(5);
    /// With the default `cluster-node-timeout` of 15 s, a failover takes up to about 25 s.
    pub(crate) const CLUSTER: Self = Self::outlasting(30);
    /// With the default `down-after-milliseconds` of 30 s, a failover takes about 33 s.
    pub(crate) const SENTINEL: Self = Self::outlasting(45);

    /// A lease may be due for renewal when an outage begins, and its last tenth is not trusted.
    /// That leaves a little over half of it.
    const fn outlasting(seconds: u64) -> Self {
        Self {
            lease: Duration::from_secs(2 * seconds),
            timeout: Duration::from_secs(seconds),
            silence: DEFAULT_SILENCE,
        }
    }

    /// With what the user has set.
    pub(crate) fn with(self, lease: Option<Duration>, timeout: Option<Duration>) -> Self {
        Self {
            lease: lease.unwrap_or(self.lease),
            timeout: timeout.unwrap_or(self.timeout),
            silence: timeout.map_or(self.silence, |timeout| timeout / 2),
        }
    }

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
        let first = self.renewal_interval().min(self.silence);
        (self.timeout / 2).min(first.saturating_mul(2u32.saturating_pow(silences)))
    }

    /// How long one `WAIT` gives the replicas.
    pub(crate) fn wait_limit(self) -> Duration {
        self.timeout.min(self.lease) / 4
    }

    /// How long a confirmation may take: the `WAIT` before it, its own, and their round trips.
    pub(crate) fn confirmation_limit(self) -> Duration {
        2 * self.wait_limit() + self.silence.min(self.timeout / 4)
    }

    /// The longest pause between two attempts, so that many attempts fit into a lease.
    pub(crate) fn retry_pause(self) -> Duration {
        (self.lease / 20).min(Duration::from_millis(250))
    }

    /// How often a Sentinel that announces nothing is asked for the primary.
    pub(crate) fn poll_interval(self) -> Duration {
        (self.lease / 10).max(Duration::from_millis(100))
    }
}
