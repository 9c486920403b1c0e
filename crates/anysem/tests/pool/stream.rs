use std::cell::Cell;
use std::future::ready;
use std::task::Poll;

use anysem::{Pool, Timer};
use anysem_testkit::ms;
use futures_util::future::join;
use futures_util::stream::{self, FusedStream, StreamExt};

use crate::support::{Jobs, assert_all_free, poll_once, yield_once};

fn first_is_slow(jobs: &Jobs) -> impl FnMut(u64) -> futures_util::future::BoxFuture<'static, u64> {
    |id| Box::pin(jobs.job(id, if id == 0 { 100 } else { 10 }))
}

#[test]
fn the_window_is_the_limit_unless_set() {
    for (window, started_behind_the_slow_job) in [(None, 2), (Some(4), 4), (Some(1), 1)] {
        let (executor, jobs) = Jobs::new();
        let pool = Pool::new(2);
        let mut outputs = pool.stream(stream::iter(0..6), first_is_slow(&jobs));
        if let Some(window) = window {
            outputs = outputs.window(window);
        }
        let outputs: Vec<_> = executor.block_on(outputs.collect());
        assert_eq!(outputs, [0, 1, 2, 3, 4, 5]);
        let early = jobs.starts().iter().filter(|(_, at)| *at < 100).count();
        assert_eq!(early, started_behind_the_slow_job);
        assert!(jobs.gauge.peak() <= 2);
        assert_all_free(&pool, 2);
    }
}

#[test]
#[should_panic = "window must be at least 1"]
fn a_window_of_zero_panics() {
    drop(Pool::new(1).stream(stream::iter([1]), ready).window(0));
}

#[test]
fn a_full_window_widens_the_moment_the_limit_rises() {
    static POOL: Pool = Pool::new(1);
    let (executor, jobs) = Jobs::new();
    let in_task = jobs.clone();
    let outputs = POOL.stream(stream::iter(0..3), move |id| in_task.job(id, 100));
    let task = anysem::Spawn::spawn(&executor, outputs.count());
    executor.block_on(async {
        jobs.clock.sleep(ms(5)).await;
        POOL.set_limit(3);
        task.await
    });
    assert_eq!(jobs.starts(), [(0, 0), (1, 5), (2, 5)]);
}

#[test]
fn unordered_yields_as_jobs_end_and_then_stays_ended() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    let mut outputs = pool.stream_unordered(stream::iter(0..4), first_is_slow(&jobs));
    assert!(!outputs.is_terminated());
    let all: Vec<_> = executor.block_on(outputs.by_ref().collect());
    assert_eq!(all, [1, 2, 3, 0]);
    assert_eq!(jobs.starts(), [(0, 0), (1, 0), (2, 10), (3, 20)]);
    assert!(outputs.is_terminated());
    assert_eq!(executor.block_on(outputs.next()), None);
}

#[test]
fn a_stream_that_waits_for_its_source_holds_no_slot() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(1);
    let slow_source = stream::iter(0..3).then(|id| {
        let gap = jobs.clock.sleep(ms(50));
        async move {
            gap.await;
            id
        }
    });
    let outputs = pool.stream_unordered(slow_source, |id| jobs.job(id, 10));
    executor.block_on(join(outputs.count(), async {
        jobs.clock.sleep(ms(70)).await;
        assert_all_free(&pool, 1);
    }));
    assert_eq!(jobs.starts(), [(0, 50), (1, 100), (2, 150)]);
}

#[test]
fn ready_jobs_neither_run_far_ahead_of_the_consumer_nor_hog_the_executor() {
    for (limit, most_ahead) in [(4, 4), (Pool::MAX_LIMIT, 512)] {
        let pool = Pool::new(limit);
        let pulled = Cell::new(0);
        let source = stream::iter(0..).inspect(|_| pulled.set(pulled.get() + 1));
        let mut outputs = pool.stream_unordered(source, ready);
        let (mut consumed, mut yields) = (0, 0);
        for _ in 0..5000 {
            match poll_once(&mut outputs.next()) {
                Poll::Ready(_) => consumed += 1,
                Poll::Pending => yields += 1,
            }
            assert!(pulled.get() - consumed <= most_ahead);
        }
        assert!((10..50).contains(&yields), "{yields}");
    }
}

#[test]
fn dropping_next_loses_nothing_and_dropping_the_stream_frees_its_slots() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    let mut outputs = pool.stream_unordered(stream::iter(0..), |id| jobs.job(id, 10));
    assert!(poll_once(&mut outputs.next()).is_pending());
    assert_eq!(executor.block_on(outputs.next()), Some(0));
    drop(outputs);
    assert_eq!(jobs.gauge.now(), 0);
    assert_all_free(&pool, 2);
}

#[test]
fn an_output_is_yielded_however_many_other_jobs_are_busy() {
    const JOBS: usize = 1000;
    let (executor, _) = Jobs::new();
    let (pool, ended) = (Pool::new(JOBS), Cell::new(0));
    let job = async |n| {
        for _ in 0..if n == 0 { 0 } else { 100 } {
            yield_once().await;
        }
        ended.set(ended.get() + 1);
    };
    let ordered = pool.stream(stream::iter(0..JOBS), job).boxed_local();
    let unordered = pool
        .stream_unordered(stream::iter(0..JOBS), job)
        .boxed_local();
    for mut outputs in [ordered, unordered] {
        ended.set(0);
        executor.block_on(outputs.next());
        assert_eq!(ended.get(), 1);
        assert_eq!(executor.block_on(outputs.count()), JOBS - 1);
    }
}
