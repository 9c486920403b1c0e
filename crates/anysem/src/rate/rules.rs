//! Both rules of a [`Rate`], as a state machine with no clock or lock. The times that it is given
//! never go back.

use super::bucket::Bucket;
use super::slices::Slices;
use super::time::{NEVER, Nanos, nanos};
use super::window::Window;
use super::{Rate, TooCostly};

#[derive(Clone, Copy)]
pub(crate) struct Rules<S> {
    pub(super) rate: Rate,
    pub(super) bucket: Bucket,
    pub(super) window: Window<S>,
}

impl<S: Slices> Rules<S> {
    pub(crate) const fn new(rate: Rate) -> Self {
        Self {
            rate,
            bucket: Bucket::new(rate),
            window: Window::new(nanos(rate.period())),
        }
    }

    /// Allocates now all that it will ever need.
    pub(crate) fn reserve(&mut self) {
        self.window.slices.reserve();
    }

    pub(crate) fn rate(&self) -> Rate {
        self.rate
    }

    /// The starts of the last period count against the new rate.
    pub(crate) fn set_rate(&mut self, rate: Rate, now: Nanos) {
        if rate != self.rate {
            (self.rate, self.bucket) = (rate, self.bucket.with_rate(rate, now));
            self.window.set_period(nanos(rate.period()));
        }
    }

    /// The first moment at which `cost`, which is not 0, fits. It may be in the past.
    #[inline]
    pub(crate) fn due(&self, cost: u32) -> Result<Nanos, TooCostly> {
        let has_room_at = self.window.down_to(self.rate.room_beside(cost)?);
        Ok(has_room_at.max(self.bucket.earliest_start(cost)))
    }

    /// How many starts of cost 1 could go right now.
    pub(crate) fn available(&self, now: Nanos) -> u64 {
        let room = self.rate.window_limit();
        let room = room.saturating_sub(self.window.held(now));
        room.min(self.bucket.available(now))
    }

    /// Whether that many are [available](Self::available), and are no more than `u32::MAX`.
    #[inline]
    pub(crate) fn has(&self, tokens: u64, now: Nanos) -> bool {
        let room = self.rate.window_limit().checked_sub(tokens);
        u32::try_from(tokens).is_ok_and(|tokens| self.bucket.has(tokens, now))
            && room.is_some_and(|room| self.window.down_to(room) <= now)
    }

    /// How long until a start of `cost`, which fits the rate, can follow `ahead` tokens.
    pub(crate) fn wait_behind(&self, ahead: u64, cost: u32, now: Nanos) -> Nanos {
        let limit = self.rate.window_limit();
        let before_last = ahead.saturating_add(u64::from(cost) - 1);
        // The last token goes whole periods after one that needs only the past starts to leave.
        let first_round = self.window.down_to(limit - 1 - before_last % limit);
        let later_rounds = nanos(self.rate.period()).saturating_mul(before_last / limit);
        let paced = self.bucket.earliest_start_behind(ahead, cost, now);
        match first_round.max(now).saturating_add(later_rounds).max(paced) {
            NEVER => NEVER,
            start => start - now,
        }
    }

    /// From then on it behaves as a new one.
    pub(crate) fn forgotten_at(&self) -> Nanos {
        self.bucket.rested_at().max(self.window.down_to(0))
    }

    /// Only a late poll kept starts from going between `since` and `now`, so up to `most` of that
    /// time may be made up for.
    #[inline]
    pub(crate) fn excuse(&mut self, since: Nanos, now: Nanos, most: Nanos) {
        let was_catching_up = !self.bucket.has_rested(since);
        let since = if was_catching_up { 0 } else { since };
        self.bucket.make_up_lateness(since, now, most);
    }

    #[inline]
    pub(crate) fn spend(&mut self, tokens: u32, now: Nanos) {
        self.window.remove_expired(now);
        self.record(tokens, now);
    }

    /// Counts `tokens` in the window alone, for a rate that is not in force now but may be again.
    pub(crate) fn remember(&mut self, tokens: u32, now: Nanos) {
        self.window.remove_expired(now);
        self.window.record(tokens, now, self.bucket.per_token());
    }

    /// The second half of [`Self::spend`].
    #[inline]
    pub(super) fn record(&mut self, tokens: u32, now: Nanos) {
        self.bucket.take(tokens, now);
        self.window.record(tokens, now, self.bucket.per_token());
    }

    /// Settles, once, a start that was charged `charged` and really cost `used`.
    ///
    /// A refund is taken from the start itself, so it frees nothing once that start's period has
    /// passed. A debt counts as spent `now`, which is safe whenever the server counted it.
    pub(crate) fn correct(&mut self, start: Nanos, charged: u32, used: u32, now: Nanos) {
        if used > charged {
            self.spend(used - charged, now);
        } else if used < charged {
            let refunded = self.window.refund(charged - used, start, now);
            self.bucket.refund(refunded, now);
        }
    }
}
