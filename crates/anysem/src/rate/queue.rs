//! What a `RateLimiter` knows of its waiters, in constant space.
//!
//! The waiters themselves queue on a semaphore, whose permit is the *turn*. One that holds a turn
//! claims to be [`First`], and sleeps until the meter lets it start.
//!
//! A waiter that is no longer polled keeps its turn, and nobody can take it away. So after
//! [`GRACE`] the others add a second turn. When two holders meet later on, the older one is first,
//! and the other destroys its turn and queues again ahead of the rest.

use super::bucket::Bucket;
use super::time::{NEVER, Nanos};

/// How long the first waiter may be due without being polled, before the others pass it.
const GRACE: Nanos = 1_000_000_000;

/// A number of waiters, and their costs together. The counts wrap.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) waiters: u32,
    pub(super) tokens: u64,
}

impl Count {
    pub(super) const ZERO: Self = Self {
        waiters: 0,
        tokens: 0,
    };

    fn add(&mut self, cost: u32) {
        self.waiters = self.waiters.wrapping_add(1);
        self.tokens = self.tokens.wrapping_add(cost.into());
    }

    /// The difference, or zero where it would be negative.
    fn less(self, other: Self) -> Self {
        Self {
            waiters: lead(self.waiters, other.waiters).max(0) as u32,
            tokens: (self.tokens.wrapping_sub(other.tokens) as i64).max(0) as u64,
        }
    }
}

/// By how much one count of waiters is ahead of another. It is wrong only for a waiter that stays
/// unpolled while two billion others queue, and then costs that waiter one place.
fn lead(count: u32, other: u32) -> i32 {
    count.wrapping_sub(other) as i32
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
    number: u32,
    cost: u32,
    /// When it may start, as of its last poll or the last change of rate.
    due: Nanos,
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
        Count {
            waiters: self.joined.waiters.wrapping_sub(self.left.waiters),
            tokens: self.joined.tokens.wrapping_sub(self.left.tokens),
        }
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
        self.first
            .is_some_and(|first| lead(position.before.waiters, first.number) > 0)
    }

    /// Whether the first waiter is younger than this one, and so has passed it.
    #[inline]
    pub(super) fn is_passed(&self, position: Position) -> bool {
        self.first
            .is_some_and(|first| lead(position.before.waiters, first.number) < 0)
    }

    /// Makes the holder of a turn first. Returns whether that displaces another.
    pub(super) fn claim_first(&mut self, position: Position, due: Nanos) -> bool {
        let displaces = self.is_passed(position);
        self.first = Some(First {
            number: position.before.waiters,
            cost: position.cost,
            due,
        });
        self.poll_expected_at = due;
        if lead(position.before.waiters, self.before_front.waiters) > 0 {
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

    /// Follows a change of rate. `due` says when a cost is due now.
    pub(super) fn reschedule_first(&mut self, due: impl FnOnce(u32) -> Nanos) {
        if let Some(first) = &mut self.first {
            first.due = due(first.cost);
        }
    }

    /// A holder of the turn that has not claimed it can act at once.
    fn first_due(&self) -> Nanos {
        self.first.map_or(0, |first| first.due)
    }

    /// Gives up on the holder of the turn if it is overdue. The caller must then add a turn.
    pub(super) fn pass_if_overdue(&mut self, now: Nanos) -> bool {
        self.poll_expected_at = self.poll_expected_at.min(now).max(self.first_due());
        let is_overdue = now.saturating_sub(self.poll_expected_at) >= GRACE;
        if is_overdue {
            (self.first, self.poll_expected_at) = (None, now);
        }
        is_overdue
    }

    /// About those that are ahead of `position`. Too few only bring a check forward, so all who
    /// have left are taken to have been ahead.
    pub(super) fn ahead_of(&self, position: Position) -> Count {
        let has_left_more = lead(self.left.waiters, self.before_front.waiters) > 0;
        let gone = if has_left_more {
            &self.left
        } else {
            &self.before_front
        };
        position.before.less(*gone)
    }

    /// When a waiter with others `ahead` of it wakes next.
    pub(super) fn plan_check(&mut self, ahead: Count, pace: &Bucket, now: Nanos) -> Nanos {
        let is_about_now = self.poll_expected_at == NEVER && self.first.is_none();
        let first_due = if is_about_now {
            now
        } else {
            self.poll_expected_at
        };
        let at = next_check(first_due, ahead, pace);
        self.last_check_at = self.last_check_at.max(at);
        at
    }

    /// Returns whether the waiters must be woken to plan their checks anew, because some sleep over
    /// twice as long as the last in the queue now would. Waiting for a halving keeps that rare.
    pub(super) fn cancel_late_checks(&mut self, pace: &Bucket, now: Nanos) -> bool {
        let needed_by = next_check(self.first_due().max(now), self.waiting(), pace);
        let are_late = self.last_check_at.saturating_sub(now) / 2 > needed_by - now;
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
#[inline(never)] // Smaller firmware.
fn next_check(first_due: Nanos, ahead: Count, pace: &Bucket) -> Nanos {
    let all_passed = GRACE * Nanos::from(ahead.waiters.saturating_sub(1));
    let first_by = pace.time_to_serve(ahead.tokens).min(all_passed);
    first_due.saturating_add(GRACE + first_by)
}
