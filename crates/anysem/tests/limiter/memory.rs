//! A limiter's memory follows the present load, counted on the test's own thread.

use std::time::Duration;

use allocation_counter::measure;
use anysem::limiter::Acquire;
use anysem::{Limiter, Rate, Timer};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;

use crate::support::{Jobs, poll_once};

/// What stays allocated for a queue of ordinary size.
const KEPT_BYTES: i64 = 1 << 20;

/// Time stands still, and sleeps allocate nothing.
struct Stopped;

impl Timer for Stopped {
    type Sleep = std::future::Pending<()>;

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep(&self, _: Duration) -> Self::Sleep {
        std::future::pending()
    }
}

fn queue(calls: &mut Vec<Acquire>, call: Acquire) {
    calls.push(call);
    assert!(poll_once(calls.last_mut().unwrap()).is_pending());
}

#[test]
fn a_wait_allocates_nothing_but_its_sleep_once_the_queue_has_reached_its_size() {
    let rate = Rate::per_second(u32::MAX).unpaced();
    let limiter = Limiter::builder(Stopped).limit(1).rate(rate).build();
    let mut calls = Vec::new();
    let mut fill_and_drain = || {
        let held = limiter.try_acquire();
        (0..500).for_each(|_| queue(&mut calls, limiter.acquire()));
        drop(held);
        assert!(calls.iter_mut().all(|call| poll_once(call).is_ready()));
        calls.clear();
    };
    fill_and_drain();
    // A shrinking queue has its jobs plan their checks again, for which their wakers are listed.
    assert!(measure(fill_and_drain).count_total < 30);
}

/// The bytes that stay after so many jobs have waited, and all but a few scattered ones have left.
fn bytes_left_by_waiting_jobs(jobs: usize, key: fn(usize) -> usize) -> i64 {
    let limiter = Limiter::builder(Stopped).queue_timeout(secs(9)).build();
    limiter.pause();
    let mut stay = Vec::new();
    let allocated = measure(|| {
        let mut calls = Vec::new();
        (0..jobs).for_each(|id| queue(&mut calls, limiter.acquire().key(key(id))));
        stay.extend(calls.into_iter().skip(jobs / 2 - 1).step_by(jobs / 2));
    });
    assert_eq!(limiter.queued(), 2);
    allocated.bytes_current
}

/// The most bytes in use while so many keys pass through, 10,000 a second, and those that stay.
fn bytes_of_passing_keys(keys: u64) -> (u64, i64) {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate_per_key(Rate::per_second(5)).build();
    let allocated = measure(|| {
        for key in 0..keys {
            jobs.clock.advance(ms(1) / 10);
            assert!(limiter.acquire().key(key).now_or_never().is_some());
        }
        jobs.clock.advance(secs(1));
        assert!((0..20).any(|_| limiter.stats().keys == 0));
    });
    (allocated.bytes_max, allocated.bytes_current)
}

fn check_memory_is_given_back(count: usize) {
    let left = [|_| 0, |id| id].map(|key| bytes_left_by_waiting_jobs(count, key));
    let (peak, left_by_keys) = bytes_of_passing_keys(count as u64);
    println!("{count} jobs left {left:?} bytes; keys took {peak} and left {left_by_keys}");
    assert!(left[0] < KEPT_BYTES && left[1] < 2 * KEPT_BYTES && left_by_keys < KEPT_BYTES);
    assert!(peak < 10_000 * 600);
}

#[test]
fn an_idle_key_takes_about_four_hundred_bytes() {
    let limiter = Limiter::builder(Stopped)
        .rate_per_key(Rate::per_second(5))
        .build();
    let start = |key| drop(limiter.acquire().key(key).now_or_never());
    let bytes = measure(|| (0..100_000).for_each(start)).bytes_current / 100_000;
    println!("{bytes} bytes for each key");
    assert!(limiter.stats().keys == 100_000 && bytes <= 408);
}

#[test]
fn jobs_and_keys_that_have_left_give_their_memory_back() {
    check_memory_is_given_back(30_000);
}

#[test]
#[ignore = "slow in a debug build: cargo test --release -p anysem --test limiter -- --ignored"]
fn a_million_jobs_and_keys_give_their_memory_back() {
    check_memory_is_given_back(1_000_000);
}

#[test]
fn a_quota_allocates_nothing_however_many_starts_it_holds() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .quota("tokens", Rate::per_minute(u32::MAX).unpaced())
        .build();
    drop(limiter.try_acquire());
    let allocated = measure(|| {
        for _ in 0..50_000 {
            jobs.clock.advance(ms(2));
            assert!(limiter.try_acquire().is_some());
        }
    });
    assert_eq!(allocated.count_total, 0);
}

#[test]
fn a_limiters_futures_are_send_and_sync() {
    fn is_send_and_sync(_: impl Send + Sync) {}
    let limiter = Limiter::builder(Stopped).build();
    is_send_and_sync((limiter.acquire(), limiter.try_acquire()));
    is_send_and_sync(limiter.run(|_| async { Ok::<(), ()>(()) }));
}

#[test]
fn cleared_keys_are_forgotten_on_a_limiter_that_is_never_idle() {
    let limiter = Limiter::builder(Stopped).build();
    let mut _unfinished = limiter.acquire();
    let allocated = measure(|| {
        for key in 0..50_000 {
            limiter.clear_key(key);
            _unfinished = limiter.acquire();
        }
    });
    assert!(allocated.bytes_max < 10_000, "{allocated:?}");
}
