//! Obeying a server: `throttled`, `remaining` and timed pauses.

use std::cell::Cell;
use std::time::Duration;

use anysem::limiter::Feedback;
use anysem::{Error, Limiter, Rate, Retry};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use crate::support::{Jobs, Outcome, STEADY, assert_panics};

/// An error is the milliseconds to stay away.
fn obey(outcome: &Result<u64, Error<u64>>, feedback: &mut Feedback) {
    if let Err(Error::Job(wait)) = outcome {
        feedback.throttled(ms(*wait));
    }
}

/// Takes 10 ms, and fails with the rest of a ban.
async fn banned_until(jobs: &Jobs, until: u64, id: u64) -> Outcome {
    let left = until.saturating_sub(jobs.now());
    jobs.job(id, 10).await;
    if left == 0 { Ok(id) } else { Err(left) }
}

#[test]
fn only_the_throttled_key_waits() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit_per_key(1).retry(Retry::new()).build();
    let host = |id, ban| {
        let jobs = &jobs;
        limiter
            .map(0..30, move |_, _| banned_until(jobs, ban, id))
            .key(id)
            .feedback(obey)
    };
    let outcomes = executor.block_on(join_all([host(0, 25_000), host(1, 0)]));
    assert!(outcomes.iter().flatten().all(Result::is_ok));
    let during_the_ban = |id| {
        jobs.starts()
            .iter()
            .filter(|it| it.0 == id && it.1 < 25_000)
            .count()
    };
    assert_eq!([0, 1].map(during_the_ban), [1, 30]);
}

#[test]
fn a_ban_at_the_start_of_a_batch_spends_no_retry_budget_however_it_is_obeyed() {
    let ways: [fn(&Limiter, Duration, &mut Feedback); 2] = [
        |_, wait, feedback| feedback.throttled(wait),
        |limiter, wait, _| limiter.pause_for(wait),
    ];
    for obey in ways {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs
            .limiter()
            .limit(20)
            .retry(Retry::new())
            .retry_budget(0.2)
            .build();
        let batch = limiter.map(0..200, |id, _| banned_until(&jobs, 20_000, id));
        let batch = batch.feedback(|outcome, feedback| {
            if let Err(Error::Job(wait)) = outcome {
                obey(&limiter, ms(*wait), feedback);
            }
        });
        assert!(executor.block_on(batch).iter().all(Result::is_ok));
        assert_eq!(limiter.stats().totals.retries, 20);
    }
}

#[test]
fn a_wait_above_the_cap_ends_the_job_and_pauses_its_key_for_the_cap() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .retry(STEADY.max_retry_after(secs(10)))
        .build();
    let run = limiter.run(|_| jobs.err(u64::MAX, 0)).feedback(obey);
    assert_eq!(executor.block_on(run), Err(Error::Job(u64::MAX)));
    executor.block_on(limiter.run(|_| jobs.ok(1, 0))).unwrap();
    assert_eq!(jobs.times(), [0, 10_000]);
}

#[test]
fn jitter_spreads_the_ends_of_the_keys_pauses() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .retry(STEADY.retry_after_jitter(0.5).seed(1))
        .build();
    let throttled = async |key: u64| {
        let _ = limiter
            .run_once(jobs.err(10_000, 0))
            .key(key)
            .feedback(obey)
            .await;
        limiter
            .acquire()
            .key(key)
            .await
            .map(|_| jobs.now())
            .unwrap()
    };
    let mut ends = executor.block_on(join_all((0..20).map(throttled)));
    ends.sort_unstable();
    assert!(
        (10_000..11_000).contains(&ends[0]) && (14_000..=15_000).contains(&ends[19]),
        "{ends:?}"
    );
}

#[test]
fn cancel_pause_for_wakes_the_queue_and_leaves_a_pause() {
    for (is_paused, starts_at) in [(false, 50), (true, 70)] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().build();
        limiter.pause_for(secs(60));
        is_paused.then(|| limiter.pause());
        let controls = async {
            jobs.at(50).await;
            limiter.cancel_pause_for();
            jobs.at(70).await;
            limiter.resume();
        };
        executor
            .block_on(join(limiter.run(|_| jobs.ok(0, 0)), controls))
            .0
            .unwrap();
        assert_eq!(jobs.times(), [starts_at]);
    }
}

#[test]
fn the_servers_count_holds_until_its_reset_less_what_has_started_since() {
    let quota = Rate::per_minute(100).unpaced();
    for is_per_key in [false, true] {
        let (executor, jobs) = Jobs::new();
        let builder = jobs.limiter().limit(3);
        let limiter = if is_per_key {
            builder.rate_per_key(quota)
        } else {
            builder.rate(quota)
        }
        .build();
        let batch =
            limiter
                .map(0..8, |id, _| jobs.ok(id, 10 + id))
                .feedback(|outcome, feedback| {
                    if *outcome == Ok(0) {
                        feedback.remaining("rate", 5, secs(20));
                    }
                });
        executor.block_on(batch);
        assert_eq!(jobs.times(), [0, 0, 0, 10, 11, 12, 20_010, 20_010]);
    }
}

#[test]
fn the_servers_count_never_allows_more_than_the_quota() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_second(2).unpaced()).build();
    let batch = limiter.map(0..5, |id, _| jobs.ok(id, 0));
    executor.block_on(batch.feedback(|_, it| it.remaining("rate", 1000, secs(60))));
    assert_eq!(jobs.times(), [0, 0, 1000, 1000, 2000]);

    let slot = executor.block_on(limiter.acquire()).unwrap();
    assert_panics("\"token\"", || {
        slot.feedback(|it| it.remaining("token", 1, secs(1)))
    });
}

#[test]
fn a_client_that_follows_the_count_of_a_shared_quota_is_never_refused() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit(8)
        .rate(Rate::per_minute(100).unpaced())
        .build();
    // Another program takes 60 of each minute's 100 as it begins.
    let (minute, spent) = (Cell::new(0), Cell::new(60));
    let call = async |id, _| {
        if minute.replace(jobs.now() / 60_000) != minute.get() {
            spent.set(60);
        }
        spent.set(spent.get() + 1);
        let (left, resets_at) = (100u32.checked_sub(spent.get()), (minute.get() + 1) * 60_000);
        jobs.job(id, 50 + id * 37 % 200).await;
        left.map(|left| (left, resets_at)).ok_or(())
    };
    let batch = limiter.map(0..400, call).feedback(|outcome, feedback| {
        if let Ok((left, resets_at)) = outcome {
            feedback.remaining("rate", *left, ms(resets_at.saturating_sub(jobs.now())));
        }
    });
    assert!(executor.block_on(batch).iter().all(Result::is_ok));
    assert!(jobs.now() < 12 * 60_000, "{}", jobs.now());
    assert!(limiter.wait_idle().now_or_never().is_some());
}
