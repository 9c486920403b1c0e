use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::task::Poll;

use anysem::{Pool, Timer};
use anysem_testkit::{CountingWaker, ms};
use futures_util::future::{join, join3};

use crate::support::{Jobs, assert_all_free, poll_once, waiting, yield_once};

#[test]
fn outputs_keep_input_order_and_a_slow_job_holds_up_no_other() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    let map = pool.map(0..5, |id| jobs.job(id, if id == 0 { 100 } else { 10 }));
    assert_eq!(executor.block_on(map), [0, 1, 2, 3, 4]);
    assert_eq!(jobs.starts(), [(0, 0), (1, 0), (2, 10), (3, 20), (4, 30)]);
    assert_all_free(&pool, 2);
}

#[test]
fn many_uneven_jobs_fill_a_wide_limit_and_never_pass_it() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(300);
    let outputs = executor.block_on(pool.map(0..3000, |id| jobs.job(id, 1 + id * 7919 % 23)));
    assert!(outputs.into_iter().eq(0..3000));
    assert_eq!(jobs.gauge.peak(), 300);
    assert_all_free(&pool, 300);
}

#[test]
fn no_items_need_no_slot() {
    let pool = Pool::new(1);
    pool.pause();
    let none = || std::iter::empty::<Result<u8, u8>>();
    assert_eq!(poll_once(&mut pool.map(none(), ready)), Poll::Ready(vec![]));
    let first = poll_once(&mut pool.first_ok(none(), ready));
    assert_eq!(first, Poll::Ready(Err(vec![])));
}

#[test]
fn one_item_is_queued_and_its_job_is_not_made_yet() {
    let pool = Pool::new(3);
    let (pulled, made) = (Cell::new(0), Cell::new(0));
    let items = (0..).inspect(|_| pulled.set(pulled.get() + 1));
    let map = waiting(pool.map(items, |_| {
        made.set(made.get() + 1);
        pending::<()>()
    }));
    assert_eq!((pulled.get(), made.get()), (4, 3));
    assert_eq!((pool.running(), pool.queued()), (3, 1));
    drop(map);
    assert_all_free(&pool, 3);
}

#[test]
fn maps_and_runs_take_turns() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(1);
    executor.block_on(join3(
        pool.map(10..14, |id| jobs.job(id, 10)),
        pool.map(20..23, |id| jobs.job(id, 10)),
        pool.run(jobs.job(30, 10)),
    ));
    assert_eq!(jobs.order(), [10, 11, 20, 30, 12, 21, 13, 22]);
    assert_eq!((jobs.gauge.peak(), jobs.now()), (1, 80));
}

#[test]
fn a_map_follows_pauses_and_new_limits_between_items() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    executor.block_on(join(pool.map(0..7, |id| jobs.job(id, 10)), async {
        pool.set_limit(1);
        jobs.clock.sleep(ms(15)).await;
        pool.pause();
        jobs.clock.sleep(ms(35)).await;
        pool.set_limit(3);
        pool.resume();
    }));
    assert_eq!(jobs.times(), [0, 0, 10, 50, 50, 50, 60]);
    assert_all_free(&pool, 3);
}

#[test]
fn the_last_jobs_free_their_slots_one_by_one() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    executor.block_on(join(pool.map([10, 50], |t| jobs.job(t, t)), async {
        jobs.clock.sleep(ms(20)).await;
        assert!(pool.try_acquire().is_some());
    }));
}

#[test]
fn the_pool_is_not_idle_between_the_items_of_a_map() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(1);
    let idle_at = async {
        pool.wait_idle().await;
        jobs.now()
    };
    let (idle_at, _) = executor.block_on(join(idle_at, pool.map(0..3, |id| jobs.job(id, 10))));
    assert_eq!(idle_at, 30);
}

#[test]
fn only_woken_jobs_are_polled() {
    let pool = Pool::new(100);
    let sleeper_polls = Cell::new(0);
    let sleeper_polls = &sleeper_polls;
    let mut map = pool.map(0..100, |id| async move {
        if id == 70 {
            loop {
                yield_once().await;
            }
        }
        poll_fn(|_| {
            sleeper_polls.set(sleeper_polls.get() + 1);
            Poll::<()>::Pending
        })
        .await;
    });
    for _ in 0..50 {
        assert!(poll_once(&mut map).is_pending());
    }
    assert_eq!(sleeper_polls.get(), 99);
}

#[test]
fn endless_ready_jobs_still_yield_and_hold_no_slot_meanwhile() {
    let pool = Pool::new(4);
    let waker = CountingWaker::new();
    assert!(waker.poll(pin!(pool.map(0_u64.., ready))).is_pending());
    assert_eq!((waker.wakes(), pool.running()), (1, 0));
}

#[test]
fn a_wake_that_outlives_its_job_or_its_map_does_no_harm() {
    let pool = Pool::new(2);
    let kept = Cell::new(None);
    let task = CountingWaker::new();
    let mut map = Box::pin(pool.map([Poll::Pending, Poll::Ready(())], |outcome| {
        let kept = &kept;
        poll_fn(move |cx| {
            kept.set(Some(cx.waker().clone()));
            outcome
        })
    }));
    assert!(task.poll(map.as_mut()).is_pending());
    let late = kept.take().unwrap();
    late.wake_by_ref();
    assert!(task.poll(map.as_mut()).is_pending());
    assert!(kept.take().is_none(), "another job was polled");
    drop(map);
    late.wake();
    assert_eq!(task.wakes(), 1);
}

#[test]
fn try_map_drops_the_rest_at_the_first_error() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(3);
    let jobs = &jobs;
    let job = |id| async move {
        match jobs.job(id, 100 - id * 10).await {
            2 => Err("two"),
            id => Ok(id),
        }
    };
    let mut map = pool.try_map(0..u64::MAX, job);
    assert_eq!(executor.block_on(&mut map), Err("two"));
    assert_eq!((jobs.now(), jobs.gauge.now()), (80, 0));
    assert_eq!(jobs.order(), [0, 1, 2]);
    assert_all_free(&pool, 3);
    assert_eq!(executor.block_on(pool.try_map(0..2, job)), Ok(vec![0, 1]));
}

#[test]
fn first_ok_gives_the_first_success_or_every_error_in_input_order() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    let jobs = &jobs;
    let job = |millis| async move {
        match jobs.job(millis, millis).await {
            odd if odd % 2 == 1 => Err(odd),
            even => Ok(even),
        }
    };
    let mut first = pool.first_ok([100, 5, 10, 2], job);
    assert_eq!(executor.block_on(&mut first), Ok(10));
    assert_eq!((jobs.now(), jobs.gauge.now()), (15, 0));
    assert_all_free(&pool, 2);
    let all_fail = pool.first_ok([9, 3, 1], job);
    assert_eq!(executor.block_on(all_fail), Err(vec![9, 3, 1]));
}

#[test]
fn a_woken_job_is_not_starved_by_items_that_never_wait() {
    let pulled = Cell::new(0);
    let items = (0..100_000).inspect(|_| pulled.set(pulled.get() + 1));
    let only_the_first_succeeds = async |n| {
        if n > 0 {
            return Err(());
        }
        yield_once().await;
        Ok(n)
    };
    let (executor, _) = Jobs::new();
    let first = executor.block_on(Pool::new(2).first_ok(items, only_the_first_succeeds));
    assert_eq!(first, Ok(0));
    assert!(pulled.get() < 1000, "{} items went first", pulled.get());
}
