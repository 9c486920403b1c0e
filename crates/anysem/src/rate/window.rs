//! The window rule of a [`Rate`](super::Rate): a sliding log of starts, in bounded space.
//!
//! While starts are few, each has a slice to itself and the log is exact. Beyond that, starts that
//! are close together share a slice, which knows the latest moment at which each of its tokens can
//! have been spent. So a start may be held back too long, but never goes too soon.

use super::slices::{Slice, Slices};
use super::time::{FRACTION_BITS, FineTime, NEVER, Nanos};

const GAP_FRACTION_BITS: u32 = 16;

impl Slice {
    /// The time to pay off `tokens`, in the units of `gap`.
    #[inline]
    fn time_to_pay(&self, tokens: u64) -> u128 {
        u128::from(self.gap) * u128::from(tokens)
    }

    #[inline]
    fn add(&mut self, tokens: u32, now: Nanos, gap: u64) {
        self.last_start = now;
        self.running_total = self.running_total.wrapping_add(tokens.into());
        self.gap = self.gap.min(gap);
        let time = self
            .time_to_pay(tokens.into())
            .div_ceil(1 << GAP_FRACTION_BITS);
        let paid_off_at = u128::from(self.paid_off_at.max(now)) + time;
        self.paid_off_at = paid_off_at.try_into().unwrap_or(NEVER);
        if self.paid_off_at == NEVER {
            self.gap = 0;
        }
    }

    /// The latest moment at which the `nth` newest token, counting from 1, can have been spent.
    #[inline]
    fn spent_by(&self, nth: u64) -> Nanos {
        let time = Nanos::try_from(self.time_to_pay(nth) >> GAP_FRACTION_BITS).unwrap_or(NEVER);
        self.last_start.min(self.paid_off_at.saturating_sub(time))
    }

    /// How many of the newest tokens can have been spent at `moment` or later, if the last was.
    fn spent_since(&self, moment: Nanos) -> u64 {
        let span = (u128::from(self.paid_off_at - moment) + 1) << GAP_FRACTION_BITS;
        let tokens = (span - 1).checked_div(self.gap.into());
        tokens
            .and_then(|tokens| tokens.try_into().ok())
            .unwrap_or(u64::MAX)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Window<S> {
    pub(super) slices: S,
    period: Nanos,
    /// The running total before the oldest slice.
    removed_total: u64,
    /// The running total of the newest slice.
    total: u64,
    /// Starts before this moment are in no slice.
    remembers_from: Nanos,
    newest_began_at: Nanos,
}

impl<S: Slices> Window<S> {
    /// While there are fewer slices than this, each start gets its own. The rest of the capacity is
    /// for a period's worth of shared slices, and one more at each end.
    const UNSHARED: usize = S::CAPACITY - S::PER_PERIOD - 2;

    pub(super) const fn new(period: Nanos) -> Self {
        Self {
            slices: S::EMPTY,
            period,
            removed_total: 0,
            total: 0,
            remembers_from: 0,
            newest_began_at: 0,
        }
    }

    pub(super) fn set_period(&mut self, period: Nanos) {
        self.period = period;
    }

    /// All the tokens ever recorded, less the refunds. It wraps.
    pub(super) fn total(&self) -> u64 {
        self.total
    }

    /// The index of the first slice that `is_reached`, which must hold for all later ones too.
    #[inline]
    fn first_slice(&self, is_reached: impl Fn(&Slice) -> bool) -> usize {
        let (mut low, mut high) = (0, self.slices.len());
        while low < high {
            let middle = (low + high) / 2;
            if is_reached(&self.slices[middle]) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }

    #[inline]
    fn tokens_after(&self, slice: &Slice) -> u64 {
        self.total.wrapping_sub(slice.running_total)
    }

    fn tokens_in(&self, index: usize) -> u64 {
        let before = index.checked_sub(1).map_or(self.removed_total, |before| {
            self.slices[before].running_total
        });
        self.slices[index].running_total.wrapping_sub(before)
    }

    /// The earliest moment whose starts are still in the window at `now`.
    #[inline]
    fn begins_at(&self, now: Nanos) -> Nanos {
        now.saturating_sub(self.period - 1)
    }

    /// The moment from which the window holds no more than `tokens`.
    #[inline]
    pub(super) fn down_to(&self, tokens: u64) -> Nanos {
        if self.remembered() <= tokens {
            return 0;
        }
        let slice = &self.slices[self.first_slice(|slice| self.tokens_after(slice) <= tokens)];
        let last_to_leave = tokens - self.tokens_after(slice) + 1;
        slice.spent_by(last_to_leave).saturating_add(self.period)
    }

    /// The tokens of all slices, which is at least as many as the window holds.
    #[inline]
    fn remembered(&self) -> u64 {
        self.total.wrapping_sub(self.removed_total)
    }

    /// The tokens in the window at `now`.
    pub(super) fn held(&self, now: Nanos) -> u64 {
        let begin = self.begins_at(now);
        let index = self.first_slice(|slice| slice.last_start >= begin);
        if index == self.slices.len() {
            return 0;
        }
        let oldest = &self.slices[index];
        self.tokens_after(oldest) + self.tokens_in(index).min(oldest.spent_since(begin))
    }

    /// Counts `tokens` as spent `now`, under a rate that gains one every `per_token`.
    #[inline]
    pub(super) fn record(&mut self, tokens: u32, now: Nanos, per_token: FineTime) {
        let gap =
            u64::try_from(per_token >> (FRACTION_BITS - GAP_FRACTION_BITS)).unwrap_or(u64::MAX);
        let before = self.total;
        self.total = before.wrapping_add(tokens.into());
        if self.needs_new_slice(now) {
            self.push(Slice {
                last_start: now,
                running_total: before,
                paid_off_at: now,
                gap,
            });
        }
        let newest = self.slices.len() - 1;
        self.slices[newest].add(tokens, now, gap);
    }

    /// Keeps the newest expired slice, which counts again if the period is made longer.
    #[inline]
    pub(super) fn remove_expired(&mut self, now: Nanos) {
        let begin = self.begins_at(now);
        if self.slices.len() > 1 && self.slices[1].last_start < begin {
            let count = self.first_slice(|slice| slice.last_start >= begin) - 1;
            let last_removed = &self.slices[count - 1];
            self.removed_total = last_removed.running_total;
            self.remembers_from = last_removed.last_start + 1;
            self.slices.remove_oldest(count);
        }
    }

    /// Starts of one moment always share a slice, so that a refund can find it by its time.
    #[inline]
    fn needs_new_slice(&self, now: Nanos) -> bool {
        let len = self.slices.len();
        let may_open = len < Self::UNSHARED
            || now - self.newest_began_at > (self.period - 1) / S::PER_PERIOD as u64;
        may_open && (len == 0 || self.slices[len - 1].last_start < now)
    }

    #[inline]
    fn push(&mut self, slice: Slice) {
        match self.slices.len() {
            0 => self.remembers_from = slice.last_start,
            // Only after the period was made longer. The second oldest takes over the tokens of the
            // oldest, which its pace does not date.
            len if len == S::CAPACITY => {
                self.slices.remove_oldest(1);
                self.slices[0].gap = 0;
            }
            _ => {}
        }
        self.newest_began_at = slice.last_start;
        self.slices.push(slice);
    }

    /// Takes back up to `tokens` of the start at `start`, and returns how many. Once that start has
    /// left the window there is nothing to take back.
    pub(super) fn refund(&mut self, tokens: u32, start: Nanos, now: Nanos) -> u32 {
        let index = self.first_slice(|slice| slice.last_start >= start);
        if start < self.remembers_from || index == self.slices.len() {
            return 0;
        }
        let refunded = self.tokens_in(index).min(tokens.into());
        for later in index..self.slices.len() {
            let slice = &mut self.slices[later];
            slice.running_total = slice.running_total.wrapping_sub(refunded);
        }
        self.total = self.total.wrapping_sub(refunded);
        if start < self.begins_at(now) {
            0
        } else {
            refunded as u32
        }
    }
}
