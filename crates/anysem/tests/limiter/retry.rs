use std::future::ready;
use std::time::Duration;

use anysem::{Error, Retry, Spawn};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join3};

use crate::support::{Jobs, Outcome, STEADY, assert_limiter_free, assert_panics, waiting};

#[test]
fn attempts_are_numbered_and_the_last_error_is_returned() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).retry(STEADY.factor(2.0)).build();
    let mut told = Vec::new();
    let run = limiter
        .run(|attempt| jobs.err(attempt.into(), 10))
        .on_retry(|error, attempt, delay| told.push((error.job().copied(), attempt, delay)));
    assert_eq!(executor.block_on(run), Err(Error::Job(3)));
    assert_eq!(jobs.starts(), [(0, 0), (1, 110), (2, 320), (3, 730)]);
    let expected = [(0, 100), (1, 200), (2, 400)].map(|(n, t)| (Some(n.into()), n, ms(t)));
    assert_eq!(told, expected);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn another_job_runs_during_a_back_off_and_the_limiter_is_not_idle() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).retry(STEADY.retries(1)).build();
    let (_, second, idle_at) = executor.block_on(join3(
        limiter.run(|_| jobs.err(0, 10)),
        limiter.run(|_| jobs.ok(1, 10)),
        limiter.wait_idle().map(|()| jobs.now()),
    ));
    assert_eq!(jobs.starts(), [(0, 0), (1, 10), (0, 110)]);
    assert_eq!((second, idle_at), (Ok(1), 120));
}

#[test]
fn timeouts_are_retried_unless_retry_if_says_no_and_run_once_never_is() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().attempt_timeout(ms(50)).retry(STEADY).build();
    let slow_at_first = |attempt| jobs.ok(7, if attempt == 0 { 1000 } else { 40 });
    assert_eq!(executor.block_on(limiter.run(slow_at_first)), Ok(7));
    assert_eq!(jobs.times(), [0, 150]);
    let picky = limiter.run(slow_at_first).retry_if(|e| e.job().is_some());
    assert_eq!(executor.block_on(picky), Err(Error::TimedOut));
    let once = limiter.run_once(jobs.err(8, 1));
    assert_eq!(executor.block_on(once), Err(Error::Job(8)));
    assert_eq!(jobs.order(), [7, 7, 7, 8]);
}

#[test]
fn refusals_are_never_retried() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().queue_timeout(ms(10)).retry(STEADY).build();
    limiter.pause();
    let run = limiter.run(|_| jobs.ok(0, 1));
    let run = run.retry_if(|_| panic!("asked about a refusal"));
    assert_eq!(executor.block_on(run), Err(Error::QueueTimedOut));
    assert_eq!(jobs.now(), 10);
}

#[test]
fn a_retry_ignores_max_queue_and_restarts_the_queue_timeout() {
    for (blocker_takes, expected) in [(170, Error::Job(0)), (172, Error::QueueTimedOut)] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(1).max_queue(0).queue_timeout(ms(81));
        let limiter = limiter.retry(STEADY.retries(1)).build();
        // The retry queues at 110 and may wait until 191.
        let (retried, _) = executor.block_on(join(limiter.run(|_| jobs.err(0, 10)), async {
            jobs.at(20).await;
            let _slot = limiter.acquire().await.unwrap();
            jobs.job(1, blocker_takes).await
        }));
        assert_eq!(retried, Err(expected));
    }
}

#[test]
fn the_servers_wait_wins_unless_it_is_past_the_cap() {
    for (asked, expected_starts) in [
        (60, vec![0, 60_000]),
        (120, vec![0, 120_000]),
        (121, vec![0]),
    ] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().retry(Retry::new().retries(1)).build();
        let run = limiter.run(|_| jobs.err(asked, 0));
        let run = run.retry_after(|error| error.job().copied().map(secs));
        assert_eq!(executor.block_on(run), Err(Error::Job(asked)));
        assert_eq!(jobs.times(), expected_starts);
    }
}

#[test]
fn a_hundred_doublings_never_pass_the_cap() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().retry(Retry::new().retries(100)).build();
    let run = limiter.run(|attempt| jobs.err(attempt.into(), 0));
    assert_eq!(executor.block_on(run), Err(Error::Job(100)));
    assert!(jobs.times().windows(2).all(|at| at[1] - at[0] <= 30_000));
}

#[test]
fn jobs_that_share_a_seed_do_not_come_back_together() {
    let (executor, jobs) = Jobs::new();
    let policy = Retry::new().retries(1).seed(7);
    let limiter = jobs.limiter().retry(policy).build();
    executor.block_on(limiter.map(0..20, |id, _| jobs.err(id, 0)));
    let mut retried_at = jobs.times().split_off(20);
    retried_at.dedup();
    assert!(retried_at.len() > 10, "{retried_at:?}");
}

#[test]
fn retries_without_a_delay_still_yield() {
    let policy = Retry::new().retries(u32::MAX).first_delay(Duration::ZERO);
    let limiter = Jobs::new().1.limiter().limit(1).retry(policy).build();
    drop(waiting(limiter.run(|_| ready(Outcome::Err(0)))));
    drop(waiting(limiter.map([0], |_, _| ready(Outcome::Err(0)))));
    assert_limiter_free(&limiter, 1);
}

#[test]
fn clear_ends_an_endless_back_off_and_stops_the_retries_of_a_running_job() {
    let (executor, jobs) = Jobs::new();
    let never = STEADY.first_delay(Duration::MAX).max_delay(Duration::MAX);
    let limiter = jobs.limiter().limit(2).retry(never).build();
    let [backing_off, running] = [10, 100].map(|millis| {
        let jobs = jobs.clone();
        executor.spawn(limiter.run(move |_| jobs.err(millis, millis)))
    });
    executor.block_on(jobs.at(50));
    limiter.clear();
    assert_eq!(executor.block_on(backing_off), Err(Error::Cleared));
    assert_eq!(jobs.now(), 50);
    assert_eq!(executor.block_on(running), Err(Error::Job(100)));
    assert_limiter_free(&limiter, 2);
}

#[test]
fn fifty_clients_with_the_same_hint_at_the_cap_return_spread_out_and_none_early() {
    let (executor, jobs) = Jobs::new();
    let policy = STEADY.max_delay(secs(1)).max_retry_after(secs(30));
    let limiter = jobs
        .limiter()
        .retry(policy.retry_after_jitter(0.2).seed(1))
        .build();
    let client = |_| {
        limiter.run(|attempt| {
            jobs.job(attempt.into(), 0)
                .map(|id| id.checked_sub(1).ok_or(()))
        })
    };
    let clients = (0..50).map(|id| client(id).retry_after(|_| Some(secs(30))));
    executor.block_on(futures_util::future::join_all(clients));
    let returns = &jobs.times()[50..];
    assert!(returns.len() == 50 && returns.iter().all(|at| (30_000..=36_000).contains(at)));
    for second in 30..36 {
        let within = returns.iter().filter(|at| *at / 1000 == second).count();
        assert!((2..=18).contains(&within), "{within} in second {second}");
    }

    let banned = limiter
        .run(|_| ready(Outcome::Err(1)))
        .retry_after(|_| Some(secs(31)));
    assert_eq!(banned.now_or_never(), Some(Err(Error::Job(1))));
}

#[test]
fn the_retry_budget_bounds_an_outage_allows_thin_traffic_and_refills() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().retry(STEADY).retry_budget(0.2).build();
    let retries_of = |calls| {
        let before = limiter.stats().totals.retries;
        let outcomes = executor.block_on(limiter.map(0..calls, |id, _| jobs.err(id, 1)));
        assert!(outcomes.iter().all(|it| matches!(it, Err(Error::Job(_)))));
        limiter.stats().totals.retries - before
    };
    assert_eq!(retries_of(3), 9);
    executor.block_on(jobs.at(20_000));
    assert_eq!(retries_of(1000), 210);
    assert_eq!(retries_of(1), 0);
    executor.block_on(jobs.at(40_000));
    assert_eq!(retries_of(1), 3);
}

#[test]
fn a_share_that_is_negative_or_not_a_number_panics_and_is_named() {
    for share in [-0.1, f64::NAN, f64::INFINITY] {
        assert_panics("retry budget", || {
            Jobs::new().1.limiter().retry_budget(share)
        });
        assert_panics("retry_after_jitter", || STEADY.retry_after_jitter(share));
    }
}

#[test]
fn a_dead_key_does_not_spend_the_retry_budget_of_another() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit(20)
        .retry(STEADY)
        .retry_budget(0.2)
        .build();
    let dead = limiter.map(0..2000, |id, _| jobs.err(id, 10)).key("dead");
    let flaky = limiter.map(0..500, |id, attempt| {
        let fails = id % 10 == 0 && attempt == 0;
        jobs.job(id, 10)
            .map(move |id| if fails { Err(id) } else { Ok(id) })
    });
    let (_, flaky) = executor.block_on(join(dead, flaky.key("flaky")));
    assert!(flaky.iter().all(Result::is_ok));
    assert!(limiter.stats().totals.retries_denied > 1500);
}

#[test]
fn a_retry_hook_without_a_retry_policy_panics_and_is_named() {
    let limiter = Jobs::new().1.limiter().build();
    let run = || limiter.run(|_| ready(Outcome::Ok(1)));
    let map = || limiter.map([1], |_, _| ready(Outcome::Ok(1)));
    assert_panics("`retry_if` does nothing", || run().retry_if(|_| true));
    assert_panics("`retry_after` does nothing", || run().retry_after(|_| None));
    assert_panics("`on_retry` does nothing", || map().on_retry(|_, _, _| {}));
    assert!(limiter.wait_idle().now_or_never().is_some());
}
