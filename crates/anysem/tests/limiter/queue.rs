//! A limiter's queue, weights, timeouts, and clear, close and pause.

use std::future::pending;
use std::task::Poll;
use std::time::Duration;

use anysem::{Error, Rate, Spawn};
use anysem_testkit::{CountingWaker, ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all, join3};

use crate::support::{Jobs, Outcome, assert_limiter_free, poll_once, waiting};

#[test]
fn with_no_policies_everything_starts_at_once_and_nothing_is_retried() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    let outcomes = executor.block_on(limiter.map(0..500, |id, _| jobs.err(id, 10)));
    assert!(outcomes.into_iter().eq((0..500).map(Error::Job).map(Err)));
    assert_eq!((jobs.gauge.peak(), jobs.now()), (500, 10));
}

#[test]
fn higher_priority_goes_first_and_equals_keep_their_order() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let run = |(id, priority)| limiter.run_once(jobs.ok(id, 10)).priority(priority);
    executor.block_on(join_all([(0, 0), (1, -1), (2, 0), (3, 9), (4, 0)].map(run)));
    assert_eq!(jobs.order(), [0, 3, 2, 4, 1]);
}

#[test]
fn a_heavy_job_takes_its_slots_together_and_is_not_overtaken() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(3).build();
    let run = |(id, weight)| limiter.run_once(jobs.ok(id, 10)).weight(weight);
    executor.block_on(join(join_all([(0, 1), (1, 3), (2, 1)].map(run)), async {
        jobs.at(15).await;
        assert_eq!((limiter.running(), limiter.queued()), (3, 1));
    }));
    assert_eq!(jobs.starts(), [(0, 0), (1, 10), (2, 20)]);
    assert_limiter_free(&limiter, 3);
}

#[test]
fn a_job_heavier_than_the_limit_fails_at_once_and_blocks_nobody() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).build();
    for weight in [5, usize::MAX] {
        let heavy = limiter.run(|_| jobs.ok(0, 10)).weight(weight);
        assert_eq!(heavy.now_or_never(), Some(Err(Error::TooHeavy)));
    }
    assert_eq!(executor.block_on(limiter.run(|_| jobs.ok(1, 10))), Ok(1));
    assert_eq!(jobs.starts(), [(1, 0)]);
}

#[test]
fn a_queued_job_that_a_lower_limit_makes_too_heavy_is_refused() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(4).build();
    let spawn = |(id, weight)| executor.spawn(limiter.run_once(jobs.ok(id, 10)).weight(weight));
    let tasks = [(0, 1), (1, 4), (2, 2)].map(spawn);
    executor.run_until_stalled();
    limiter.set_limit(3);
    let outcomes = executor.block_on(join_all(tasks));
    assert_eq!(outcomes, [Ok(0), Err(Error::TooHeavy), Ok(2)]);
    assert_eq!(jobs.starts(), [(0, 0), (2, 0)]);
    assert_limiter_free(&limiter, 3);
}

#[test]
fn a_full_queue_refuses_until_there_is_room() {
    for max_queue in [0, 2] {
        let (_, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(1).max_queue(max_queue).build();
        let held = limiter.acquire().now_or_never().unwrap();
        let mut queue: Vec<_> = (0..max_queue).map(|_| waiting(limiter.acquire())).collect();
        let refused = limiter.run_once(jobs.ok(0, 1)).priority(9);
        assert_eq!(refused.now_or_never(), Some(Err(Error::QueueFull)));
        if queue.pop().is_some() {
            queue.push(waiting(limiter.acquire()));
        }
        drop((queue, held));
        assert_limiter_free(&limiter, 1);
    }
}

#[test]
fn waiting_and_running_have_separate_clocks() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).queue_timeout(ms(100));
    let limiter = limiter.attempt_timeout(ms(100)).build();
    let runs = [(0, 99), (1, 10), (2, 10)].map(|(id, t)| limiter.run_once(jobs.ok(id, t)));
    let outcomes = executor.block_on(join_all(runs));
    assert_eq!(outcomes, [Ok(0), Ok(1), Err(Error::QueueTimedOut)]);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn a_timeout_drops_the_job_and_frees_its_slot_at_once() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).attempt_timeout(ms(50)).build();
    let mut slow = Box::pin(limiter.run_once(jobs.ok(0, 1000)));
    let outcomes = executor.block_on(join(&mut slow, limiter.run(|_| jobs.ok(1, 10))));
    assert_eq!(outcomes, (Err(Error::TimedOut), Ok(1)));
    assert_eq!(jobs.starts(), [(0, 0), (1, 50)]);
    assert_eq!(jobs.gauge.peak(), 1);
}

#[test]
fn timeouts_of_the_longest_duration_never_fire() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).queue_timeout(Duration::MAX);
    let limiter = limiter.attempt_timeout(Duration::MAX).build();
    let year = 365 * 24 * 3600 * 1000;
    let outcomes = executor.block_on(limiter.map(0..2, |id, _| jobs.ok(id, year)));
    assert_eq!(outcomes, [Ok(0), Ok(1)]);
}

#[test]
fn the_queue_timeout_ends_a_job_that_awaits_its_own_limiter() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).queue_timeout(secs(1)).build();
    let outer = limiter.run(|_| limiter.run(|_| jobs.ok(0, 1)));
    let outcome = executor.block_on(outer);
    assert_eq!(outcome, Err(Error::Job(Error::QueueTimedOut)));
    assert_limiter_free(&limiter, 1);
}

#[test]
fn clear_ends_the_queued_lets_the_running_finish_and_later_jobs_run() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let queued = limiter.run(|_| jobs.ok(1, 10)).map(|end| (end, jobs.now()));
    let outcomes = executor.block_on(join3(limiter.run(|_| jobs.ok(0, 10)), queued, async {
        jobs.at(5).await;
        limiter.clear();
        limiter.run(|_| jobs.ok(2, 10)).await
    }));
    assert_eq!(outcomes, (Ok(0), (Err(Error::Cleared), 5), Ok(2)));
    assert_limiter_free(&limiter, 1);
}

#[test]
fn clear_wakes_the_queued_and_reaches_jobs_granted_or_not_yet_polled() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let held = limiter.acquire().now_or_never();
    let granted = waiting(limiter.run_once(jobs.ok(0, 1)));
    let mut queued = Box::pin(limiter.run_once(jobs.ok(1, 1)));
    let waker = CountingWaker::new();
    assert!(waker.poll(queued.as_mut()).is_pending());
    let unpolled = Box::pin(limiter.run_once(jobs.ok(2, 1)));
    drop(held);
    limiter.clear();
    assert_eq!(waker.wakes(), 1);
    for mut job in [granted, queued, unpolled] {
        assert_eq!(poll_once(&mut job), Poll::Ready(Err(Error::Cleared)));
    }
    assert_limiter_free(&limiter, 1);
}

#[test]
fn close_refuses_the_queued_and_later_jobs_and_idle_waits_for_the_running() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let tasks = [0, 1].map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 10))));
    executor.run_until_stalled();
    assert!(!limiter.is_closed());
    limiter.clone().close();
    assert!(limiter.is_closed());
    executor.block_on(limiter.wait_idle());
    assert_eq!(jobs.now(), 10);
    assert_eq!(
        executor.block_on(join_all(tasks)),
        [Ok(0), Err(Error::Closed)]
    );
    let later = executor.block_on(limiter.acquire());
    assert_eq!(later.unwrap_err(), Error::Closed);
}

#[test]
fn jobs_that_arrive_in_a_pause_start_by_priority() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).build();
    limiter.pause();
    let runs = [1, 2, 3].map(|id| limiter.run_once(jobs.ok(id, 10)).priority(id as i8));
    let tasks = runs.map(|run| executor.spawn(run));
    executor.block_on(jobs.at(50));
    assert!(limiter.is_paused());
    limiter.resume();
    executor.block_on(join_all(tasks));
    assert_eq!(jobs.starts(), [(3, 50), (2, 50), (1, 60)]);
}

#[test]
fn a_slot_keeps_its_weight_and_outlives_its_limiter() {
    let limiter = Jobs::new().1.limiter().limit(3).build();
    let slot = limiter.acquire().weight(2).now_or_never().unwrap().unwrap();
    assert_eq!(limiter.running(), 2);
    let mut idle = waiting(limiter.wait_idle());
    drop(limiter);
    drop(slot);
    assert!(poll_once(&mut idle).is_ready());
}

#[test]
fn the_question_mark_works_for_any_printable_error() {
    let limiter = Jobs::new().1.limiter().build();
    let call = async {
        let _slot = limiter.acquire().await?;
        let boxed = async { Ok::<_, Box<dyn std::error::Error>>(()) };
        limiter.run_once(boxed).await?;
        limiter.run_once(async { Err("no".to_owned()) }).await?
    };
    let outcome: Result<(), Box<dyn std::error::Error>> = call.now_or_never().unwrap();
    let error = outcome.unwrap_err();
    assert_eq!(error.to_string(), "no");
    let error = error.downcast::<Error<String>>().unwrap();
    assert_eq!(error.into_job().as_deref(), Some("no"));
    assert_eq!(Error::<u8>::TimedOut.into_job(), None);
}

#[test]
#[should_panic = "limit must be at least 1"]
fn a_limit_of_zero_panics() {
    drop(Jobs::new().1.limiter().limit(0));
}

#[test]
#[should_panic = "weight must be at least 1"]
fn a_weight_of_zero_panics() {
    let limiter = Jobs::new().1.limiter().build();
    drop(limiter.run(|_| pending::<Outcome>()).weight(0));
}

#[test]
fn in_a_busy_limiter_a_heavy_job_that_ends_wakes_as_many_light_ones_as_fit() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).build();
    let first = limiter.acquire().weight(2).now_or_never();
    let mut heavy = waiting(limiter.acquire().weight(2));
    let mut light = [(); 3].map(|()| (CountingWaker::new(), waiting(limiter.acquire())));
    drop(first);
    let heavy = poll_once(&mut heavy);
    assert!(matches!(heavy, Poll::Ready(Ok(_))));
    // From the back, so that the last keeps the timer and the scheduler can take its short cuts.
    for (waker, acquire) in light.iter_mut().rev() {
        assert!(waker.poll(acquire.as_mut()).is_pending());
    }
    drop(heavy);
    assert_eq!(light.each_ref().map(|(it, _)| it.wakes()), [1, 1, 0]);
}

#[test]
fn a_free_job_is_not_spared_eviction_by_an_offer_that_only_the_newcomer_allows() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(4).rate(Rate::per_second(2).unpaced());
    let limiter = limiter.max_queue(2).evict_when_full().build();
    let _held = executor.block_on(limiter.acquire().weight(3));
    // An item of a map is never evicted. It waits for slots, so free jobs may not pass it.
    let _heavy = waiting(
        limiter
            .map([0], |id, _| jobs.ok(id, 1))
            .weight(3)
            .priority(1),
    );
    let mut free = waiting(limiter.acquire().cost(0));

    // It waits for tokens, so they may pass this one.
    let _urgent = waiting(limiter.acquire().cost(2).priority(2));
    assert!(matches!(
        poll_once(&mut free),
        Poll::Ready(Err(Error::QueueFull))
    ));
}

#[test]
fn jobs_that_lose_their_offers_return_to_their_own_places() {
    let limiter = Jobs::new().1.limiter().limit(2).build();
    let held = limiter.acquire().weight(2).now_or_never();
    let [mut first, mut second] = [(); 2].map(|()| waiting(limiter.acquire()));
    drop(held);
    limiter.pause();
    assert!(poll_once(&mut first).is_pending());
    let _third = waiting(limiter.acquire());
    assert!(poll_once(&mut second).is_pending());
    limiter.set_limit(1);
    limiter.resume();
    assert!(poll_once(&mut second).is_pending());
    assert!(matches!(poll_once(&mut first), Poll::Ready(Ok(_))));
}

#[test]
fn an_urgent_heavy_job_takes_over_as_many_offers_as_it_needs() {
    let limiter = Jobs::new().1.limiter().limit(3).build();
    let held = limiter.acquire().weight(3).now_or_never();
    let _offered = [(); 3].map(|()| waiting(limiter.acquire()));
    drop(held);
    let urgent = limiter.acquire().weight(3).priority(1).now_or_never();
    assert!(matches!(urgent, Some(Ok(_))));
}

#[test]
fn an_ignored_offer_expires_despite_arrivals_and_its_job_can_take_it_back() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let held = limiter.try_acquire();
    let mut late = waiting(limiter.acquire());
    drop(held);
    jobs.clock.advance(ms(900));
    let mut second = waiting(limiter.acquire());
    jobs.clock.advance(ms(200));
    let _third = waiting(limiter.acquire());
    assert!(matches!(poll_once(&mut second), Poll::Ready(Ok(_))));
    // The slot is now on offer to the third.
    assert!(matches!(poll_once(&mut late), Poll::Ready(Ok(_))));
}
