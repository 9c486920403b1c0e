//! When the next start may go: both rules of a [`Rate`], as a state machine with no clock or lock.

use core::time::Duration;

use super::bucket::Bucket;
use super::slices::Slices;
use super::time::{NEVER, Nanos, duration, nanos};
use super::window::Window;
use super::{Rate, TooCostly};

/// Names a start, so that its cost can be corrected.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    start: Duration,
}

/// What a change of rate needs of a meter, so that its divisions can be done outside a lock.
#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    rate: Rate,
    bucket: Bucket,
    origin: Duration,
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

/// Times are a timer's readings. One that is before the latest seen counts as the latest, because
/// threads read the clock before they lock.
#[derive(Clone)]
pub(crate) struct Meter<S> {
    rate: Rate,
    bucket: Bucket,
    window: Window<S>,
    /// The reading from which all [`Nanos`] count: zero, unless the clock reads centuries.
    origin: Duration,
    latest: Nanos,
    /// Changes whenever a start, a new rate or a new origin changes what is due. It wraps.
    version: u32,
}

impl<S: Slices> Meter<S> {
    pub(crate) const fn new(rate: Rate) -> Self {
        Self {
            rate,
            bucket: Bucket::new(rate),
            window: Window::new(nanos(rate.period())),
            origin: Duration::ZERO,
            latest: 0,
            version: 0,
        }
    }

    /// One that never allocates again.
    pub(crate) fn preallocated(rate: Rate) -> Self {
        let mut meter = Self::new(rate);
        meter.window.slices.reserve();
        meter
    }

    pub(crate) fn rate(&self) -> Rate {
        self.rate
    }

    /// The starts of the last period count against the new rate.
    pub(crate) fn set_rate(&mut self, rate: Rate, now: Duration) {
        self.observe(now);
        self.apply(self.snapshot().with_rate(rate));
    }

    /// The first moment at which `cost` fits. It may be in the past, or `Duration::MAX` for never.
    #[inline]
    pub(crate) fn earliest_start(&self, cost: u32) -> Result<Duration, TooCostly> {
        if cost == 0 {
            return Ok(Duration::ZERO);
        }
        self.due(cost).map(|due| self.to_reading(due))
    }

    /// Whether the earliest start of `cost` has come.
    #[inline]
    pub(crate) fn allows(&self, cost: u32, now: Duration) -> bool {
        cost == 0 || self.due(cost).is_ok_and(|due| due <= self.clamp(now))
    }

    /// Spends `cost`, whose earliest start has come. `waited` says that this meter held the start
    /// back and only the timer made it late, so that the lateness may be made up for.
    #[inline]
    pub(crate) fn commit(&mut self, now: Duration, cost: u32, waited: bool) -> Receipt {
        let reading = now;
        let now = self.advance(reading);
        if cost > 0 {
            if waited {
                self.make_up_lateness(self.due(cost).unwrap_or(now));
            }
            self.spend(cost);
        }
        let start = if now == self.since_origin(reading) {
            reading
        } else {
            self.to_reading(now)
        };
        Receipt { start }
    }

    /// Settles a start that was charged `charged` and really cost `used`. Call it at most once.
    ///
    /// A refund is taken from the start itself, so it frees nothing once that start's period has
    /// passed. A debt counts as spent `now`, which is safe whenever the server counted it.
    pub(crate) fn correct(&mut self, receipt: Receipt, charged: u32, used: u32, now: Duration) {
        let now = self.advance(now);
        if used > charged {
            self.spend(used - charged);
        } else if used < charged && receipt.start >= self.origin {
            let start = self.since_origin(receipt.start);
            let refunded = self.window.refund(charged - used, start, now);
            self.bucket.refund(refunded, now);
        }
    }

    /// How many starts of cost 1 could go right now.
    pub(crate) fn available(&self, now: Duration) -> u64 {
        let now = self.clamp(now);
        let room = self
            .rate
            .window_limit()
            .saturating_sub(self.window.held(now));
        room.min(self.bucket.available(now))
    }

    /// So many tokens can be spent at any times from `now` on. It may be less than is available.
    pub(crate) fn guaranteed(&self, now: Duration) -> u64 {
        let room = (self.rate.window_limit()).saturating_sub(self.window.remembered());
        room.min(self.bucket.lasting(self.clamp(now)))
    }

    /// Whether that many are [available](Self::available), and are no more than `u32::MAX`.
    #[inline]
    pub(crate) fn has(&self, tokens: u64, now: Duration) -> bool {
        let now = self.clamp(now);
        u32::try_from(tokens).is_ok_and(|tokens| self.bucket.has(tokens, now))
            && (self.rate.window_limit().checked_sub(tokens))
                .is_some_and(|room| self.window.down_to(room) <= now)
    }

    /// From then on it behaves as a new meter.
    pub(crate) fn forgotten_at(&self) -> Duration {
        self.to_reading(self.bucket.rested_at().max(self.window.down_to(0)))
    }

    /// How long until a start of `cost` can follow `ahead` tokens, if each goes as soon as it can.
    #[cfg(any(feature = "http", all(test, feature = "std", not(loom))))]
    pub(crate) fn time_to_serve(&self, ahead: u64, cost: u32, now: Duration) -> Duration {
        match cost {
            0 => Duration::ZERO,
            _ => duration(self.wait_behind(ahead, cost, now)),
        }
    }

    /// How long until a start of `cost`, which fits the rate, can follow `ahead` tokens.
    pub(super) fn wait_behind(&self, ahead: u64, cost: u32, now: Duration) -> Nanos {
        let (now, limit) = (self.clamp(now), self.rate.window_limit());
        let before_last = ahead.saturating_add(u64::from(cost) - 1);
        // The last token goes whole periods after one that needs only the past starts to leave.
        let first_round = self
            .window
            .down_to(limit - 1 - before_last % limit)
            .max(now);
        let later_rounds = nanos(self.rate.period()).saturating_mul(before_last / limit);
        let paced = self.bucket.earliest_start_behind(ahead, cost, now);
        match first_round.saturating_add(later_rounds).max(paced) {
            NEVER => NEVER,
            start => start - now,
        }
    }

    /// The earliest start of `cost`, counted from the origin.
    #[inline]
    pub(super) fn due(&self, cost: u32) -> Result<Nanos, TooCostly> {
        let has_room_at = self.window.down_to(self.rate.room_beside(cost)?);
        Ok(has_room_at.max(self.paced_at(cost)))
    }

    /// When the pace alone would let `cost` go.
    #[inline]
    pub(super) fn paced_at(&self, cost: u32) -> Nanos {
        self.bucket.earliest_start(cost)
    }

    /// Notes that only the timer kept the next start from going at `due`.
    #[inline]
    pub(super) fn make_up_lateness(&mut self, due: Nanos) {
        self.bucket
            .make_up_lateness(due.min(self.latest), self.latest);
    }

    /// Counts `tokens` as spent at the latest reading.
    #[inline]
    pub(super) fn spend(&mut self, tokens: u32) {
        self.version = self.version.wrapping_add(1);
        self.bucket.take(tokens, self.latest);
        self.window
            .record(tokens, self.latest, self.bucket.per_token());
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
            rate: self.rate,
            bucket: self.bucket,
            origin: self.origin,
            taken_at: self.latest,
            total: self.window.total(),
        }
    }

    /// The last step of a change of rate. Starts since the snapshot count, but nothing may have
    /// been refunded.
    pub(super) fn apply(&mut self, change: Snapshot) {
        self.version = self.version.wrapping_add(1);
        (self.rate, self.bucket) = (change.rate, change.bucket);
        self.window.set_period(nanos(change.rate.period()));
        if change.origin != self.origin {
            self.bucket.fill();
        }
        let spent_since = self.window.total().wrapping_sub(change.total);
        if spent_since > 0 {
            self.bucket
                .take(spent_since.try_into().unwrap_or(u32::MAX), self.latest);
        }
    }

    #[inline]
    fn since_origin(&self, reading: Duration) -> Nanos {
        nanos(reading.saturating_sub(self.origin))
    }

    #[inline]
    pub(super) fn to_reading(&self, moment: Nanos) -> Duration {
        match moment {
            0 => Duration::ZERO,
            _ => self.origin.saturating_add(duration(moment)),
        }
    }

    #[inline]
    fn clamp(&self, now: Duration) -> Nanos {
        self.since_origin(now).clamp(self.latest, NEVER - 1)
    }

    /// Takes a reading, forgets old starts, and returns the latest, counted from the origin.
    #[inline]
    pub(super) fn advance(&mut self, now: Duration) -> Nanos {
        self.observe(now);
        self.window.remove_expired(self.latest);
        self.latest
    }

    #[inline]
    pub(super) fn observe(&mut self, now: Duration) {
        self.latest = self.clamp(now);
        if self.latest > NEVER / 2 {
            self.move_origin(now);
        }
    }

    #[cold]
    fn move_origin(&mut self, now: Duration) {
        if self.forgotten_at() <= now {
            self.bucket.fill();
            self.window.clear();
            (self.origin, self.latest) = (now, 0);
            self.version = self.version.wrapping_add(1);
        }
    }
}
