use anysem::{Error, Limiter, Rate, Spawn, Timer};
use anysem_testkit::{Clock, Executor, ms};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, Outcome, STEADY, assert_limiter_free};

#[test]
fn no_minute_holds_more_than_sixty_starts_of_a_greedy_caller() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_minute(60)).build();
    executor.block_on(limiter.map(0..200, |id, _| jobs.ok(id, 0)));
    assert!(jobs.times().windows(61).all(|at| at[60] - at[0] >= 60_000));
    assert_eq!(jobs.now(), 199_000);
}

#[test]
fn slots_that_free_together_still_start_at_the_rate() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(3).rate(Rate::per_second(10)).build();
    let blocker = limiter.run_once(jobs.ok(0, 5000)).weight(3);
    let waiters = limiter.map(1..4, |id, _| jobs.ok(id, 1000));
    assert_eq!(executor.block_on(join(blocker, waiters)).0, Ok(0));
    assert_eq!(jobs.times(), [0, 5000, 5100, 5200]);
}

#[test]
fn a_costly_job_is_not_starved_by_cheap_ones() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_second(1).burst(5)).build();
    let costly = |id| limiter.run_once(jobs.ok(id, 0)).cost(5);
    let cheap = limiter.map(2..6, |id, _| jobs.ok(id, 0));
    executor.block_on(join(join_all([0, 1].map(costly)), cheap));
    assert_eq!(jobs.starts()[..3], [(0, 0), (1, 5000), (2, 6000)]);
}

#[test]
fn a_cost_that_can_never_fit_fails_at_once_even_with_no_slot_free() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).rate(Rate::per_second(4)).build();
    let costly = || limiter.run_once(jobs.ok(0, 0)).cost(5).now_or_never();
    assert_eq!(costly(), Some(Err(Error::TooCostly)));
    let held = limiter.acquire().now_or_never().unwrap();
    assert_eq!(costly(), Some(Err(Error::TooCostly)));
    drop(held);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn waiting_for_the_rate_counts_as_queued_for_the_bound_and_the_timeout() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(9).rate(Rate::per_second(10));
    let limiter = limiter.max_queue(2).queue_timeout(ms(150)).build();
    let runs = join_all((0..4).map(|id| limiter.run_once(jobs.ok(id, 10))));
    let (outcomes, counts) =
        executor.block_on(join(runs, async { (limiter.running(), limiter.queued()) }));
    let refusals = [Err(Error::QueueTimedOut), Err(Error::QueueFull)];
    assert_eq!(outcomes, [[Ok(0), Ok(1)], refusals].concat());
    assert_eq!(counts, (1, 2));
    assert_limiter_free(&limiter, 9);
}

#[test]
fn retries_spend_tokens_too() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_second(1)).retry(STEADY);
    let outcome = executor.block_on(limiter.build().run(|_| jobs.err(0, 0)));
    assert_eq!(outcome, Err(Error::Job(0)));
    assert_eq!(jobs.times(), [0, 1000, 2000, 3000]);
}

#[test]
fn priority_holds_in_the_line_for_the_rate() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_second(1)).build();
    let run = |(id, priority)| limiter.run_once(jobs.ok(id, 0)).priority(priority);
    executor.block_on(join_all([(0, 0), (1, 0), (2, 0), (3, 9)].map(run)));
    assert_eq!(jobs.order(), [0, 3, 1, 2]);
}

#[test]
fn a_pause_holds_those_waiting_for_the_rate_in_order_and_ends_in_no_burst() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(3).rate(Rate::per_second(10)).build();
    let tasks = [0, 1, 2, 3, 4].map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 0))));
    executor.block_on(jobs.at(50));
    limiter.pause();
    executor.block_on(jobs.at(250));
    limiter.resume();
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.order(), [0, 1, 2, 3, 4]);
    assert_eq!(jobs.times(), [0, 250, 350, 450, 550]);
    assert_limiter_free(&limiter, 3);
}

#[test]
fn a_lower_limit_holds_for_those_that_already_had_their_slots() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(3).rate(Rate::per_second(10)).build();
    let tasks = [0, 1, 2, 3].map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 1000))));
    executor.run_until_stalled();
    limiter.set_limit(1);
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.starts(), [(0, 0), (1, 1000), (2, 2000), (3, 3000)]);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn the_rate_can_be_set_and_changed_while_running() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    assert_eq!(limiter.rate(), None);
    limiter.set_rate(Rate::per_minute(1));
    executor.block_on(join(limiter.map(0..3, |id, _| jobs.ok(id, 0)), async {
        jobs.at(50).await;
        limiter.set_rate(Rate::per_second(10));
    }));
    assert_eq!(jobs.times(), [0, 100, 200]);
    assert_eq!(limiter.rate(), Some(Rate::per_second(10)));
}

#[test]
fn a_coarse_timer_does_not_drag_a_high_rate_down() {
    let executor = Executor::with_clock(Clock::with_tick(ms(10)));
    let limiter = Limiter::builder(executor.clock()).limit(4);
    let limiter = limiter.rate(Rate::per_second(5000)).build();
    executor.block_on(limiter.map(0..10_000, |id, _| async move { Outcome::Ok(id) }));
    let took = executor.clock().now();
    assert!((ms(1990)..=ms(2050)).contains(&took), "{took:?}");
}

#[test]
fn an_unpolled_stream_that_waits_for_the_rate_is_passed() {
    let (executor, jobs) = Jobs::new();
    let builder = jobs.limiter().rate(Rate::per_second(10));
    let limiter = builder.queue_timeout(ms(5000)).build();
    executor.block_on(async {
        let mut outcomes = limiter.stream_unordered(stream::iter(0..2), |n, _| jobs.ok(n, 1));
        assert_eq!(outcomes.next().await, Some(Ok(0)));
        assert_eq!(limiter.run_once(jobs.ok(9, 1)).await, Ok(9));
        assert!(jobs.now() < 2200, "{}", jobs.now());
        assert_eq!(outcomes.next().await, Some(Ok(1)));
    });
}
