//! Real threads and a real runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anysem::Pool;
use futures_util::stream::{self, StreamExt};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Gauge, assert_all_free};

pub(crate) fn two_threads() -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).build().unwrap()
}

async fn length(url: &str) -> Result<usize, &str> {
    tokio::task::yield_now().await;
    Ok(url.len())
}

/// With `async fn` combinators, this fails to compile: "implementation is not general enough".
#[test]
#[allow(clippy::redundant_closure)]
fn borrowed_items_and_closures_work_inside_a_spawned_task() {
    let task = two_threads();
    let task = task.block_on(task.spawn(async {
        let pool = Pool::new(2);
        let urls = ["a".to_owned(), "bb".to_owned()];
        let all = pool.map(urls.iter().map(|u| u.as_str()), |u| length(u));
        assert_eq!(all.await, [Ok(1), Ok(2)]);
        let all = pool.try_map(urls.iter().map(|u| u.as_str()), |u| length(u));
        assert_eq!(all.await, Ok(vec![1, 2]));
        let first = pool.first_ok(urls.iter().map(|u| u.as_str()), |u| length(u));
        assert!(first.await.is_ok());
        let source = stream::iter(urls.iter().map(|u| u.as_str()));
        let mut outputs = pool.stream(source, |u| length(u));
        assert_eq!(outputs.next().await, Some(Ok(1)));
        drop(outputs);
        let mut outputs = pool.stream_unordered(stream::iter(&urls), |u| length(u));
        assert!(outputs.next().await.is_some());
    }));
    task.unwrap();
}

#[test]
fn racing_resizes_and_pauses_never_pass_the_highest_limit_or_lose_a_slot() {
    let runtime = two_threads();
    let (pool, gauge) = (Arc::new(Pool::new(4)), Arc::new(Gauge::default()));
    let workers = (0..6).map(|_| {
        let (pool, gauge) = (Arc::clone(&pool), Arc::clone(&gauge));
        runtime.spawn(async move {
            let job = |_| async {
                let _running = gauge.enter();
                tokio::task::yield_now().await;
            };
            for _ in 0..100 {
                pool.map(0..5, job).await;
                pool.run(job(0)).await;
            }
        })
    });
    let workers: Vec<_> = workers.collect();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    pool.set_limit(1);
                    pool.pause();
                    pool.set_limit(4);
                    pool.resume();
                    thread::yield_now();
                }
            });
        }
        let outcomes = runtime.block_on(futures_util::future::try_join_all(workers));
        done.store(true, SeqCst);
        outcomes.unwrap();
    });
    assert!(gauge.peak() <= 4);
    assert_all_free(&pool, 4);
}
