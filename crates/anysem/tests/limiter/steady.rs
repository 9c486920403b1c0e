//! A busy limiter whose jobs are alike, where a job starts without the lock.

use std::future::{Pending, pending};

use anysem::limiter::{Builder, RunOnce};
use anysem::{Limiter, Rate, Spawn};
use anysem_testkit::{ms, secs};
use fastrand::Rng;
use futures_util::future::join_all;

use crate::support::{Jobs, assert_limiter_free, poll_once};

type Call = RunOnce<Pending<Result<(), ()>>>;

/// A limiter of `limit` slots in which the first calls have just been offered theirs by the short
/// cut, with others waiting behind them. It has started twice `limit` jobs.
fn with_offers(builder: Builder, limit: usize) -> (Limiter, Vec<Call>) {
    let limiter = builder.limit(limit).attempt_timeout(secs(60)).build();
    let mut calls: Vec<Call> = (0..4 * limit + 2)
        .map(|_| limiter.run_once(pending()))
        .collect();
    let poll = |call: &mut Call| assert!(poll_once(call).is_pending());
    calls.iter_mut().for_each(poll);
    // The first round of offers finds a backup, which makes the limiter steady.
    calls.drain(..limit);
    calls.iter_mut().for_each(poll);
    calls.drain(..limit);
    assert_eq!(limiter.running(), 0);
    (limiter, calls)
}

#[test]
fn each_start_counts_from_its_own_moment_in_whatever_order_the_jobs_are_polled() {
    // After centuries the time no longer fits a ticket.
    for (order, years) in [([0, 1], 0), ([1, 0], 0), ([1, 0], 400)] {
        let (_executor, jobs) = Jobs::new();
        jobs.clock.advance(secs(years * 365 * 24 * 60 * 60));
        let rate = Rate::per_minute(20).unpaced();
        let (limiter, mut calls) = with_offers(jobs.limiter().rate(rate), 2);
        for index in order {
            jobs.clock.advance(ms(100));
            assert!(poll_once(&mut calls[index]).is_pending());
        }
        jobs.clock.advance(ms(60_099 - 200));
        assert_eq!(limiter.stats().totals.wait, ms(100 + 200));
        for (step, available) in [(0, 18), (1, 19), (99, 19), (1, 20)] {
            jobs.clock.advance(ms(step));
            assert_eq!(limiter.stats().available("rate"), Some(available));
        }
    }
}

#[test]
fn a_change_between_the_offer_and_the_poll_still_holds_the_job_back() {
    let changes: [fn(&Limiter); 3] = [
        |limiter| limiter.pause(),
        |limiter| limiter.pause_for(secs(1)),
        |limiter| limiter.set_rate(Rate::per_minute(1)),
    ];
    for change in changes {
        let (_executor, jobs) = Jobs::new();
        let rate = Rate::per_minute(20).unpaced();
        let (limiter, mut calls) = with_offers(jobs.limiter().rate(rate), 2);
        change(&limiter);
        assert!(calls.iter_mut().all(|call| poll_once(call).is_pending()));
        assert_eq!(limiter.running(), 0);
    }
}

#[test]
fn a_weight_that_is_set_on_a_waiting_job_loses_no_slot() {
    let (_executor, jobs) = Jobs::new();
    let (limiter, mut calls) = with_offers(jobs.limiter(), 2);
    let mut heavier = calls.remove(0).weight(2);
    assert!(poll_once(&mut heavier).is_pending());
    assert_eq!(limiter.running(), 1);
    drop((heavier, calls));
    assert_limiter_free(&limiter, 2);
}

#[test]
fn no_more_jobs_start_than_the_quota_has_tokens() {
    for tokens in 6..10 {
        let (_executor, jobs) = Jobs::new();
        let rate = Rate::per_minute(tokens).unpaced();
        let (limiter, mut calls) = with_offers(jobs.limiter().rate(rate), 3);
        while !calls.is_empty() {
            assert!(poll_once(&mut calls.remove(0)).is_pending());
        }
        assert_eq!(limiter.stats().totals.attempts, tokens.into());
    }
}

#[test]
fn a_job_with_feedback_gets_its_refund_among_jobs_without() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).attempt_timeout(secs(60));
    let limiter = limiter.rate(Rate::per_minute(100).unpaced()).build();
    let calls = (0..20).map(|id| {
        let call = limiter.run_once(jobs.ok(id, 1));
        match id % 4 {
            3 => executor.spawn(call.feedback(|_, feedback| feedback.used("rate", 0))),
            _ => executor.spawn(call),
        }
    });
    executor.block_on(join_all(calls.collect::<Vec<_>>()));
    assert_eq!(limiter.stats().available("rate"), Some(85));
}

#[test]
fn a_job_that_is_polled_out_of_turn_does_not_start_on_an_earlier_jobs_offer() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (_executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(1).build();
        let mut calls: Vec<Call> = Vec::new();
        for _ in 0..100 {
            let call = limiter.run_once(pending());
            calls.push(match rng.bool() {
                true => call.attempt_timeout(secs(60)),
                false => call,
            });
            assert!(poll_once(calls.last_mut().unwrap()).is_pending());
            if calls.len() > rng.usize(5..9) {
                drop(calls.remove(0));
                assert!(poll_once(&mut calls[0]).is_pending());
            }
            if rng.u8(..12) == 0 {
                assert!(poll_once(calls.last_mut().unwrap()).is_pending());
            }
            assert_eq!(limiter.running(), 1, "seed {seed}");
        }
    }
}

#[test]
fn an_abandoned_offer_is_passed_in_time_wherever_the_short_timers_have_gone() {
    for slow_from in 100..130 {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(3).attempt_timeout(secs(60)).build();
        let workers = (0..20).map(|_| {
            let (limiter, jobs) = (limiter.clone(), jobs.clone());
            executor.spawn(async move {
                while jobs.now() < slow_from {
                    let job = async {
                        let millis = if jobs.now() < slow_from { 1 } else { 30_000 };
                        jobs.ok(0, millis).await
                    };
                    limiter.run_once(job).await.unwrap();
                }
            })
        });
        let _workers: Vec<_> = workers.collect();
        executor.block_on(jobs.at(50));
        let mut abandoned: Call = limiter.run_once(pending());
        assert!(poll_once(&mut abandoned).is_pending());
        executor.block_on(jobs.at(200));
        assert_eq!(limiter.running(), 2);
        executor.block_on(jobs.at(2200));
        assert_eq!(limiter.running(), 3, "slow from {slow_from}");
    }
}
