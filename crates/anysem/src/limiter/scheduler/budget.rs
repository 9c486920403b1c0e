//! The retry budget: how many retries recent first attempts have earned.

use core::time::Duration;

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

pub(super) struct RetryBudget {
    share: f64,
    seconds: [Second; WINDOW],
}

impl RetryBudget {
    pub(super) fn new(share: f64) -> Self {
        Self {
            share,
            seconds: Default::default(),
        }
    }

    fn second(&mut self, now: Duration) -> &mut Second {
        let number = now.as_secs();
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
    pub(super) fn deposit(&mut self, now: Duration) {
        self.second(now).first_attempts += 1;
    }

    pub(super) fn try_withdraw(&mut self, now: Duration) -> bool {
        let is_recent = |second: &&Second| now.as_secs() - second.number < WINDOW as u64;
        let recent = self.seconds.iter().filter(is_recent);
        let first_attempts: u64 = recent.clone().map(|second| second.first_attempts).sum();
        let retries: u64 = recent.map(|second| second.retries).sum();
        let is_allowed = (retries + 1) as f64 <= FLOOR + self.share * first_attempts as f64;
        self.second(now).retries += u64::from(is_allowed);
        is_allowed
    }
}
