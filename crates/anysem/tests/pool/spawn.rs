use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anysem::{Pool, SharedPool, Timer, timeout};
use anysem_testkit::secs;
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, assert_all_free, waiting};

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
