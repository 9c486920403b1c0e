//! What is allocated, counted on the test's own thread.

use std::pin::pin;
use std::task::Poll;

use allocation_counter::measure;
use anysem::{KeyedPool, Pool, Rate};
use anysem_testkit::secs;
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, Outcome, STEADY, poll_once, yield_once};

fn spin<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(&mut future) {
            return output;
        }
    }
}

#[test]
fn single_jobs_and_the_controls_allocate_nothing() {
    static POOL: Pool = Pool::new(1);
    let allocated = measure(|| {
        let held = POOL.try_acquire();
        let mut run = pin!(POOL.run(yield_once()));
        let mut idle = pin!(POOL.wait_idle());
        assert!(poll_once(&mut run).is_pending() && poll_once(&mut idle).is_pending());
        POOL.pause();
        POOL.set_limit(2);
        POOL.resume();
        drop(held);
        spin(run);
        spin(idle);
    });
    assert_eq!(allocated.count_total, 0);
}

#[test]
fn a_maps_allocations_follow_the_limit_and_not_the_jobs() {
    let pool = Pool::new(8);
    let allocated =
        measure(|| assert_eq!(spin(pool.map(0..20_000, |_| yield_once())).len(), 20_000));
    assert!(allocated.count_total < 60, "{allocated:?}");
}

#[test]
fn a_limiters_quick_path_allocates_nothing_and_arms_no_timer() {
    let (_, jobs) = Jobs::new();
    let limiter = (jobs.limiter().limit(1).max_queue(0))
        .rate(Rate::per_second(1).burst(9))
        .queue_timeout(secs(1))
        .attempt_timeout(secs(1))
        .retry(STEADY)
        .build();
    let calls = || {
        assert_eq!(spin(limiter.run(|_| async { Outcome::Ok(1) })), Ok(1));
        let _held = spin(limiter.acquire()).unwrap();
        assert!(spin(limiter.acquire()).is_err());
    };
    // The first calls make room in the queue.
    calls();
    let allocated = measure(calls);
    assert_eq!((allocated.count_total, jobs.clock.sleeps_made()), (0, 0));
}

/// The most memory in use while `items` pass through a limit of 16. One in a hundred is retried.
fn peak_bytes_of_stream(items: u64) -> u64 {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(16).attempt_timeout(secs(1));
    let limiter = limiter.queue_timeout(secs(1)).retry(STEADY).build();
    let outcomes = limiter.stream_unordered(stream::iter(0..items), |item, attempt| async move {
        yield_once().await;
        if item % 100 == 0 && attempt == 0 {
            Err(item)
        } else {
            Ok(item)
        }
    });
    let sum = outcomes.fold(0, |sum, outcome| async move { sum + outcome.unwrap() });
    measure(|| assert_eq!(executor.block_on(sum), items * (items - 1) / 2)).bytes_max
}

#[test]
fn a_limiters_stream_runs_in_memory_that_follows_the_limit() {
    let bytes = peak_bytes_of_stream(50_000);
    assert!(bytes < 128 * 1024, "{bytes}");
}

#[test]
#[ignore = "slow in a debug build: cargo test --release -p anysem --test pool -- --ignored"]
fn ten_million_items_need_no_more_memory_than_fifty_thousand() {
    let (few, many) = (
        peak_bytes_of_stream(50_000),
        peak_bytes_of_stream(10_000_000),
    );
    println!("peak bytes: {few} for fifty thousand items, {many} for ten million");
    assert!(many <= few + few / 4);
}

#[test]
fn idle_keys_give_their_memory_back() {
    let pool = KeyedPool::new(1);
    let allocated = measure(|| {
        let slots: Vec<_> = (0..10_000).map(|key| pool.try_acquire(key)).collect();
        assert_eq!(pool.active_keys(), slots.len());
    });
    assert!(allocated.bytes_current < 1024, "{allocated:?}");
}
