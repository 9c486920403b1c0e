//! Limits that differ by key, and the controls of one key.

use std::time::Duration;

use anysem::{Error, KeyLimits, Limiter, Pool, Rate, Spawn};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use crate::support::{Jobs, STEADY, assert_limiter_free, assert_panics, waiting};

const DAY: Duration = secs(86_400);

fn requests(tokens: u32, period: Duration) -> KeyLimits {
    KeyLimits::new().quota("requests", Rate::per(tokens, period).unpaced())
}

/// How many of so many calls start at once.
fn served(limiter: &Limiter, plan: &KeyLimits, calls: usize) -> usize {
    let call = || {
        limiter
            .acquire()
            .key("acme")
            .key_limits(plan)
            .now_or_never()
    };
    (0..calls).filter(|_| matches!(call(), Some(Ok(_)))).count()
}

#[test]
fn two_periods_of_rate_per_key_both_hold() {
    let (executor, jobs) = Jobs::new();
    let builder = jobs.limiter().rate_per_key(Rate::per_second(5));
    let limiter = builder
        .rate_per_key(Rate::per_minute(100).unpaced())
        .build();
    executor.block_on(limiter.map(0..101, |id, _| jobs.ok(id, 0)).key(1));
    let times = jobs.times();
    assert_eq!([times[1], times[99], times[100]], [200, 19_800, 60_000]);
}

#[test]
fn each_key_has_its_own_limit_and_queue_and_inherits_the_rest() {
    let (executor, jobs) = Jobs::new();
    let builder = jobs.limiter().limit_per_key(1).max_queue_per_key(1);
    let limiter = builder.rate_per_key(Rate::per_minute(5).unpaced()).build();
    let plans = [
        KeyLimits::new(),
        KeyLimits::new().limit(3),
        KeyLimits::new().max_queue(9).limit(9),
    ];
    let calls = (0..24).map(|id| {
        let (jobs, key) = (&jobs, id % 3);
        limiter
            .run(move |_| jobs.ok(key, 10))
            .key(key)
            .key_limits(&plans[key as usize])
    });
    executor.block_on(join_all(calls));
    let times_of =
        |key| Vec::from_iter(jobs.starts().iter().filter(|it| it.0 == key).map(|it| it.1));
    assert_eq!(times_of(0), [0, 10]);
    assert_eq!(times_of(1), [0, 0, 0, 10]);
    assert_eq!(times_of(2), [0, 0, 0, 0, 0, 60_000, 60_000, 60_000]);
}

#[test]
fn a_new_plan_applies_at_once_to_the_jobs_that_wait() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    let call = |id, plan: &KeyLimits| limiter.run_once(jobs.ok(id, 1000)).key(1).key_limits(plan);
    let (free, pro) = (requests(2, DAY).limit(1), requests(100, DAY).limit(8));
    let upgrade = jobs.at(500).then(|()| call(4, &pro));
    executor
        .block_on(join(join_all((0..4).map(|id| call(id, &free))), upgrade))
        .1
        .unwrap();
    assert_eq!(jobs.times(), [0, 500, 500, 500, 500]);
}

#[test]
fn a_smaller_plan_refuses_the_waiting_jobs_that_can_never_fit() {
    let limiter = Jobs::new().1.limiter().build();
    limiter.pause();
    let call = |plan: &KeyLimits| limiter.acquire().key(1).key_limits(plan);
    let large = KeyLimits::new();
    let doomed = [call(&large).weight(3), call(&large).charge("requests", 11)].map(waiting);
    let _fits = waiting(call(&requests(10, DAY).limit(2)));
    let errors = doomed.map(|it| it.now_or_never().unwrap().err());
    assert_eq!(errors, [Some(Error::TooHeavy), Some(Error::TooCostly)]);
}

#[test]
fn no_change_of_plan_forgets_what_was_spent() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    let free = requests(10, DAY);
    assert_eq!(served(&limiter, &free, 4), 4);
    for other in [
        requests(1000, DAY),
        requests(50, secs(1)),
        KeyLimits::new(),
        requests(50, DAY * 30),
    ] {
        jobs.clock.advance(secs(3600));
        assert_eq!(served(&limiter, &other, 1), 1);
    }
    jobs.clock.advance(secs(3600));
    assert_eq!(served(&limiter, &free, 10), 2);
    assert_eq!(served(&limiter, &requests(12, DAY * 2), 10), 2);
}

#[test]
fn heavy_use_of_a_large_plan_holds_a_small_one_back_for_one_period_only() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    let free = requests(10, secs(60));
    assert_eq!(served(&limiter, &free, 1), 1);
    assert_eq!(served(&limiter, &requests(5000, secs(1)), 4000), 4000);
    jobs.clock.advance(secs(59));
    assert_eq!(served(&limiter, &free, 20), 0);
    jobs.clock.advance(secs(1));
    assert_eq!(served(&limiter, &free, 20), 10);
}

#[test]
fn a_job_without_limits_brings_back_the_default() {
    let limiter = Jobs::new().1.limiter().limit_per_key(1).build();
    let call = || limiter.acquire().key(1);
    let _first = call()
        .key_limits(&KeyLimits::new().limit(5))
        .now_or_never()
        .unwrap();
    assert!(call().now_or_never().is_none());
}

#[test]
fn a_charge_and_its_refund_count_against_whichever_quotas_exist() {
    let (executor, jobs) = Jobs::new();
    let minute = |tokens| Rate::per_minute(tokens).unpaced();
    let limiter = jobs.limiter().quota("tokens", minute(1000)).build();
    let both = KeyLimits::new()
        .quota("tokens", minute(100))
        .quota("images", minute(10));
    for (key, plan) in [("both", both), ("neither", KeyLimits::new())] {
        let run = limiter
            .run(|_| jobs.ok(0, 1))
            .charge("tokens", 80)
            .charge("images", 4);
        let run = run.key(key).key_limits(&plan).feedback(|_, feedback| {
            feedback.used("tokens", 30);
            feedback.used("images", 6);
        });
        executor.block_on(run).unwrap();
    }
    assert_eq!(limiter.stats().available("tokens"), Some(940));
    let left = |key| ["tokens", "images"].map(|name| limiter.key_stats(key).available(name));
    assert_eq!(
        [left("both"), left("neither")],
        [[Some(70), Some(4)], [None; 2]]
    );
}

#[test]
fn key_stats_say_what_is_left_and_when_more_comes() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .rate_per_key(Rate::per_second(2).burst(4))
        .build();
    let plan = requests(3, secs(60)).quota("requests", Rate::per(4, DAY).unpaced());
    let left = |name| {
        let stats = limiter.key_stats("acme");
        stats.available(name).zip(stats.more_in(name))
    };
    assert_eq!([left("rate"), left("requests")], [Some((4, ms(0))), None]);
    assert_eq!(served(&limiter, &plan, 9), 3);
    jobs.clock.advance(ms(100));
    assert_eq!(
        [left("rate"), left("requests")],
        [Some((1, ms(400))), Some((0, ms(59_900)))]
    );
    jobs.clock.advance(ms(59_900));
    assert_eq!(left("requests"), Some((1, DAY - secs(60))));
}

#[test]
fn a_key_takes_memory_only_for_jobs_a_pause_or_a_history() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    drop(
        limiter
            .acquire()
            .key(1)
            .key_limits(&KeyLimits::new().limit(2))
            .now_or_never(),
    );
    limiter.key_stats(2);
    limiter.clear_key(3);
    limiter.pause_key_for(4, secs(10));
    assert_eq!(served(&limiter, &requests(5, secs(20)), 1), 1);
    let keys_at = [9, 19, 20].map(|second| {
        jobs.clock.advance(secs(second) - ms(jobs.now()));
        limiter.stats().keys
    });
    assert_eq!(keys_at, [2, 1, 0]);
}

#[test]
fn a_paused_key_holds_back_nobody_else_and_the_latest_end_wins() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    limiter.pause_key_for(0u64, secs(25));
    limiter.pause_key_for(0u64, secs(5));
    assert_eq!(limiter.key_stats(0u64).paused_for, secs(25));
    executor.block_on(join_all(
        [0, 1, 0, 1].map(|key| limiter.run_once(jobs.ok(key, 10)).key(key)),
    ));
    assert_eq!(jobs.starts(), [(1, 0), (1, 10), (0, 25_000), (0, 25_010)]);
}

#[test]
fn clear_key_ends_all_of_that_keys_earlier_jobs_and_no_others() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit(9)
        .limit_per_key(1)
        .retry(STEADY)
        .build();
    let call = |key: u64, millis| {
        let jobs = jobs.clone();
        limiter.run(move |_| jobs.err(key, millis)).key(key)
    };
    let [backing_off, running, queued, other] =
        [call(0, 10), call(0, 100), call(0, 10), call(1, 10)].map(|it| executor.spawn(it));
    let unpolled = call(0, 10);
    let map = limiter
        .map([0, 2, 0, 2], |key, _| jobs.ok(key, 10))
        .per_item(|key, it| it.key(key));
    executor.block_on(jobs.at(50));
    limiter.clear_key(0u64);
    limiter.clear_key(7u64);
    assert_eq!(
        executor.block_on(limiter.run_once(jobs.ok(5, 0)).key(0u64)),
        Ok(5)
    );

    let outcomes = executor.block_on(join_all([backing_off, running, queued, other]));
    assert_eq!(
        outcomes,
        [Error::Cleared, Error::Job(0), Error::Cleared, Error::Job(1)].map(Err)
    );
    assert_eq!(executor.block_on(unpolled), Err(Error::Cleared));
    assert_eq!(
        executor.block_on(map),
        [Err(Error::Cleared), Ok(2), Err(Error::Cleared), Ok(2)]
    );
    assert_eq!(limiter.stats().totals.retries, 4);
    limiter.set_limit(1);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn bad_limits_can_be_checked_and_otherwise_panic_with_the_same_words() {
    let (rate, builder) = (Rate::per_second(1), Jobs::new().1.limiter());
    for slots in [0, Pool::MAX_LIMIT + 1] {
        let error = KeyLimits::new().try_limit(slots).unwrap_err();
        assert_eq!(builder.clone().try_limit(slots).unwrap_err(), error);
        assert_panics(&error.to_string(), || KeyLimits::new().limit(slots));
    }
    for (tokens, period) in [(0, DAY), (1, Duration::ZERO)] {
        assert_panics(
            &Rate::try_per(tokens, period).unwrap_err().to_string(),
            || Rate::per(tokens, period),
        );
    }
    assert_panics(&rate.try_burst(0).unwrap_err().to_string(), || {
        rate.burst(0)
    });
    assert_eq!(
        Rate::try_per(1, secs(1)).and_then(|it| it.try_burst(3)),
        Ok(rate.burst(3))
    );
    assert_eq!(
        builder.try_limit(Pool::MAX_LIMIT).unwrap().build().limit(),
        Pool::MAX_LIMIT
    );
}
