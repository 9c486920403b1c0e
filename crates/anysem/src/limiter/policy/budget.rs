//! One key's retry budget: how many retries its recent first attempts have earned.

use crate::rate::time::{Nanos, SECOND};

/// Attempts count for this many seconds.
const WINDOW: u64 = 10;

/// Retries allowed in a window beyond those earned, for thin traffic.
const FLOOR: f64 = 10.0;

#[derive(Clone, Copy, Default)]
struct Second {
    first_attempts: u32,
    retries: u32,
}

pub(super) struct RetryBudget {
    share: f64,
    seconds: [Second; WINDOW as usize],
    /// The number of the latest of them.
    latest: u64,
}

impl RetryBudget {
    pub(super) fn new(share: f64) -> Self {
        Self {
            share,
            seconds: Default::default(),
            latest: 0,
        }
    }

    fn second(&mut self, now: Nanos) -> &mut Second {
        let number = now / SECOND;
        for passed in (self.latest + 1..=number).take(WINDOW as usize) {
            self.seconds[(passed % WINDOW) as usize] = Second::default();
        }
        self.latest = number;
        &mut self.seconds[(number % WINDOW) as usize]
    }

    /// A first attempt counts from its end, so that a slow one is still recent when it fails.
    pub(super) fn deposit(&mut self, now: Nanos) {
        self.second(now).first_attempts += 1;
    }

    pub(super) fn try_withdraw(&mut self, now: Nanos) -> bool {
        self.second(now);
        let sum = |count: fn(&Second) -> u32| self.seconds.iter().map(count).map(f64::from).sum();
        let (first_attempts, retries): (f64, f64) =
            (sum(|it| it.first_attempts), sum(|it| it.retries));
        let is_allowed = retries + 1.0 <= FLOOR + self.share * first_attempts;
        self.second(now).retries += u32::from(is_allowed);
        is_allowed
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        (self.latest + WINDOW).saturating_mul(SECOND)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn retries_allowed(budget: &mut RetryBudget, now: Nanos) -> usize {
        (0..1000).take_while(|_| budget.try_withdraw(now)).count()
    }

    #[test]
    fn first_attempts_earn_retries_for_ten_seconds() {
        for (later, allowed) in [(9, 30), (10, 10)] {
            let mut budget = RetryBudget::new(0.2);
            (0..100).for_each(|_| budget.deposit(3 * SECOND));
            assert_eq!(retries_allowed(&mut budget, (3 + later) * SECOND), allowed);
        }
    }

    #[test]
    fn retries_count_for_ten_seconds() {
        let mut budget = RetryBudget::new(0.0);
        let allowed = [0, 9, 10].map(|second| retries_allowed(&mut budget, second * SECOND));
        assert_eq!(allowed, [10, 0, 10]);
    }

    #[test]
    fn it_is_not_forgotten_while_its_retries_count() {
        let mut budget = RetryBudget::new(0.0);
        retries_allowed(&mut budget, 3 * SECOND);
        let end = budget.forgotten_at();
        assert_eq!(
            [end - 1, end].map(|now| retries_allowed(&mut budget, now)),
            [0, 10]
        );
    }
}
