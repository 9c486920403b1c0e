//! The pace rule of a [`Rate`]: a token bucket, kept as the moment at which it is full again. That
//! is the generic cell rate algorithm (GCRA), which needs no division for a start.
//!
//! An unpaced rate has a bucket as large as its window, so only a debt can make this rule bind.

use super::Rate;
use super::time::{FRACTION_BITS, FineTime, NEVER, Nanos, fine, nanos, round_down, round_up};

/// The most lateness of a timer that is made up for. Time lost in a longer stall stays lost, so
/// that a stall does not end in a flood.
pub(crate) const MAX_CATCH_UP: Nanos = 100_000_000;

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// The time to gain one token. Never zero, and below 2^96.
    per_token: FineTime,
    full_at: FineTime,
    size: u32,
    /// How many nanoseconds `full_at` may lag behind the clock. A lag within this is the timer's
    /// lateness, which is made up for. A longer one is a rest, which is not.
    lateness: Nanos,
}

impl Bucket {
    pub(super) const fn new(rate: Rate) -> Self {
        let per_token = (rate.period().as_nanos() << FRACTION_BITS) / rate.tokens() as FineTime;
        Self {
            per_token: if per_token < fine(NEVER) {
                per_token
            } else {
                fine(NEVER)
            },
            full_at: 0,
            size: rate.burst_size(),
            lateness: 0,
        }
    }

    #[inline]
    pub(super) fn per_token(&self) -> FineTime {
        self.per_token
    }

    #[inline]
    fn time_to_gain(&self, tokens: u32) -> FineTime {
        self.per_token * FineTime::from(tokens)
    }

    /// How long `tokens` that queue for a full bucket take to go. Above `u32::MAX` they do not count.
    pub(super) fn time_to_serve(&self, tokens: u64) -> Nanos {
        let tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        round_up(self.time_to_gain(tokens.saturating_sub(self.size)))
    }

    /// When the bucket holds `cost` tokens, or is full if it cannot hold that many.
    #[inline]
    pub(super) fn earliest_start(&self, cost: u32) -> Nanos {
        let spare = self.time_to_gain(self.size.saturating_sub(cost));
        round_up(self.full_at.saturating_sub(spare))
    }

    /// Notes that a start which was due at `due` comes only `now` because of the timer. Up to `most`
    /// of that is made up for.
    #[inline]
    pub(super) fn make_up_lateness(&mut self, due: Nanos, now: Nanos, most: Nanos) {
        let made_up_from = due.max(now.saturating_sub(most));
        let full_at = round_down(self.full_at);
        if made_up_from > full_at {
            self.full_at = fine(made_up_from);
        }
        self.lateness = now.saturating_sub(made_up_from.max(full_at));
    }

    #[inline]
    pub(super) fn has_rested(&self, now: Nanos) -> bool {
        round_down(self.full_at) < now.saturating_sub(self.lateness)
    }

    /// The moment from which tokens that are taken `now` are gained back.
    #[inline]
    fn refill_from(&self, now: Nanos) -> FineTime {
        if self.has_rested(now) {
            fine(now)
        } else {
            self.full_at
        }
    }

    #[inline]
    pub(super) fn take(&mut self, tokens: u32, now: Nanos) {
        if self.has_rested(now) {
            (self.full_at, self.lateness) = (fine(now), 0);
        }
        self.full_at = self.full_at.saturating_add(self.time_to_gain(tokens));
    }

    /// Puts tokens back, as far as they fit.
    pub(super) fn refund(&mut self, tokens: u32, now: Nanos) {
        let refunded = self.full_at.saturating_sub(self.time_to_gain(tokens));
        self.full_at = self.full_at.min(refunded.max(fine(now)));
    }

    pub(super) fn available(&self, now: Nanos) -> u64 {
        let full_if_empty = fine(now).saturating_add(self.time_to_gain(self.size));
        let tokens = full_if_empty.saturating_sub(self.refill_from(now)) / self.per_token;
        tokens.try_into().unwrap_or(u64::MAX)
    }

    /// Whether that many are [available](Self::available), without its division.
    #[inline]
    pub(super) fn has(&self, tokens: u32, now: Nanos) -> bool {
        let full_at = self
            .refill_from(now)
            .saturating_add(self.time_to_gain(tokens));
        full_at <= fine(now).saturating_add(self.time_to_gain(self.size))
    }

    /// When `cost` can go, if `ahead` tokens are taken first, from `now` on.
    pub(super) fn earliest_start_behind(&self, ahead: u64, cost: u32, now: Nanos) -> Nanos {
        let to_gain = self.per_token.saturating_mul(ahead.into());
        let full_at = self.refill_from(now).saturating_add(to_gain);
        Self { full_at, ..*self }.earliest_start(cost)
    }

    /// From when on the bucket is as good as new.
    pub(super) fn rested_at(&self) -> Nanos {
        let still_catching_up = self.lateness + Nanos::from(self.lateness > 0);
        round_up(self.full_at).saturating_add(still_catching_up)
    }

    /// This bucket under another rate.
    ///
    /// Whole tokens that were gained by `now` stay, as far as they fit. The missing ones come at
    /// the new pace, counted from the arrival of the last whole token, so that repeated changes
    /// lose nothing.
    pub(super) fn with_rate(&self, rate: Rate, now: Nanos) -> Self {
        let mut new = Self::new(rate);
        if self.full_at <= fine(now) {
            (new.full_at, new.lateness) = (self.full_at, self.lateness);
            return new;
        }
        let missing = (self.full_at - fine(now)).div_ceil(self.per_token);
        let last_gain = self
            .full_at
            .saturating_sub(missing.saturating_mul(self.per_token));
        let missing = missing.saturating_sub(self.size.saturating_sub(new.size).into());
        let full_at = last_gain.saturating_add(missing.saturating_mul(new.per_token));

        // A debt that was a second's worth at the old pace could be hours' worth at the new one.
        // It holds the next start back for one new period, or for as long as it would have.
        let period_end = last_gain.saturating_add(fine(nanos(rate.period())));
        let next_start_by = period_end.max(fine(self.earliest_start(1)));
        let full_by = next_start_by.saturating_add(new.time_to_gain(new.size - 1));
        new.full_at = full_at.min(full_by).max(fine(now));
        new
    }
}
