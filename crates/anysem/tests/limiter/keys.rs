//! The bounds for each key, and eviction.

use std::task::Poll;

use anysem::limiter::Acquire;
use anysem::{Breaker, Error, KeyLimits, Limiter, Rate, Spawn};
use anysem_testkit::{Clock, Executor, ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use crate::support::{Jobs, Outcome, poll_once, waiting};

/// Polls each once, and gives the positions of those that were refused for a full queue.
fn shed(calls: &mut [Acquire]) -> Vec<usize> {
    let mut is_shed: Vec<_> = calls
        .iter_mut()
        .map(|it| poll_once(it).is_ready())
        .collect();
    for (call, is_shed) in calls.iter_mut().zip(&mut is_shed).filter(|it| !*it.1) {
        *is_shed = matches!(poll_once(call), Poll::Ready(Err(Error::QueueFull)));
    }
    (0..calls.len()).filter(|&index| is_shed[index]).collect()
}

#[test]
fn a_key_at_its_limit_holds_up_nobody_else_even_at_a_higher_priority() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(5).limit_per_key(2).build();
    let run = |(id, key, priority)| {
        limiter
            .run_once(jobs.ok(id, 100))
            .key(key)
            .priority(priority)
    };
    let calls = join_all([(0, "a", 9), (1, "a", 9), (2, "a", 9), (3, "b", 0)].map(run));
    let (_, counts) = executor.block_on(join(calls, async { limiter.key_stats("a") }));
    assert_eq!(jobs.starts(), [(0, 0), (1, 0), (3, 0), (2, 100)]);
    assert_eq!((counts.running, counts.queued), (2, 1));
}

#[test]
fn each_key_has_a_rate_of_its_own_which_outlasts_its_jobs() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate_per_key(Rate::per_second(2)).build();
    let run = |(id, key)| limiter.run_once(jobs.ok(id, 0)).key(key);
    executor.block_on(join_all(
        [(0, "a"), (1, "a"), (2, "b"), (3, "a"), (4, "b")].map(run),
    ));
    executor.block_on(run((5, "a"))).unwrap();
    let mut starts = jobs.starts();
    starts.sort();
    assert_eq!(
        starts,
        [(0, 0), (1, 500), (2, 0), (3, 1000), (4, 500), (5, 1500)]
    );
}

#[test]
fn a_coarse_timer_does_not_drag_the_rates_of_keys_down() {
    let executor = Executor::with_clock(Clock::with_tick(ms(10)));
    let limiter = Limiter::builder(executor.clock())
        .rate_per_key(Rate::per_second(1000))
        .build();
    let map = |key| {
        limiter
            .map(0..2000, |id, _| async move { Outcome::Ok(id) })
            .key(key)
    };
    executor.block_on(join_all([1, 2, 3].map(map)));
    let took = anysem::Timer::now(&executor.clock());
    assert!((ms(1990)..=ms(2050)).contains(&took), "{took:?}");
}

#[test]
fn a_job_that_its_keys_bounds_can_never_allow_is_refused() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit_per_key(2)
        .rate_per_key(Rate::per_second(4))
        .build();
    let refusal = |call: Acquire| call.key(1).now_or_never().unwrap().err();
    assert_eq!(refusal(limiter.acquire().weight(3)), Some(Error::TooHeavy));
    assert_eq!(refusal(limiter.acquire().cost(5)), Some(Error::TooCostly));
    assert_eq!(limiter.stats().keys, 0);
}

#[test]
fn a_key_with_a_full_queue_is_refused_and_others_are_not() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().max_queue_per_key(2).build();
    limiter.pause();
    assert_eq!(
        shed(&mut [1, 1, 1, 2, 2].map(|key| limiter.acquire().key(key))),
        [2]
    );
}

#[test]
fn when_one_key_floods_the_queue_its_own_jobs_are_shed() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().max_queue(4).evict_when_full().build();
    limiter.pause();
    let keys = [
        "quiet", "flood", "flood", "flood", "flood", "other", "flood",
    ];
    assert_eq!(
        shed(&mut keys.map(|key| limiter.acquire().key(key))),
        [1, 2, 3]
    );
}

#[test]
fn the_lowest_priority_is_evicted_first_and_a_lesser_newcomer_is_refused() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().max_queue(2).evict_when_full().build();
    limiter.pause();
    assert_eq!(
        shed(&mut [5, 1, 3, 2].map(|it| limiter.acquire().priority(it))),
        [1, 3]
    );
}

#[test]
fn the_item_of_a_map_is_never_evicted() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().max_queue(1).evict_when_full().build();
    limiter.pause();
    let map = waiting(limiter.map(0..2, |id, _| jobs.ok(id, 0)).priority(-9));
    assert_eq!(shed(&mut [limiter.acquire()]), [0]);
    limiter.resume();
    assert_eq!(executor.block_on(map), [Ok(0), Ok(1)]);
}

#[test]
fn priority_comes_before_shares_and_each_key_keeps_its_order() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    limiter.pause();
    let spawn = |(id, key, priority)| {
        executor.spawn(
            limiter
                .run_once(jobs.ok(id, 10))
                .key(key)
                .priority(priority),
        )
    };
    let tasks = [
        (0, 'a', 0),
        (1, 'a', 0),
        (2, 'a', 1),
        (3, 'a', 1),
        (4, 'b', 0),
        (5, 'b', 0),
    ]
    .map(spawn);
    executor.run_until_stalled();
    limiter.resume();
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.order(), [2, 3, 0, 4, 1, 5]);
}

#[test]
fn keys_that_only_look_alike_stay_apart() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit_per_key(1).build();
    let take = |call: Acquire| call.now_or_never().map(Result::unwrap);
    let held = [
        take(limiter.acquire()),
        take(limiter.acquire().key(())),
        take(limiter.acquire().key("")),
        take(limiter.acquire().key(("ab", "c"))),
        take(limiter.acquire().key(("a", "bc"))),
        take(limiter.acquire().key("acme")),
    ];
    assert!(held.iter().all(Option::is_some));
    assert!(take(limiter.acquire().key(String::from("acme"))).is_none());
}

#[test]
#[should_panic = "a key's share must be at least 1"]
fn a_share_of_zero_panics() {
    drop(Jobs::new().1.limiter().build().acquire().share(0));
}

#[test]
fn a_free_job_keeps_its_place_while_its_keys_last_token_is_on_offer() {
    let builder = Limiter::builder(Clock::new()).limit(2);
    let limiter = builder.rate_per_key(Rate::per_second(1)).build();
    limiter.pause();
    let of_a = || limiter.acquire().key("a");
    let _paying = [waiting(of_a()), waiting(of_a())];
    let _free_and_heavy = waiting(of_a().cost(0).weight(2));
    let mut lesser = waiting(limiter.acquire().key("b").priority(-1));
    limiter.resume();
    assert!(poll_once(&mut lesser).is_pending());
}

#[test]
fn a_free_job_takes_the_offer_of_a_lesser_one_behind_its_keys_heavy_job() {
    let builder = Limiter::builder(Clock::new()).limit(3).limit_per_key(3);
    let limiter = builder.rate(Rate::per_second(1)).build();
    let _running = limiter.acquire().weight(2).now_or_never();
    limiter.pause();
    let of_a = || limiter.acquire().key("a");
    let _waits_for_the_rate = waiting(limiter.acquire().key("b").priority(1));
    let _heavy = waiting(of_a().weight(3));
    let mut lesser = waiting(of_a().cost(0).priority(-1));
    limiter.resume();
    let urgent = of_a().cost(0).now_or_never();
    assert!(urgent.is_some());
    assert!(poll_once(&mut lesser).is_pending());
}

#[test]
fn new_keys_that_wait_together_start_in_the_order_of_their_arrival() {
    let clock = Clock::new();
    let limiter = Limiter::builder(clock.clone()).limit(1).build();
    let held = limiter.try_acquire().unwrap();
    let mut calls = [0, 1, 2].map(|key| limiter.acquire().key(key));
    assert!(calls.iter_mut().all(|it| poll_once(it).is_pending()));
    clock.advance(ms(1));
    drop(held);
    for call in &mut calls {
        assert!(matches!(poll_once(call), Poll::Ready(Ok(_))));
    }
}

#[test]
fn a_servers_count_is_of_the_keys_quota_if_it_has_one_of_that_name() {
    let rate = Rate::per_minute(100).unpaced();
    for (name, left) in [("requests", [99, 7]), ("other", [7, 99])] {
        let limiter = Jobs::new().1.limiter().quota("requests", rate).build();
        let plan = KeyLimits::new().quota(name, rate);
        let call = limiter.run_once(async { Outcome::Ok(0) }).key(1);
        let call = call.key_limits(&plan);
        let call = call.feedback(|_, it| it.remaining("requests", 7, secs(20)));
        assert_eq!(call.now_or_never(), Some(Ok(0)));
        let own = limiter.stats().available("requests");
        assert_eq!([own, limiter.key_stats(1).available(name)], left.map(Some));
    }
}

#[test]
fn a_key_that_feedback_leaves_without_tokens_is_not_offered_the_slot() {
    let builder = Limiter::builder(Clock::new()).limit(1);
    let limiter = builder.rate_per_key(Rate::per_minute(9).unpaced()).build();
    let of_a = || limiter.acquire().key("a").priority(1);
    let slot = of_a().now_or_never().unwrap().unwrap();
    let (_spent, mut other) = (waiting(of_a()), waiting(limiter.acquire().key("b")));
    slot.feedback(|it| it.used("rate", 9));
    drop(slot);
    assert!(matches!(poll_once(&mut other), Poll::Ready(Ok(_))));
}

#[test]
fn a_breaker_that_is_forgotten_no_longer_counts_as_open() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().breaker(Breaker::refuse()).build();
    while limiter.stats().open_breakers == 0 {
        assert!(jobs.now() < 100);
        executor
            .block_on(limiter.run_once(jobs.err(0, 1)))
            .unwrap_err();
    }
    jobs.clock.advance(secs(86_400));
    let _slot = limiter.try_acquire().unwrap();
    assert_eq!(limiter.stats().open_breakers, 0);
}
