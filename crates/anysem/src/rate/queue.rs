//! What a `RateLimiter` knows of its waiters, in constant space.
//!
//! The waiters themselves queue on a semaphore, whose permit is the *turn*. One that holds a turn
//! claims to be [`First`], and sleeps until the meter lets it start.
//!
//! A waiter that is no longer polled keeps its turn, and nobody can take it away. So after
//! [`GRACE`] the others add a second turn. When two holders meet later on, the older one is first,
//! and the other destroys its turn and queues again ahead of the rest.

use super::Rate;
use super::time::{NEVER, Nanos};

/// How long the first waiter may be due without being polled, before the others pass it.
const GRACE: Nanos = 1_000_000_000;

/// A number of waiters, and their costs together. The counts wrap.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) waiters: u64,
    pub(super) tokens: u64,
}

impl Count {
    pub(super) const ZERO: Self = Self {
        waiters: 0,
        tokens: 0,
    };

    fn add(&mut self, cost: u32) {
        self.waiters += 1;
        self.tokens = self.tokens.wrapping_add(cost.into());
    }

    /// The difference, or zero where it would be negative.
    fn less(self, other: Self) -> Self {
        Self {
            waiters: self.waiters.saturating_sub(other.waiters),
            tokens: (self.tokens.wrapping_sub(other.tokens) as i64).max(0) as u64,
        }
    }
}

/// Where one waiter stands in the queue, and what it costs.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// All who joined earlier.
    before: Count,
    pub(super) cost: u32,
}

#[derive(Clone, Copy)]
struct First {
    number: u64,
    cost: u32,
}

pub(super) struct Queue {
    joined: Count,
    left: Count,
    /// All who joined before the youngest waiter that has been first. They have left or been passed.
    before_front: Count,
    /// `None` while the turn is free, or on its way to a waiter that has not yet been polled.
    first: Option<First>,
    /// When the holder of the turn should next be polled. A time that proves too late is brought
    /// forward to the moment at which that is noticed, so `NEVER` stands for "about now".
    poll_expected_at: Nanos,
    /// The latest moment until which a waiter without a turn sleeps.
    last_check_at: Nanos,
}

impl Queue {
    pub(super) const fn new() -> Self {
        Self {
            joined: Count::ZERO,
            left: Count::ZERO,
            before_front: Count::ZERO,
            first: None,
            poll_expected_at: NEVER,
            last_check_at: 0,
        }
    }

    pub(super) fn waiting(&self) -> Count {
        self.joined.less(self.left)
    }

    /// Whether a newcomer may go straight to the meter: every waiter, if any, has been passed.
    #[inline]
    pub(super) fn is_clear(&self, turn_is_free: bool) -> bool {
        self.joined.waiters == self.left.waiters || (turn_is_free && self.first.is_none())
    }

    pub(super) fn first_cost(&self) -> Option<u32> {
        self.first.map(|first| first.cost)
    }

    pub(super) fn join(&mut self, cost: u32, turn_is_free: bool) -> Position {
        if self.is_clear(turn_is_free) {
            (self.poll_expected_at, self.last_check_at) = (NEVER, 0);
        }
        let before = self.joined;
        self.joined.add(cost);
        Position { before, cost }
    }

    /// Whether the first waiter is older than this one.
    #[inline]
    pub(super) fn is_behind_first(&self, position: Position) -> bool {
        (self.first).is_some_and(|first| first.number < position.before.waiters)
    }

    /// Whether the first waiter is younger than this one, and so has passed it.
    #[inline]
    pub(super) fn is_passed(&self, position: Position) -> bool {
        (self.first).is_some_and(|first| first.number > position.before.waiters)
    }

    /// Makes the holder of a turn first. Returns whether that displaces another.
    pub(super) fn claim_first(&mut self, position: Position, due: Nanos) -> bool {
        let displaces = self.is_passed(position);
        self.first = Some(First {
            number: position.before.waiters,
            cost: position.cost,
        });
        self.poll_expected_at = due;
        if position.before.waiters > self.before_front.waiters {
            self.before_front = position.before;
        }
        displaces
    }

    /// Returns whether another waiter is first, so that a turn which this one holds is one too many.
    pub(super) fn leave(&mut self, position: Position, has_turn: bool, now: Nanos) -> bool {
        self.left.add(position.cost);
        let another_is_first = self.is_behind_first(position) || self.is_passed(position);
        if has_turn && !another_is_first {
            (self.first, self.poll_expected_at) = (None, now);
        }
        another_is_first
    }

    /// Gives up on the holder of the turn if it is overdue. The caller must then add a turn.
    pub(super) fn pass_if_overdue(&mut self, first_due: Nanos, now: Nanos) -> bool {
        self.poll_expected_at = self.poll_expected_at.min(now).max(first_due);
        let is_overdue = now.saturating_sub(self.poll_expected_at) >= GRACE;
        if is_overdue {
            (self.first, self.poll_expected_at) = (None, now);
        }
        is_overdue
    }

    /// About those that are ahead of `position`. Too few only bring a check forward, so all who
    /// have left are taken to have been ahead.
    pub(super) fn ahead_of(&self, position: Position) -> Count {
        if self.left.waiters > self.before_front.waiters {
            position.before.less(self.left)
        } else {
            position.before.less(self.before_front)
        }
    }

    pub(super) fn poll_expected_at(&self, now: Nanos) -> Nanos {
        if self.poll_expected_at == NEVER && self.first.is_none() {
            now
        } else {
            self.poll_expected_at
        }
    }

    pub(super) fn has_checks(&self) -> bool {
        self.last_check_at > 0
    }

    pub(super) fn note_check(&mut self, at: Nanos) {
        self.last_check_at = self.last_check_at.max(at);
    }

    /// Returns whether the waiters must be woken to plan their checks anew, because some sleep over
    /// twice as long as the last in the queue now would. Waiting for a halving keeps that rare.
    pub(super) fn cancel_late_checks(&mut self, needed_by: Nanos, now: Nanos) -> bool {
        let are_late = self.last_check_at.saturating_sub(now) / 2 > needed_by.saturating_sub(now);
        if are_late {
            self.last_check_at = 0;
        }
        are_late
    }
}

/// When a waiter with others `ahead` of it next checks that the queue moves.
///
/// That is when it would be first if none of them were polled any more, or a grace after it would
/// be first if all of them were, whichever comes sooner. In a queue that moves at more than a start
/// a second, the turn comes before the check.
pub(super) fn next_check(first_due: Nanos, ahead: Count, rate: Rate) -> Nanos {
    let all_passed = GRACE.saturating_mul(ahead.waiters.saturating_sub(1));
    let paced_tokens = ahead.tokens.saturating_sub(rate.burst_size().into());
    let all_served =
        rate.period().as_nanos().saturating_mul(paced_tokens.into()) / u128::from(rate.tokens());
    let first_by = all_served.min(all_passed.into()) as Nanos;
    first_due.saturating_add(GRACE).saturating_add(first_by)
}
