//! A job's one sleep, which stays set from the queue into an attempt.

use std::future::pending;

use anysem::{Error, Spawn};
use anysem_testkit::{ms, secs};
use futures_util::future::join_all;

use crate::support::{Jobs, poll_once, waiting};

#[test]
fn a_busy_limiter_sets_about_one_timer_for_each_job_and_leaves_none_set() {
    for has_timeout in [false, true] {
        let (executor, jobs) = Jobs::new();
        let limiter = match has_timeout {
            true => jobs.limiter().limit(2).attempt_timeout(secs(60)).build(),
            false => jobs.limiter().limit(2).build(),
        };
        let workers = (0..40).map(|_| {
            let (limiter, jobs) = (limiter.clone(), jobs.clone());
            executor.spawn(async move {
                for id in 0..25 {
                    limiter.run_once(jobs.ok(id, 1)).await.unwrap();
                }
            })
        });
        executor.block_on(join_all(workers.collect::<Vec<_>>()));
        assert_eq!(jobs.now(), 500);
        // Each job makes one sleep of its own.
        let limiters_sleeps = jobs.clock.sleeps_made() - 1000;
        assert!(limiters_sleeps < 1100, "{limiters_sleeps}");
        assert_eq!(jobs.clock.next_deadline(), None);
    }
}

#[test]
fn an_attempt_gets_exactly_its_timeout_whatever_timer_it_inherits() {
    for timeout in [30, 700, 2500, 9000] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(2).attempt_timeout(ms(timeout));
        let limiter = limiter.build();
        let workers = (0..8).map(|worker| {
            let (limiter, jobs) = (limiter.clone(), jobs.clone());
            executor.spawn(async move {
                for round in 0..20 {
                    if (worker + round) % 5 > 0 {
                        limiter.run_once(jobs.ok(0, 7)).await.unwrap();
                        continue;
                    }
                    let mut started_at = 0;
                    let stuck = limiter.run_once(async {
                        started_at = jobs.now();
                        pending::<Result<(), ()>>().await
                    });
                    assert_eq!(stuck.await, Err(Error::TimedOut));
                    assert_eq!(jobs.now() - started_at, timeout);
                }
            })
        });
        executor.block_on(join_all(workers.collect::<Vec<_>>()));
        assert_eq!(limiter.stats().totals.timed_out, 32);
    }
}

#[test]
fn a_job_that_is_handed_a_slot_long_after_the_last_clock_reading_has_its_whole_grace() {
    let (_executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let held = limiter.try_acquire();
    let mut calls: Vec<_> = (0..4).map(|_| waiting(limiter.acquire())).collect();
    drop(held);
    assert!(poll_once(&mut calls[3]).is_pending());
    let first = poll_once(&mut calls[0]);
    assert!(first.is_ready());

    jobs.clock.advance(secs(100));
    drop(first);
    assert!(poll_once(&mut calls[2]).is_pending());
    jobs.clock.advance(ms(999));
    assert!(poll_once(&mut calls[2]).is_pending());
    jobs.clock.advance(ms(1));
    assert!(poll_once(&mut calls[2]).is_ready());
}
