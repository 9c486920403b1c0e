//! Outages, and the breaker.

use std::ops::Range;
use std::time::Duration;

use anysem::limiter::Builder;
use anysem::{Breaker, Error, Rate, Retry};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use crate::support::{Jobs, Outcome, STEADY, assert_limiter_free, assert_panics, for_each_seed};

const HOLD: Breaker = Breaker::hold(secs(600));

/// Takes `millis`, and fails if it begins during the outage.
async fn call(jobs: &Jobs, outage: &Range<u64>, id: u64, millis: u64) -> Outcome {
    let is_down = outage.contains(&jobs.now());
    jobs.job(id, millis).await;
    if is_down { Err(id) } else { Ok(id) }
}

fn starts_within(jobs: &Jobs, time: Range<u64>) -> usize {
    jobs.times().iter().filter(|at| time.contains(at)).count()
}

/// The settings of the manual's client of a metered API.
fn metered(jobs: &Jobs) -> Builder {
    let builder = jobs
        .limiter()
        .limit(20)
        .quota("requests", Rate::per_minute(500));
    builder.retry(Retry::new()).retry_budget(0.2).breaker(HOLD)
}

#[test]
fn a_held_batch_loses_nothing_sends_only_probes_and_is_soon_back_at_full_speed() {
    for length in [30_000, 300_000] {
        let (executor, jobs) = Jobs::new();
        let (limiter, outage) = (metered(&jobs).build(), 60_000..60_000 + length);
        let batch = limiter.map(0..2000, |id, _| call(&jobs, &outage, id, 500));
        let meanwhile = jobs.at(80_000).map(|()| limiter.stats().open_breakers);
        let (outcomes, open) = executor.block_on(join(batch, meanwhile));
        assert!(outcomes.iter().all(Result::is_ok));
        assert_eq!((open, limiter.stats().open_breakers), (1, 0));
        assert!(starts_within(&jobs, 63_000..outage.end) as u64 <= 4 + length / 10_000);
        assert!(starts_within(&jobs, outage.end + 11_000..outage.end + 23_000) >= 99);
    }
}

#[test]
fn no_shape_of_batch_loses_a_job_to_an_outage_that_it_holds_through() {
    for_each_seed(60, |seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (executor, jobs) = Jobs::new();
        let mut builder = jobs.limiter().limit(rng.choice([1, 3, 20, 200]).unwrap());
        if let Some(rate) = rng.choice([None, Some(5), Some(200)]).unwrap() {
            builder = builder.rate(Rate::per_second(rate));
        }
        let builder = builder
            .retry(Retry::new().seed(seed))
            .retry_budget(0.2)
            .attempt_timeout(secs(5));
        let limiter = builder.breaker(HOLD).build();
        // Not among the last ten jobs, which cannot be told from a few that always fail.
        let begins = rng.u64(..2400);
        let outage = begins..begins + rng.u64(1000..500_000);
        let (healthy, failing) = (rng.u64(20..300), rng.choice([0, 100, 60_000]).unwrap());
        let attempt = |id| {
            let millis = if outage.contains(&jobs.now()) {
                failing
            } else {
                healthy
            };
            call(&jobs, &outage, id, millis)
        };
        let outcomes = match rng.bool() {
            true => executor.block_on(limiter.map(0..500, |id, _| attempt(id))),
            false => executor.block_on(join_all(
                (0..500).map(|id| limiter.run(move |_| attempt(id))),
            )),
        };
        let lost = outcomes.iter().filter(|it| it.is_err()).count();
        assert_eq!(
            lost,
            0,
            "{outage:?}, {healthy}, {failing}: {limiter:?} {:?}",
            limiter.stats().totals
        );
    });
}

#[test]
fn a_hold_ends_in_refusals() {
    let (executor, jobs) = Jobs::new();
    let limiter = metered(&jobs).build();
    let outcomes = executor.block_on(limiter.map(0..2000, |id, _| jobs.err(id, 100)));
    assert!((600_000..605_000).contains(&jobs.now()), "{}", jobs.now());
    assert!(
        outcomes
            .iter()
            .filter(|it| **it == Err(Error::BreakerOpen))
            .count()
            > 1990
    );
}

#[test]
fn a_dead_hosts_queue_ends_in_seconds_and_costs_no_tokens() {
    let (executor, jobs) = Jobs::new();
    let builder = jobs
        .limiter()
        .limit_per_key(2)
        .rate(Rate::per_minute(1000).unpaced());
    let limiter = builder
        .retry(Retry::new())
        .breaker(Breaker::refuse())
        .build();
    let dead = join_all((0..500).map(|_| limiter.run(|_| jobs.err(0, 100)).key("dead")));
    let dead = dead.map(|outcomes| {
        (
            outcomes,
            jobs.now(),
            limiter.key_stats("dead").is_breaker_open,
        )
    });
    let live = limiter.map(0..100, |_, _| jobs.ok(1, 100)).key("live");
    let ((dead, ended_at, is_open), live) = executor.block_on(join(dead, live));
    assert!(is_open && ended_at < 1000 && dead.iter().all(Result::is_err));
    assert!(live.iter().all(Result::is_ok));
    let stats = limiter.stats();
    assert_eq!(stats.available("rate"), Some(1000 - 100 - 12));
    assert_eq!(stats.totals.breaker_open, 498);
}

#[test]
fn a_refusing_breaker_lets_one_probe_through_and_closes_on_its_success() {
    let (executor, jobs) = Jobs::new();
    let breaker = Breaker::refuse()
        .opens_at(2, 2)
        .first_wait(ms(300))
        .max_wait(ms(500));
    let limiter = jobs.limiter().limit(4).breaker(breaker).build();
    let outage = 0..1000;
    let arrivals = (0..160).map(async |id| {
        jobs.at(id * 10).await;
        limiter.run(|_| call(&jobs, &outage, id, 25)).await
    });
    executor.block_on(join_all(arrivals));
    assert_eq!(
        jobs.times()[..9],
        [0, 10, 20, 30, 340, 870, 1400, 1430, 1440]
    );
    assert_limiter_free(&limiter, 4);
}

#[test]
fn jobs_that_always_fail_do_not_open_it_and_are_not_retried_for_ever() {
    for breaker in [HOLD, Breaker::refuse()] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs
            .limiter()
            .limit(4)
            .retry(STEADY.retries(30))
            .breaker(breaker)
            .build();
        let attempt = |id| {
            jobs.job(id, 10)
                .map(|id| if id % 20 == 0 { Err(id) } else { Ok(id) })
        };
        let outcomes = executor.block_on(limiter.map(0..100, |id, _| attempt(id)));
        let failures = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        assert_eq!(failures, [0, 20, 40, 60, 80].map(Error::Job));
        assert!(jobs.now() < 4000, "{}", jobs.now());
    }
}

#[test]
fn urgent_jobs_that_always_fail_do_not_keep_it_open() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(4).retry(STEADY).breaker(HOLD).build();
    let outage = 0..20_000;
    let poisoned = limiter.map(0..3, |id, _| jobs.err(id, 10)).priority(9);
    let sound = limiter.map(0..100, |id, _| call(&jobs, &outage, id, 10));
    let (poisoned, sound) = executor.block_on(join(poisoned, sound));
    assert_eq!(poisoned, [0, 1, 2].map(|id| Err(Error::Job(id))));
    assert!(
        sound.iter().all(Result::is_ok) && jobs.now() < 60_000,
        "{}",
        jobs.now()
    );
}

#[test]
fn only_what_says_that_the_server_is_down_counts() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Kind {
        Error,
        Timeout,
        Permanent,
        Ignored,
        Throttled,
    }
    use Kind::*;
    for kind in [Error, Timeout, Permanent, Ignored, Throttled] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs
            .limiter()
            .attempt_timeout(ms(50))
            .breaker(Breaker::refuse())
            .build();
        let millis = if kind == Timeout { 100 } else { 10 };
        let batch = limiter
            .map(0..20, |id, _| jobs.err(id, millis))
            .retry_if(|_| kind != Permanent);
        executor.block_on(batch.feedback(|_, feedback| match kind {
            Ignored => feedback.ignore(),
            Throttled => feedback.throttled(ms(1)),
            _ => {}
        }));
        let is_open = limiter.stats().open_breakers == 1;
        assert_eq!(is_open, matches!(kind, Error | Timeout), "{kind:?}");
    }
}

#[test]
fn a_held_job_keeps_its_deadline_and_an_idle_open_key_is_forgotten() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .retry(STEADY)
        .breaker(HOLD)
        .deadline(secs(20))
        .build();
    let outcomes = executor.block_on(limiter.map(0..20, |id, _| jobs.err(id, 10)).key("dead"));
    assert!(outcomes.iter().all(Result::is_err) && jobs.now() == 20_000);
    executor.block_on(jobs.at(400_000));
    let stats = limiter.stats();
    assert_eq!((stats.keys, stats.open_breakers), (0, 0));
}

#[test]
fn a_bad_setting_panics_and_is_named() {
    assert_panics("`failures`", || HOLD.opens_at(0, 5));
    assert_panics("`failures`", || HOLD.opens_at(6, 5));
    assert_panics("64 `attempts`", || HOLD.opens_at(6, 65));
    assert_panics("`first_wait`", || HOLD.first_wait(Duration::ZERO));
    assert_panics("`max_wait`", || HOLD.max_wait(Duration::ZERO));
}
