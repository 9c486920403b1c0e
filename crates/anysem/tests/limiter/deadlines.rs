//! `deadline`, and refusals that need not wait for a timeout.

use anysem::{Error, Rate, Retry, Spawn};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::join;

use crate::support::{Jobs, STEADY, assert_limiter_free};

#[test]
fn a_deadline_counts_the_queue_and_cuts_the_attempt_short_with_feedback() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit(1)
        .retry(STEADY)
        .deadline(ms(500))
        .build();
    let mut told = Vec::new();
    let late = limiter
        .run(|_| jobs.ok(1, 1000))
        .feedback(|outcome, _| told.push(*outcome));
    let outcomes = executor.block_on(join(limiter.run(|_| jobs.ok(0, 200)), late));
    assert_eq!(outcomes, (Ok(0), Err(Error::TimedOut)));
    assert_eq!((jobs.now(), told), (500, vec![Err(Error::TimedOut)]));
    assert_limiter_free(&limiter, 1);
}

#[test]
fn a_deadline_begins_at_the_first_poll_and_a_call_may_replace_it() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().deadline(ms(100)).build();
    let made_early = limiter.run(|_| jobs.ok(0, 99));
    executor.block_on(jobs.at(1000));
    assert_eq!(executor.block_on(made_early), Ok(0));
    assert_eq!(
        executor.block_on(limiter.run(|_| jobs.ok(1, 150)).deadline(ms(151))),
        Ok(1)
    );

    limiter.pause();
    let began = jobs.now();
    assert_eq!(
        executor.block_on(limiter.acquire()).err(),
        Some(Error::QueueTimedOut)
    );
    assert_eq!(jobs.now() - began, 100);
}

#[test]
fn a_retry_that_could_not_start_in_time_leaves_the_last_error_at_once() {
    let (executor, jobs) = Jobs::new();
    let backs_off = jobs
        .limiter()
        .retry(STEADY.factor(10.0))
        .deadline(secs(1))
        .build();
    let run = backs_off.run(|attempt| jobs.err(attempt.into(), 10));
    assert_eq!(
        (executor.block_on(run), jobs.now()),
        (Err(Error::Job(1)), 120)
    );

    let lacks_tokens = jobs
        .limiter()
        .retry(STEADY)
        .rate(Rate::per_minute(1))
        .build();
    let run = lacks_tokens.run(|_| jobs.err(7, 10)).deadline(secs(59));
    assert_eq!(
        (executor.block_on(run), jobs.now()),
        (Err(Error::Job(7)), 130)
    );

    let told_to_wait = jobs
        .limiter()
        .retry(Retry::new())
        .deadline(secs(59))
        .build();
    let run = told_to_wait
        .run(|_| jobs.err(8, 10))
        .retry_after(|_| Some(secs(60)));
    assert_eq!(
        (executor.block_on(run), jobs.now()),
        (Err(Error::Job(8)), 140)
    );
}

#[test]
fn each_item_of_a_map_has_the_whole_deadline() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).deadline(ms(250)).build();
    let outcomes = executor.block_on(limiter.map(0..20, |id, _| jobs.ok(id, 100)));
    assert!(outcomes.iter().all(Result::is_ok));
}

#[test]
fn a_job_whose_token_comes_too_late_is_refused_at_once() {
    let hourly = Rate::per(1, secs(3600));
    let (executor, jobs) = Jobs::new();
    for builder in [
        jobs.limiter().rate(hourly),
        jobs.limiter().rate_per_key(hourly),
    ] {
        let limiter = builder.build();
        executor.block_on(limiter.run(|_| jobs.ok(0, 0))).unwrap();
        for call in [
            limiter.acquire().queue_timeout(secs(30)),
            limiter.acquire().deadline(secs(30)),
        ] {
            assert_eq!(
                call.now_or_never().unwrap().err(),
                Some(Error::QueueTimedOut)
            );
        }
        assert!(
            executor
                .block_on(limiter.acquire().queue_timeout(secs(3600)))
                .is_ok()
        );
    }
}

#[test]
fn it_waits_while_a_refund_could_let_it_in() {
    for (used, outcome, at) in [(1, Ok(1), 5000), (10, Err(Error::QueueTimedOut), 30_000)] {
        let (executor, jobs) = Jobs::new();
        let quota = Rate::per(10, secs(3600)).unpaced();
        let limiter = jobs.limiter().rate(quota).queue_timeout(secs(30)).build();
        let first = limiter
            .run(|_| jobs.ok(0, 5000))
            .cost(10)
            .feedback(|_, it| it.used("rate", used));
        let second = limiter
            .run(|_| jobs.ok(1, 0))
            .map(|outcome| (outcome, jobs.now()));
        let (_, (ended, ended_at)) = executor.block_on(join(first, second));
        assert!(
            ended == outcome && (5000..=at).contains(&ended_at),
            "{ended:?} at {ended_at}"
        );
    }
}

#[test]
fn a_timed_pause_refuses_at_once_those_that_it_outlasts_but_no_item() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let held = limiter.try_acquire();
    let [hasty, patient] =
        [10, 30].map(|limit| executor.spawn(limiter.acquire().queue_timeout(secs(limit))));
    executor.block_on(jobs.at(1000));
    limiter.pause_for(secs(15));
    drop(held);
    assert_eq!(executor.block_on(hasty).err(), Some(Error::QueueTimedOut));
    assert_eq!(jobs.now(), 1000);
    patient.detach();

    let items = limiter
        .map(0..100, |id, _| jobs.ok(id, 0))
        .queue_timeout(secs(10));
    let lost = executor.block_on(items).into_iter().filter(Result::is_err);
    assert_eq!(lost.count(), 1);
}

#[test]
fn an_untimed_pause_refuses_nobody_early() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().queue_timeout(secs(10)).build();
    limiter.pause();
    let resume = jobs.at(9000).map(|()| limiter.resume());
    assert_eq!(
        executor
            .block_on(join(limiter.run(|_| jobs.ok(0, 0)), resume))
            .0,
        Ok(0)
    );
}
