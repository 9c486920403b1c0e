//! Named quotas, and feedback on what an attempt really cost.

use std::cell::RefCell;
use std::collections::VecDeque;

use anysem::{Error, Limiter, Rate, Spawn};
use anysem_testkit::{ms, secs};
use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};

use crate::support::{Jobs, STEADY, poll_once, waiting};

const MINUTE: u64 = 60_000;

fn tokens_left(limiter: &Limiter) -> u64 {
    limiter.stats().available("tokens").unwrap()
}

fn with_tokens(jobs: &Jobs, per_minute: u32) -> Limiter {
    let rate = Rate::per_minute(per_minute).unpaced();
    jobs.limiter().quota("tokens", rate).build()
}

/// The most tokens in any minute, from starts in order of time.
fn fullest_minute(starts: &[(u64, u32)]) -> u32 {
    let minute_from = |first: usize| {
        let within = starts[first..]
            .iter()
            .take_while(|(at, _)| *at < starts[first].0 + MINUTE);
        within.map(|(_, tokens)| tokens).sum()
    };
    (0..starts.len()).map(minute_from).max().unwrap()
}

#[test]
fn neither_quota_is_charged_until_both_have_room() {
    let (executor, jobs) = Jobs::new();
    let limiter = (jobs
        .limiter()
        .quota("requests", Rate::per_minute(5).unpaced()))
    .quota("tokens", Rate::per_minute(100).unpaced())
    .build();
    let run = |id| executor.spawn(limiter.run_once(jobs.ok(id, 0)).charge("tokens", 60));
    let tasks = [0, 1].map(run);
    executor.block_on(jobs.at(59_000));
    assert_eq!(limiter.stats().available("requests"), Some(4));
    assert_eq!(tokens_left(&limiter), 40);
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.times(), [0, MINUTE]);
}

#[test]
fn a_charge_counts_against_each_period_of_its_name() {
    let (executor, jobs) = Jobs::new();
    let limiter = (jobs.limiter().quota("calls", Rate::per_second(9).unpaced()))
        .quota("calls", Rate::per_minute(3).unpaced())
        .quota("calls", Rate::per_second(2).unpaced())
        .build();
    executor.block_on(limiter.map(0..5, |id, _| jobs.ok(id, 0)));
    assert_eq!(jobs.times(), [0, 0, 1000, MINUTE, MINUTE]);

    limiter.set_quota("calls", Rate::per_minute(7).unpaced());
    let rates: Vec<_> = limiter
        .stats()
        .quotas
        .iter()
        .map(|it| it.rate.tokens())
        .collect();
    assert_eq!(rates, [7, 2]);
}

#[test]
fn an_unpaced_quota_allows_five_at_once_and_never_six_in_a_minute() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 5);
    executor.block_on(limiter.map(0..11, |id, _| jobs.ok(id, 0)));
    assert_eq!(
        jobs.times(),
        [&[0; 5][..], &[MINUTE; 5], &[2 * MINUTE]].concat()
    );
}

#[test]
fn a_job_that_is_refused_cancelled_or_settled_twice_loses_and_invents_no_token() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 100);
    let acquire = |tokens| limiter.acquire().charge("tokens", tokens);
    let slot = acquire(80).now_or_never().unwrap().unwrap();
    drop(waiting(acquire(30)));
    assert_eq!(
        executor.block_on(acquire(101)).err(),
        Some(Error::TooCostly)
    );
    let timed_out = executor.block_on(acquire(30).queue_timeout(secs(1)));
    assert_eq!(timed_out.err(), Some(Error::QueueTimedOut));
    assert_eq!(tokens_left(&limiter), 20);

    slot.feedback(|feedback| feedback.used("tokens", 10));
    slot.feedback(|feedback| feedback.used("tokens", 50));
    drop(slot);
    assert_eq!(tokens_left(&limiter), 50);
}

#[test]
fn a_refund_starts_a_waiting_job_and_a_debt_holds_one_back() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 100);
    let run = |(id, charge, used)| {
        (limiter.run_once(jobs.ok(id, 1000)).charge("tokens", charge))
            .feedback(move |_, feedback| feedback.used("tokens", used))
    };
    executor.block_on(join_all([(0, 100, 10), (1, 80, 150), (2, 20, 20)].map(run)));
    // The debt of 70 counts from the second job's end.
    assert_eq!(jobs.times(), [0, 1000, MINUTE + 1000]);
}

#[test]
fn a_refund_after_its_period_makes_no_later_period_too_full() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 100);
    let acquire = || limiter.acquire().charge("tokens", 100);
    let slow = executor.block_on(acquire()).unwrap();
    drop(executor.block_on(acquire()));
    slow.feedback(|feedback| feedback.used("tokens", 0));
    drop(slow);
    assert_eq!((jobs.now(), tokens_left(&limiter)), (MINUTE, 0));
}

#[test]
fn feedback_follows_every_attempt_and_comes_before_the_slot_moves_on() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).attempt_timeout(ms(50));
    let limiter = limiter.retry(STEADY.retries(1)).build();
    let seen = RefCell::new(Vec::new());
    let failing = (limiter.run(|attempt| jobs.err(0, 10 + 90 * u64::from(attempt)))).feedback(
        |outcome, _| {
            seen.borrow_mut().push((*outcome, limiter.running()));
            limiter.pause_for(secs(1));
        },
    );
    let mut failing = Box::pin(failing);
    assert!(poll_once(&mut failing).is_pending());
    let _next = executor.spawn(limiter.run_once(jobs.ok(1, 0)));
    assert_eq!(executor.block_on(failing), Err(Error::TimedOut));
    assert_eq!(
        *seen.borrow(),
        [(Err(Error::Job(0)), 1), (Err(Error::TimedOut), 1)]
    );
    assert_eq!(jobs.starts(), [(0, 0), (1, 1010), (0, 1010)]);
}

#[test]
fn maps_and_streams_take_charges_and_give_feedback() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 100);
    let map = limiter
        .map([1, 2], |id, _| jobs.ok(id, 1))
        .charge("tokens", 40);
    executor.block_on(map.feedback(|used, feedback| feedback.used("tokens", used.unwrap() as u32)));
    assert_eq!(tokens_left(&limiter), 97);

    let outcomes = (limiter.stream_unordered(stream::iter([3, 4]), |id, _| jobs.ok(id, 1)))
        .feedback(|used, feedback| feedback.used("tokens", used.unwrap() as u32))
        .charge("tokens", 40);
    assert_eq!(executor.block_on(outcomes.count()), 2);
    assert_eq!(tokens_left(&limiter), 90);
}

#[test]
fn a_job_that_is_charged_nothing_passes_a_wait_for_tokens_but_not_for_slots() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).rate(Rate::per_second(1)).build();
    let free = || limiter.acquire().cost(0).now_or_never();
    let _held = limiter.try_acquire();
    let charged = waiting(limiter.acquire());
    assert!(free().is_some());
    drop(charged);
    let _heavy = waiting(limiter.acquire().cost(0).weight(2));
    assert!(free().is_none());
}

#[test]
fn a_lower_quota_refuses_the_queued_jobs_that_it_can_never_allow() {
    let (executor, jobs) = Jobs::new();
    let limiter = with_tokens(&jobs, 100);
    let spawn = |tokens| executor.spawn(limiter.run_once(jobs.ok(0, 0)).charge("tokens", tokens));
    let tasks = [90, 60, 20].map(spawn);
    executor.run_until_stalled();
    limiter.set_quota("tokens", Rate::per_minute(50).unpaced());
    assert_eq!(
        executor.block_on(join_all(tasks)),
        [Ok(0), Err(Error::TooCostly), Ok(0)]
    );
    assert_eq!(jobs.times(), [0, MINUTE]);
}

#[test]
fn with_estimates_four_times_the_cost_nine_tenths_of_the_quota_are_used() {
    const QUOTA: u32 = 60_000;
    for seed in 0..4 {
        let (mut rng, (executor, jobs)) = (Rng::with_seed(seed), Jobs::new());
        let limiter = with_tokens(&jobs, QUOTA);
        let costs: Vec<_> = (0..2500).map(|_| rng.u32(100..=1000)).collect();
        let spawn = |&cost: &u32| {
            let run = limiter.run_once(jobs.ok(cost.into(), rng.u64(200..=1000)));
            let run = run.charge("tokens", 4 * cost);
            executor.spawn(run.feedback(move |_, feedback| feedback.used("tokens", cost)))
        };
        let _tasks: Vec<_> = costs.iter().map(spawn).collect();
        executor.block_on(jobs.at(20 * MINUTE - 1));

        let starts: Vec<_> = jobs
            .starts()
            .iter()
            .map(|&(cost, at)| (at, cost as u32))
            .collect();
        let share = f64::from(starts.iter().map(|it| it.1).sum::<u32>()) / f64::from(20 * QUOTA);
        println!("seed {seed}: {:.1}% of the quota", 100.0 * share);
        assert!(share >= 0.9 && fullest_minute(&starts) <= QUOTA);
    }
}

#[test]
fn large_mixed_costs_get_within_three_points_of_an_exact_log() {
    const QUOTA: u32 = 30_000;
    // Small costs among them make so many starts that the limiter must group them.
    for (seed, small_ones) in [(0, 0), (1, 0), (2, 30)] {
        let (mut rng, (executor, jobs)) = (Rng::with_seed(seed), Jobs::new());
        let limiter = jobs
            .limiter()
            .limit(1)
            .quota("tokens", Rate::per_minute(QUOTA).unpaced())
            .build();
        let cost = |_| {
            if rng.u32(..=small_ones) == 0 {
                rng.u32(200..=8000)
            } else {
                200
            }
        };
        let costs: Vec<_> = (0..1500).map(cost).collect();
        let run = |&cost: &u32| {
            limiter
                .run_once(jobs.ok(cost.into(), 300))
                .charge("tokens", cost)
        };
        executor.block_on(join_all(costs.iter().map(run)));

        let (mut now, mut log) = (0, VecDeque::<(u64, u32)>::new());
        for &cost in &costs {
            while log.iter().map(|it| it.1).sum::<u32>() + cost > QUOTA {
                now = now.max(log.pop_front().unwrap().0 + MINUTE);
            }
            log.push_back((now, cost));
            now += 300;
        }
        let minutes_worth = f64::from(costs.iter().sum::<u32>()) / f64::from(QUOTA);
        let [exact, ours] =
            [now, jobs.now()].map(|took| 100.0 * minutes_worth * MINUTE as f64 / took as f64);
        println!("seed {seed}: {ours:.1}% against {exact:.1}%");
        let starts: Vec<_> = jobs
            .starts()
            .iter()
            .map(|&(cost, at)| (at, cost as u32))
            .collect();
        assert!(exact - ours <= 3.0 && fullest_minute(&starts) <= QUOTA);
    }
}

#[test]
#[should_panic = r#"there is no quota named "tokns", only ["rate", "tokens"]"#]
fn an_unknown_name_in_a_charge_panics_and_lists_the_known() {
    with_tokens(&Jobs::new().1, 1)
        .acquire()
        .charge("tokns", 1)
        .now_or_never();
}

#[test]
#[should_panic = r#"there is no quota named "tokns""#]
fn an_unknown_name_in_feedback_panics() {
    let slot = with_tokens(&Jobs::new().1, 1).try_acquire().unwrap();
    slot.feedback(|feedback| feedback.used("tokns", 1));
}

#[test]
#[should_panic = r#"there is no quota named "tokns""#]
fn setting_an_unknown_quota_panics() {
    with_tokens(&Jobs::new().1, 1).set_quota("tokns", Rate::per_second(1));
}

#[test]
#[should_panic = r#"the quota "calls" has several periods, and 2s is none of them"#]
fn setting_an_unknown_period_panics() {
    let limiter = Jobs::new().1.limiter().quota("calls", Rate::per_second(1));
    let limiter = limiter.quota("calls", Rate::per_minute(9)).build();
    limiter.set_quota("calls", Rate::per(1, secs(2)));
}
