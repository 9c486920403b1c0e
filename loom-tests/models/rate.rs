//! A `RateLimiter` loses no token and no wake-up between its short locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::anysem::{Rate, RateLimiter};
use crate::harness::*;

/// A limiter that had one start ten seconds ago.
fn used(rate: Rate) -> Arc<RateLimiter<StoppedClock>> {
    let clock = StoppedClock::default();
    let limiter = Arc::new(RateLimiter::new(clock.clone(), rate));
    assert!(limiter.try_acquire());
    clock.0.store(10, Relaxed);
    limiter
}

#[test]
fn two_tries_share_out_exactly_the_tokens_that_are_left() {
    for left in [1, 2] {
        unbounded(move || {
            let limiter = used(Rate::per_minute(1 + left).unpaced());
            let started = Arc::new(AtomicU64::new(0));
            let attempt = || {
                let (limiter, started) = (limiter.clone(), started.clone());
                move || started.fetch_add(limiter.try_acquire().into(), Relaxed)
            };
            let (first, second) = (attempt(), attempt());
            race![first(), second()];
            assert_eq!(started.load(Relaxed), left.into());
        });
    }
}

#[test]
fn a_start_during_a_change_of_rate_counts_against_the_new_pace() {
    unbounded(|| {
        let limiter = used(Rate::per_minute(60));
        let (starter, changer) = (limiter.clone(), limiter.clone());
        race![
            assert!(starter.try_acquire()),
            changer.set_rate(Rate::per_minute(30)),
        ];
        assert_eq!(limiter.wait_time(1), Ok(Duration::from_secs(2)));
    });
}

mod three_threads {
    use super::*;

    fn acquire(limiter: &Arc<RateLimiter<StoppedClock>>) -> impl Future<Output = ()> + use<> {
        let limiter = limiter.clone();
        async move { limiter.acquire().await }
    }

    #[test]
    fn a_waiter_starts_although_it_races_a_cancel_and_a_higher_rate() {
        bounded(1, || {
            let limiter = used(Rate::per_minute(1));
            let (first, behind) = (Parked::new(acquire(&limiter)), acquire(&limiter));
            let changer = limiter.clone();
            race![
                block_on(behind),
                drop(first),
                changer.set_rate(Rate::per_second(1))
            ];
            assert_eq!((limiter.queued(), limiter.available()), (0, 0));
        });
    }
}
