//! Changes of limit, rate and pause while jobs wait: nothing is taken early, reordered or lost.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use anysem::{Error, Limiter, Rate, Spawn};
use anysem_testkit::{CountingWaker, ms, secs};
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::support::{Jobs, Outcome, STEADY, assert_limiter_free, poll_once, waiting, yield_once};

#[test]
fn an_urgent_job_gets_the_next_token_however_many_wait_for_the_rate() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(10).rate(Rate::per_second(1)).build();
    let run = |id| limiter.run_once(jobs.ok(id, 30_000));
    let _tasks: Vec<_> = (0..100).map(|id| executor.spawn(run(id))).collect();
    executor.block_on(jobs.at(100));
    assert_eq!(executor.block_on(run(100).priority(100)), Ok(100));
    assert_eq!(jobs.starts()[..2], [(0, 0), (100, 1000)]);
}

#[test]
fn an_urgent_job_is_next_after_the_limit_is_lowered() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(4).rate(Rate::per_second(1)).build();
    let spawn = |id, priority| executor.spawn(limiter.run_once(jobs.ok(id, 10)).priority(priority));
    let mut tasks: Vec<_> = (0..4).map(|id| spawn(id, -1)).collect();
    executor.run_until_stalled();
    limiter.set_limit(1);
    tasks.push(spawn(100, 100));
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.order(), [0, 100, 1, 2, 3]);
}

#[test]
fn a_lower_limit_keeps_the_order_of_those_that_wait_for_the_rate() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(100).rate(Rate::per_second(10)).build();
    let spawn = |id| executor.spawn(limiter.run_once(jobs.ok(id, 450)));
    let tasks: Vec<_> = (0..100).map(spawn).collect();
    executor.run_until_stalled();
    limiter.set_limit(2);
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.order(), Vec::from_iter(0..100));
    assert_eq!(jobs.gauge.peak(), 2);
}

#[test]
fn a_pause_burns_no_token() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per(1, secs(3600))).build();
    let tasks = [0, 1].map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 0))));
    executor.block_on(jobs.at(3_599_000));
    limiter.pause();
    executor.block_on(jobs.at(3_601_000));
    limiter.resume();
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.times(), [0, 3_601_000]);
}

#[test]
fn a_poll_returns_after_the_heaviest_waiter_leaves_a_paused_limiter() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    let _running = limiter.try_acquire().unwrap();
    let heaviest = waiting(limiter.acquire().weight(limiter.limit()));
    limiter.pause();
    drop(heaviest);
    let mut light = waiting(limiter.acquire());
    limiter.resume();
    assert!(poll_once(&mut light).is_ready());
}

/// How often `jobs` heavy jobs are polled, if each calls `change` as it ends.
fn polls(jobs: u64, change: impl Fn(&Limiter, usize)) -> u64 {
    let (executor, timed) = Jobs::new();
    let limiter = timed
        .limiter()
        .limit(2)
        .rate(Rate::per_second(1000))
        .build();
    let polls = Cell::new(0);
    let job = async |id: u64| {
        let mut run = pin!(
            limiter
                .run_once(async {
                    yield_once().await;
                    change(&limiter, id as usize % 2);
                    Outcome::Ok(id)
                })
                .weight(2)
        );
        poll_fn(|cx| {
            polls.set(polls.get() + 1);
            run.as_mut().poll(cx)
        })
        .await
    };
    let outcomes = executor.block_on(join_all((0..jobs).map(job)));
    assert!(outcomes.iter().all(Result::is_ok));
    polls.get()
}

#[test]
fn no_change_wakes_the_whole_queue() {
    let changes: [fn(&Limiter, usize); 4] = [
        |limiter, odd| limiter.set_limit(2 + odd),
        |limiter, odd| limiter.set_rate(Rate::per_second(1000 + odd as u32)),
        |limiter, _| limiter.pause_for(ms(1)),
        |limiter, _| {
            limiter.pause();
            limiter.resume();
        },
    ];
    for change in changes {
        let polls = polls(3000, change);
        assert!(polls <= 7 * 3000, "{polls}");
    }
}

#[test]
fn a_small_change_of_a_saturated_rate_leaves_no_gap() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_minute(600)).build();
    let worker = jobs.clone();
    let map = executor.spawn(limiter.map(0..2000, move |id, _| worker.ok(id, 0)));
    executor.block_on(jobs.at(90_050));
    limiter.set_rate(Rate::per_minute(601));
    executor.block_on(map);
    let longest = jobs.times().windows(2).map(|at| at[1] - at[0]).max();
    assert!(longest <= Some(200), "{longest:?}");
}

#[test]
fn a_burst_long_past_does_not_count_against_a_lower_rate() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .rate(Rate::per_second(1000).burst(1000))
        .build();
    drop(limiter.acquire().cost(1000).now_or_never().unwrap());
    executor.block_on(jobs.at(5000));
    limiter.set_rate(Rate::per_second(1));
    assert!(limiter.try_acquire().is_some());
}

#[test]
fn threads_that_try_together_are_not_refused_while_nothing_is_short() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_second(u32::MAX).unpaced());
    let limiter = limiter.max_queue(0).build();
    let refusals = || {
        let is_refused = || {
            limiter.try_acquire().is_none()
                || !matches!(limiter.acquire().now_or_never(), Some(Ok(_)))
        };
        (0..10_000).filter(|_| is_refused()).count()
    };
    let both = std::thread::scope(|scope| {
        [0, 1]
            .map(|_| scope.spawn(refusals))
            .map(|it| it.join().unwrap())
    });
    assert_eq!(both, [0, 0]);
}

#[test]
fn a_change_between_a_wake_and_its_poll_still_holds() {
    let changes: [fn(&Limiter); 4] = [
        |limiter| limiter.pause(),
        |limiter| limiter.pause_for(secs(1)),
        |limiter| limiter.set_limit(1),
        |limiter| limiter.set_rate(Rate::per_minute(1)),
    ];
    for change in changes {
        let (_, jobs) = Jobs::new();
        let limiter = jobs
            .limiter()
            .limit(2)
            .rate(Rate::per_minute(9).unpaced())
            .build();
        let (_kept, freed) = (limiter.try_acquire(), limiter.try_acquire());
        let (waker, mut next) = (CountingWaker::new(), pin!(limiter.acquire()));
        assert!(waker.poll(next.as_mut()).is_pending());
        drop(freed);
        assert_eq!(waker.wakes(), 1);
        change(&limiter);
        assert!(waker.poll(next).is_pending());
    }
}

#[test]
fn the_latest_end_of_timed_pauses_wins_and_resume_does_not_shorten_it() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    limiter.pause_for(secs(5));
    limiter.pause_for(secs(2));
    limiter.pause();
    limiter.resume();
    executor.block_on(limiter.run_once(jobs.ok(0, 0))).unwrap();

    limiter.pause();
    limiter.pause_for(secs(1));
    let held = executor.spawn(limiter.run_once(jobs.ok(1, 0)));
    executor.block_on(jobs.at(9000));
    limiter.resume();
    executor.block_on(held).unwrap();
    assert_eq!(jobs.times(), [5000, 9000]);

    limiter.pause_for(std::time::Duration::MAX);
    let forever = limiter.acquire().queue_timeout(secs(60));
    assert_eq!(executor.block_on(forever).err(), Some(Error::QueueTimedOut));
}

#[test]
fn drain_refuses_new_jobs_and_finishes_the_queued_with_their_retries_and_maps() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).retry(STEADY).build();
    let worker = jobs.clone();
    let map = executor.spawn(limiter.map(0..3, move |id, _| worker.ok(id, 10)));
    let retried =
        executor.spawn(limiter.run(|attempt| async move { attempt.checked_sub(2).ok_or(()) }));
    limiter.drain();
    assert!(limiter.is_closed() && limiter.try_acquire().is_none());
    assert_eq!(
        limiter.run_once(jobs.ok(9, 0)).now_or_never(),
        Some(Err(Error::Closed))
    );
    executor.block_on(limiter.wait_idle());
    assert_eq!(map.now_or_never().unwrap(), [Ok(0), Ok(1), Ok(2)]);
    assert_eq!(retried.now_or_never(), Some(Ok(0)));
}

#[test]
fn a_calls_own_timeouts_replace_the_limiters() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).queue_timeout(ms(10));
    let limiter = limiter.attempt_timeout(ms(10)).build();
    let run = |id| limiter.run_once(jobs.ok(id, 100));
    let calls = [
        run(0).attempt_timeout(std::time::Duration::MAX),
        run(1).queue_timeout(ms(200)).attempt_timeout(ms(50)),
        run(2),
    ];
    let outcomes = executor.block_on(join_all(calls));
    assert_eq!(
        outcomes,
        [Ok(0), Err(Error::TimedOut), Err(Error::QueueTimedOut)]
    );
    assert_eq!(jobs.now(), 150);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn an_urgent_arrival_takes_the_start_of_a_job_that_was_woken_and_not_yet_polled() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(9).limit_per_key(1).build();
    let held = limiter.try_acquire();
    let mut plain = waiting(limiter.acquire());
    drop(held);
    let urgent = limiter.acquire().priority(1).now_or_never();
    assert!(urgent.is_some() && poll_once(&mut plain).is_pending());
    drop(urgent);
    assert!(poll_once(&mut plain).is_ready());
}

#[test]
fn a_weight_that_is_set_on_a_waiting_job_loses_no_slot() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).build();
    limiter.pause();
    let mut call = limiter.acquire();
    assert!(poll_once(&mut call).is_pending());
    limiter.resume();
    drop(call.weight(2).now_or_never().unwrap());
    assert_limiter_free(&limiter, 2);
}
