//! The [`Rules`] of a `RateLimiter`, on a timer's own readings, and in steps that are short enough
//! for a critical section.

use core::time::Duration;

use super::bucket::{Bucket, MAX_CATCH_UP};
use super::rules::Rules;
use super::slices::Slices;
use super::time::{NEVER, Nanos, SECOND, duration, nanos};
use super::{Rate, TooCostly};

/// What a change of rate needs of a meter, so that its divisions can be done outside a lock.
#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    rate: Rate,
    bucket: Bucket,
    taken_at: Nanos,
    total: u64,
}

impl Snapshot {
    pub(super) fn with_rate(mut self, rate: Rate) -> Self {
        if rate != self.rate {
            (self.rate, self.bucket) = (rate, self.bucket.with_rate(rate, self.taken_at));
        }
        self
    }
}

/// A reading that is before the latest seen counts as the latest, because threads read the clock
/// before they lock.
// `Copy`, since a derived `clone` moves the log several times over while interrupts are masked.
#[derive(Clone, Copy)]
pub(super) struct Meter<S> {
    pub(super) rules: Rules<S>,
    /// The second of the first reading, from which all [`Nanos`] count. They stop after 584 years.
    origin: Option<u64>,
    latest: Nanos,
    /// Changes whenever a start or a new rate changes what is due. It wraps.
    version: u32,
}

impl<S: Slices> Meter<S> {
    pub(super) const fn new(rate: Rate) -> Self {
        Self {
            rules: Rules::new(rate),
            origin: None,
            latest: 0,
            version: 0,
        }
    }

    pub(super) fn rate(&self) -> Rate {
        self.rules.rate
    }

    pub(super) fn available(&self, now: Duration) -> u64 {
        self.rules.available(self.clamp(now))
    }

    pub(super) fn wait_behind(&self, ahead: u64, cost: u32, now: Duration) -> Nanos {
        self.rules.wait_behind(ahead, cost, self.clamp(now))
    }

    /// The earliest start of `cost`, counted from the origin.
    #[inline]
    pub(super) fn due(&self, cost: u32) -> Result<Nanos, TooCostly> {
        self.rules.due(cost)
    }

    /// When the pace alone would let `cost` go.
    #[inline]
    pub(super) fn paced_at(&self, cost: u32) -> Nanos {
        self.rules.bucket.earliest_start(cost)
    }

    /// Notes that only the timer kept the next start from going at `due`.
    #[inline]
    pub(super) fn make_up_lateness(&mut self, due: Nanos) {
        let bucket = &mut self.rules.bucket;
        bucket.make_up_lateness(due.min(self.latest), self.latest, MAX_CATCH_UP);
    }

    /// Counts `tokens` as spent at the latest reading.
    #[inline]
    pub(super) fn spend(&mut self, tokens: u32) {
        self.version = self.version.wrapping_add(1);
        self.rules.record(tokens, self.latest);
    }

    pub(super) fn version(&self) -> u32 {
        self.version
    }

    pub(super) fn latest(&self) -> Nanos {
        self.latest
    }

    /// The first step of a change of rate.
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            rate: self.rules.rate,
            bucket: self.rules.bucket,
            taken_at: self.latest,
            total: self.rules.window.total(),
        }
    }

    /// The last step of a change of rate. Starts since the snapshot count.
    pub(super) fn apply(&mut self, change: Snapshot) {
        self.version = self.version.wrapping_add(1);
        let rules = &mut self.rules;
        (rules.rate, rules.bucket) = (change.rate, change.bucket);
        rules.window.set_period(nanos(change.rate.period()));
        let spent_since = rules.window.total().wrapping_sub(change.total);
        if spent_since > 0 {
            let tokens = spent_since.try_into().unwrap_or(u32::MAX);
            rules.bucket.take(tokens, self.latest);
        }
    }

    #[inline]
    pub(super) fn to_reading(&self, moment: Nanos) -> Duration {
        match moment {
            0 => Duration::ZERO,
            _ => Duration::from_secs(self.origin.unwrap_or(0)).saturating_add(duration(moment)),
        }
    }

    #[inline]
    fn clamp(&self, now: Duration) -> Nanos {
        let seconds = now
            .as_secs()
            .checked_sub(self.origin.unwrap_or(now.as_secs()));
        let elapsed = seconds.map_or(0, |seconds| {
            seconds.min(NEVER / SECOND - 1) * SECOND + Nanos::from(now.subsec_nanos())
        });
        elapsed.max(self.latest)
    }

    /// Takes a reading, forgets old starts, and returns the latest, counted from the origin.
    #[inline]
    pub(super) fn advance(&mut self, now: Duration) -> Nanos {
        self.origin.get_or_insert(now.as_secs());
        self.latest = self.clamp(now);
        self.rules.window.remove_expired(self.latest);
        self.latest
    }
}
