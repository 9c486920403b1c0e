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
}

impl<S: Slices> Meter<S> {
    pub(crate) const fn new(rate: Rate) -> Self {
        Self {
            rate,
            bucket: Bucket::new(rate),
            window: Window::new(nanos(rate.period())),
            origin: Duration::ZERO,
            latest: 0,
        }
    }

    pub(crate) fn rate(&self) -> Rate {
        self.rate
    }

    /// The starts of the last period count against the new rate.
    pub(crate) fn set_rate(&mut self, rate: Rate, now: Duration) {
        let now = self.advance(now);
        if rate != self.rate {
            self.rate = rate;
            self.bucket = self.bucket.with_rate(rate, now);
            self.window.set_period(nanos(rate.period()));
        }
    }

    /// The first moment at which `cost` fits. It may be in the past, or `Duration::MAX` for never.
    #[inline]
    pub(crate) fn earliest_start(&self, cost: u32) -> Result<Duration, TooCostly> {
        if cost == 0 {
            return Ok(Duration::ZERO);
        }
        self.due(cost).map(|due| self.to_reading(due))
    }

    /// Spends `cost`, whose earliest start has come. `waited` says that this meter held the start
    /// back and only the timer made it late, so that the lateness may be made up for.
    #[inline]
    pub(crate) fn commit(&mut self, now: Duration, cost: u32, waited: bool) -> Receipt {
        let reading = now;
        let now = self.advance(reading);
        if cost > 0 {
            if waited {
                self.bucket
                    .make_up_lateness(self.due(cost).unwrap_or(now), now);
            }
            self.spend(cost, now);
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
            self.spend(used - charged, now);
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

    /// From then on it behaves as a new meter.
    pub(crate) fn forgotten_at(&self) -> Duration {
        self.to_reading(self.bucket.rested_at().max(self.window.down_to(0)))
    }

    /// How long until `tokens` more have been let through, if each goes as soon as it can.
    pub(crate) fn time_to_serve(&self, tokens: u64, now: Duration) -> Duration {
        let Some(before_last) = tokens.checked_sub(1) else {
            return Duration::ZERO;
        };
        let (now, limit) = (self.clamp(now), self.rate.window_limit());
        // The last token goes whole periods after one that needs only today's starts to leave.
        let first_round = self
            .window
            .down_to(limit - 1 - before_last % limit)
            .max(now);
        let later_rounds = nanos(self.rate.period()).saturating_mul(before_last / limit);
        match first_round
            .saturating_add(later_rounds)
            .max(self.bucket.served_at(tokens, now))
        {
            NEVER => Duration::MAX,
            served_at => duration(served_at - now),
        }
    }

    #[inline]
    fn due(&self, cost: u32) -> Result<Nanos, TooCostly> {
        let has_room_at = self.window.down_to(self.rate.room_beside(cost)?);
        Ok(has_room_at.max(self.bucket.earliest_start(cost)))
    }

    #[inline]
    fn spend(&mut self, tokens: u32, now: Nanos) {
        self.bucket.take(tokens, now);
        self.window.record(tokens, now, self.bucket.per_token());
    }

    #[inline]
    fn since_origin(&self, reading: Duration) -> Nanos {
        nanos(reading.saturating_sub(self.origin))
    }

    #[inline]
    fn to_reading(&self, moment: Nanos) -> Duration {
        match moment {
            0 => Duration::ZERO,
            _ => self.origin.saturating_add(duration(moment)),
        }
    }

    #[inline]
    fn clamp(&self, now: Duration) -> Nanos {
        self.since_origin(now).clamp(self.latest, NEVER - 1)
    }

    #[inline]
    fn advance(&mut self, now: Duration) -> Nanos {
        self.latest = self.clamp(now);
        if self.latest > NEVER / 2 {
            self.move_origin(now);
        }
        self.latest
    }

    #[cold]
    fn move_origin(&mut self, now: Duration) {
        if self.forgotten_at() <= now {
            *self = Self::new(self.rate);
            self.origin = now;
        }
    }
}
