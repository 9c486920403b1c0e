//! What a server has said is left of a quota.

use crate::rate::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ServerCount {
    /// Below zero after a debt.
    left: i64,
    pub(super) resets_at: Nanos,
    /// The number of the attempt that was told. The server has counted those before it.
    told_to: u64,
}

impl ServerCount {
    /// `left` is what the attempt was told, less what has been spent since it started.
    pub(super) fn new(left: i64, resets_at: Nanos, told_to: u64) -> Self {
        Self {
            left,
            resets_at,
            told_to,
        }
    }

    /// Replies come in any order. One to an earlier attempt is older news, and can only lower it.
    pub(super) fn update(&mut self, new: Self, now: Nanos) {
        if new.told_to > self.told_to || self.resets_at <= now {
            *self = new;
        } else if new.resets_at > now {
            self.left = self.left.min(new.left);
        }
    }

    pub(super) fn available(&self, now: Nanos) -> u64 {
        let left = self.left.try_into().unwrap_or(0);
        if self.resets_at > now { left } else { u64::MAX }
    }

    /// When `tokens` can be spent.
    pub(super) fn due(&self, tokens: u64) -> Nanos {
        let fits = u64::try_from(self.left).is_ok_and(|left| tokens <= left);
        if fits { 0 } else { self.resets_at }
    }

    /// The attempt with that number spends `tokens`, or gets them back if they are negative.
    pub(super) fn spend(&mut self, tokens: i64, number: u64) {
        if number > self.told_to {
            self.left = self.left.saturating_sub(tokens);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn it_holds_until_the_reset_and_counts_only_later_attempts() {
        let mut count = ServerCount::new(5, 100, 7);
        count.spend(-50, 7);
        count.spend(3, 8);
        assert_eq!([count.due(2), count.due(3)], [0, 100]);
        assert_eq!([count.available(99), count.available(100)], [2, u64::MAX]);
    }

    #[test]
    fn older_news_only_lowers_it_while_both_hold() {
        for (left, resets_at, told_to, now, available) in [
            (9, 100, 8, 0, 9),
            (9, 100, 6, 0, 5),
            (1, 100, 6, 0, 1),
            (1, 50, 6, 50, 5),
            (9, 200, 6, 100, 9),
        ] {
            let mut count = ServerCount::new(5, 100, 7);
            count.update(ServerCount::new(left, resets_at, told_to), now);
            assert_eq!(count.available(now), available);
        }
    }
}
