//! The retry budget: how many retries recent first attempts have earned.

use crate::rate::time::{Nanos, SECOND};

/// Attempts count for this many seconds.
const WINDOW: usize = 10;

/// Retries allowed in a window beyond those earned, for thin traffic.
const FLOOR: f64 = 10.0;

#[derive(Clone, Copy, Default)]
struct Second {
    number: u64,
    first_attempts: u64,
    retries: u64,
}

pub(crate) struct RetryBudget {
    share: f64,
    seconds: [Second; WINDOW],
}

impl RetryBudget {
    pub(crate) fn new(share: f64) -> Self {
        Self {
            share,
            seconds: Default::default(),
        }
    }

    fn second(&mut self, now: Nanos) -> &mut Second {
        let number = now / SECOND;
        let second = &mut self.seconds[(number % WINDOW as u64) as usize];
        if second.number != number {
            *second = Second {
                number,
                ..Second::default()
            };
        }
        second
    }

    /// A first attempt counts from its end, so that a slow one is still recent when it fails.
    pub(crate) fn deposit(&mut self, now: Nanos) {
        self.second(now).first_attempts += 1;
    }

    pub(crate) fn try_withdraw(&mut self, now: Nanos) -> bool {
        let is_recent = |second: &&Second| now / SECOND - second.number < WINDOW as u64;
        let recent = self.seconds.iter().filter(is_recent);
        let first_attempts: u64 = recent.clone().map(|second| second.first_attempts).sum();
        let retries: u64 = recent.map(|second| second.retries).sum();
        let is_allowed = (retries + 1) as f64 <= FLOOR + self.share * first_attempts as f64;
        self.second(now).retries += u64::from(is_allowed);
        is_allowed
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
}
