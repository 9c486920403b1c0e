use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use allocation_counter::measure;
use anysem::{Pool, SharedPool, Timer, timeout};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use futures_util::future::{FutureExt, join3};
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, assert_all_free, poll_once, waiting};

#[test]
fn spawn_map_keeps_order_and_the_limit_on_an_arc_and_a_static() {
    static STATIC: Pool = Pool::new(2);
    let shared = Arc::new(Pool::new(2));
    let (executor, jobs) = Jobs::new();
    let job = |&millis: &u64| jobs.job(millis, millis);
    let items = vec![30, 10, 5];
    let outputs = executor.block_on(STATIC.spawn_map(executor.clone(), &items, job));
    assert_eq!(outputs, items);
    assert_eq!(jobs.starts(), [(30, 0), (10, 0), (5, 10)]);
    let outputs = executor.block_on(shared.spawn_map(executor.clone(), &items, job));
    assert_eq!((outputs, jobs.gauge.peak()), (items, 2));
    assert_all_free(&STATIC, 2);
    assert_all_free(&shared, 2);
}

#[test]
fn dropping_a_spawn_map_aborts_its_tasks_started_or_not() {
    for started in [false, true] {
        let pool = Arc::new(Pool::new(2));
        let (executor, jobs) = Jobs::new();
        let map = waiting(pool.spawn_map(executor.clone(), 0..9, |id| jobs.job(id, 10)));
        if started {
            executor.run_until_stalled();
            assert_eq!(jobs.gauge.now(), 2);
        }
        drop(map);
        executor.run_until_stalled();
        assert_eq!(jobs.gauge.now(), 0);
        assert_all_free(&pool, 2);
    }
}

#[test]
fn a_tasks_panic_reaches_the_caller() {
    let pool = Arc::new(Pool::new(2));
    let (executor, _) = Jobs::new();
    let map = pool.spawn_map(executor.clone(), 0..9, |n| async move {
        assert!(n != 4, "four");
    });
    let panic = catch_unwind(AssertUnwindSafe(|| executor.block_on(map))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"four"));
    executor.run_until_stalled();
    assert_all_free(&pool, 2);
}

#[test]
fn behind_a_slow_consumer_only_spawned_jobs_finish_on_time() {
    for (spawned, expected_on_time, expected_slots_held) in [(false, 1, 4), (true, 5, 0)] {
        let pool = Arc::new(Pool::new(5));
        let (executor, jobs) = Jobs::new();
        let job = |id| {
            let (first, second) = (jobs.job(id, 100 + id), jobs.job(id, 100 * id));
            timeout(jobs.clock.clone(), secs(1), async {
                first.await + second.await
            })
        };
        let source = stream::iter(0..5);
        let mut outputs = match spawned {
            true => pool.spawn_stream(executor.clone(), source, job).boxed(),
            false => pool.stream(source, job).boxed(),
        };
        executor.block_on(async {
            let first = outputs.next().await;
            jobs.clock.sleep(secs(20)).await;
            assert_eq!(pool.running(), expected_slots_held);
            let rest: Vec<_> = outputs.collect().await;
            let on_time = first.into_iter().chain(rest).flatten().count();
            assert_eq!(on_time, expected_on_time);
        });
    }
}

#[test]
fn the_consumer_of_a_spawn_stream_can_use_the_same_pool() {
    for (limit, window) in [(1, 1), (1, 8), (3, 3), (3, 8)] {
        let pool = Arc::new(Pool::new(limit));
        let (executor, jobs) = Jobs::new();
        let outputs = pool
            .spawn_stream(executor.clone(), stream::iter(0..9), |id| jobs.job(id, 10))
            .window(window)
            .then(|id| pool.run(jobs.job(id, 1)));
        let outputs: Vec<_> = executor.block_on(outputs.collect());
        assert!(outputs.into_iter().eq(0..9));
        assert_eq!(jobs.gauge.peak(), limit);
    }
}

#[test]
fn a_consumer_whose_next_timed_out_can_use_the_same_pool() {
    for slot_is_held_elsewhere in [false, true] {
        let pool = Arc::new(Pool::new(1));
        let (executor, jobs) = Jobs::new();
        let mut outputs = pool
            .spawn_stream(executor.clone(), stream::iter(0..3), |id| jobs.job(id, 100))
            .window(2);
        executor.block_on(async {
            let held = slot_is_held_elsewhere.then(|| pool.try_acquire());
            let next = timeout(jobs.clock.clone(), ms(10), outputs.next());
            assert!(next.await.is_err());
            drop(held);
            assert_eq!(pool.run(jobs.job(9, 1)).await, 9);
            assert_eq!(outputs.collect::<Vec<_>>().await, [0, 1, 2]);
        });
        assert_eq!(jobs.gauge.peak(), 1);
        assert_all_free(&pool, 1);
    }
}

#[test]
fn a_spawn_stream_that_is_polled_keeps_its_turn_and_makes_each_job_in_its_slot() {
    let pool = Arc::new(Pool::new(1));
    let (executor, jobs) = Jobs::new();
    let made_at = RefCell::new(Vec::new());
    let job = |id| {
        made_at.borrow_mut().push(jobs.now());
        jobs.job(id, 10)
    };
    let held = pool.try_acquire();
    let mut outputs = pool.spawn_stream(executor.clone(), stream::iter(0..1), job);
    assert!(poll_once(&mut outputs.next()).is_pending());
    let behind = waiting(pool.run(jobs.job(9, 10)));
    executor.block_on(join3(behind, outputs.count(), async {
        jobs.at(50).await;
        drop(held);
    }));
    assert_eq!(jobs.starts(), [(0, 50), (9, 60)]);
    assert_eq!(made_at.into_inner(), [50]);
}

#[test]
fn dropping_a_spawn_stream_that_waits_leaves_nothing_behind() {
    let pool = Arc::new(Pool::new(1));
    let (executor, jobs) = Jobs::new();
    let _held = pool.try_acquire();
    let wait_and_drop = || {
        let mut outputs =
            pool.spawn_stream(executor.clone(), stream::iter(0..1), |id| jobs.job(id, 1));
        assert!(poll_once(&mut outputs.next()).is_pending());
        executor.run_until_stalled();
        drop(outputs);
        assert_eq!(pool.queued(), 0);
        executor.run_until_stalled();
    };
    assert_eq!(measure(wait_and_drop).bytes_current, 0);
}

#[test]
fn spawn_streams_and_impatient_consumers_share_a_pool_across_threads() {
    static POOL: Pool = Pool::new(2);
    let consume = async || {
        let job = |n| async move { n };
        let mut outputs = POOL
            .spawn_stream(Tokio, stream::iter(0..500), job)
            .window(4);
        for expected in 0..500 {
            let mut next = outputs.next().now_or_never();
            POOL.run(tokio::task::yield_now()).await;
            if next.is_none() {
                next = Some(outputs.next().await);
            }
            assert_eq!(next, Some(Some(expected)));
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let consumers = [(); 3].map(|()| runtime.spawn(consume()));
    for consumer in consumers {
        runtime.block_on(consumer).unwrap();
    }
}
