//! Whatever could start is woken, whatever becomes of the jobs around it, and at a bounded cost.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};

use anysem::limiter::Acquire;
use anysem::{Limiter, Rate, Spawn, Timer};
use anysem_testkit::{Clock, CountingWaker, Executor, ms, secs};
use anysem_tokio::Tokio;
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::support::{Jobs, Outcome, STEADY, poll_once, waiting};

#[test]
fn a_job_passes_those_that_wait_for_a_quota_of_which_it_is_charged_nothing() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().quota("mail", Rate::per_minute(1));
    let limiter = limiter.quota("search", Rate::per_second(10)).build();
    let mail = [0, 1, 2].map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 0))));
    executor.block_on(jobs.at(1000));
    let searches = limiter
        .map(10..13, |id, _| jobs.ok(id, 0))
        .charge("mail", 0);
    executor.block_on(searches);
    executor.block_on(join_all(mail));
    assert_eq!(jobs.times(), [0, 1000, 1100, 1200, 60_000, 120_000]);
}

#[test]
fn a_job_that_needs_two_quotas_is_not_kept_out_by_those_that_need_one_each() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().quota("a", Rate::per_second(1));
    let limiter = limiter.quota("b", Rate::per_second(1)).build();
    let flood = |free| {
        let jobs = jobs.clone();
        executor.spawn(
            limiter
                .map(0..100, move |_, _| jobs.ok(0, 0))
                .charge(free, 0),
        )
    };
    let _of_b = flood("a");
    executor.block_on(jobs.at(500));
    let _of_a = flood("b");
    executor.block_on(jobs.at(600));
    executor.block_on(limiter.acquire()).map(drop).unwrap();
    assert!(jobs.now() <= 3000, "{}", jobs.now());
}

#[test]
fn a_keys_rate_is_reached_beside_an_overall_one_on_a_coarse_timer() {
    let executor = Executor::with_clock(Clock::with_tick(ms(1)));
    let limiter = Limiter::builder(executor.clock()).rate(Rate::per_second(30_000));
    let limiter = limiter.rate_per_key(Rate::per_second(3000)).build();
    executor.block_on(
        limiter
            .map(0..6000, |id, _| async move { Outcome::Ok(id) })
            .key(1),
    );
    let took = executor.clock().now();
    assert!((ms(1990)..=ms(2050)).contains(&took), "{took:?}");
}

#[test]
fn one_stall_of_the_executor_ends_in_no_flood() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate(Rate::per_minute(6000)).build();
    let _tasks =
        Vec::from_iter((0..2000).map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 0)))));
    for stall_at in [5000, 15_000] {
        executor.block_on(jobs.at(stall_at));
        let before = jobs.times().len();
        jobs.clock.advance(secs(3));
        executor.run_until_stalled();
        assert!((10..=12).contains(&(jobs.times().len() - before)));
    }
}

#[test]
fn a_map_that_is_held_up_by_back_offs_pulls_more_when_the_limit_rises() {
    let (executor, jobs) = Jobs::new();
    let patient = STEADY.first_delay(secs(30));
    let limiter = jobs.limiter().limit(32).retry(patient).build();
    let worker = jobs.clone();
    let _map = executor.spawn(limiter.map(0..1000, move |id, _| worker.err(id, 0)));
    executor.block_on(jobs.at(1000));
    assert_eq!(jobs.times().len(), 32);
    limiter.set_limit(500);
    executor.run_until_stalled();
    assert_eq!(jobs.times().len(), 500);
}

#[test]
fn a_live_job_starts_within_seconds_among_unpolled_ones_however_long_it_has_waited() {
    for (ahead, behind, within) in [(2, 1, 4), (1, 2, 4), (3, 0, 5), (50, 50, 13), (500, 0, 8)] {
        for wait in [100, 600_000, 86_400_000] {
            let (executor, jobs) = Jobs::new();
            let limiter = jobs.limiter().limit(1).build();
            let slot = limiter.try_acquire();
            let unpolled = |jobs| Vec::from_iter((0..jobs).map(|_| waiting(limiter.acquire())));
            let _ahead = unpolled(ahead);
            let live = executor.spawn(limiter.run_once(jobs.ok(0, 0)));
            executor.run_until_stalled();
            let _behind = unpolled(behind);
            executor.block_on(jobs.at(wait));
            drop(slot);
            executor.block_on(live).unwrap();
            let late = jobs.now() - wait;
            assert!(
                late <= within * 1000,
                "{late} ms, with {ahead} and {behind} after {wait} ms"
            );
        }
    }
}

#[test]
fn a_queue_that_stands_still_costs_no_polls() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let (_slot, polls) = (limiter.try_acquire(), Cell::new(0));
    let mut call = pin!(limiter.acquire());
    let counted = poll_fn(|cx| {
        polls.set(polls.get() + 1);
        call.as_mut().poll(cx)
    });
    assert!(
        executor
            .block_on(anysem::timeout(&jobs.clock, secs(86_400), counted))
            .is_err()
    );
    assert!(polls.get() <= 3, "{polls:?}");
}

#[test]
fn a_job_that_waits_outside_any_runtime_harms_no_other() {
    let limiter = Limiter::builder(Tokio).limit(1).build();
    let held = limiter.try_acquire();
    let mut homeless = limiter.acquire();
    let poll = std::panic::AssertUnwindSafe(|| poll_once(&mut homeless).is_ready());
    assert!(std::panic::catch_unwind(poll).is_err());

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let _unpolled = waiting(limiter.acquire());
        drop(held);
        let live = tokio::time::timeout(secs(5), limiter.acquire());
        assert!(live.await.is_ok());
    });
}

#[test]
fn a_call_frees_a_bounded_number_of_expired_keys() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().rate_per_key(Rate::per_second(1)).build();
    (0..5000).for_each(|key| drop(limiter.acquire().key(key).now_or_never()));
    jobs.clock.advance(secs(2));
    let left = Vec::from_iter((0..5).map(|_| limiter.stats().keys));
    assert!(left[0] >= 3900 && left[4] == 0, "{left:?}");
}

#[test]
fn a_call_makes_a_bounded_number_of_offers_and_their_claims_make_the_rest() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().build();
    limiter.pause();
    let call = |id| {
        (
            CountingWaker::new(),
            limiter.acquire().priority((id % 2) as i8),
        )
    };
    let mut calls = Vec::from_iter((0..32_000).map(call));
    let poll = |(waker, call): &mut (CountingWaker, Acquire)| waker.poll(Pin::new(call));
    assert!(calls.iter_mut().all(|call| poll(call).is_pending()));
    limiter.resume();
    let woken = calls.iter().filter(|(waker, _)| waker.wakes() > 0).count();
    assert!((1024..1030).contains(&woken), "{woken}");
    for first in [1, 0] {
        assert!(
            calls
                .iter_mut()
                .skip(first)
                .step_by(2)
                .all(|call| poll(call).is_ready())
        );
    }
}

#[test]
fn a_stream_with_nothing_more_to_give_keeps_no_slot_from_others() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(10).build();
    limiter.pause();
    let one_item = futures_util::StreamExt::chain(
        futures_util::stream::iter([0]),
        futures_util::stream::once(pending()),
    );
    let worker = jobs.clone();
    let stream = limiter.stream_unordered(one_item, move |id, _| worker.ok(id, 5000));
    let _stream = executor.spawn(futures_util::StreamExt::count(stream.key("stream")));
    let _calls =
        Vec::from_iter((1..20).map(|id| executor.spawn(limiter.run_once(jobs.ok(id, 5000)))));
    executor.run_until_stalled();
    limiter.resume();
    executor.run_until_stalled();
    assert_eq!(limiter.running(), 10);
}
