//! Real threads and a real runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anysem::{Error, KeyedPool, Pool, Rate, Retry};
use anysem_testkit::ms;
use futures_util::stream::{self, StreamExt};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Gauge, Jobs, assert_all_free, assert_limiter_free};

fn two_threads() -> Runtime {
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

#[test]
#[allow(clippy::redundant_closure)]
fn a_limiters_futures_can_be_spawned_and_can_borrow_inside_a_task() {
    let runtime = two_threads();
    let limiter = Jobs::new().1.limiter().limit(2).retry(Retry::new()).build();
    let run = runtime.spawn(limiter.run(|_| length("a")).retry_if(|e| e.job().is_none()));
    let once = runtime.spawn(limiter.run_once(length("bb")));
    let slot = runtime.spawn(limiter.acquire());
    let task = runtime.spawn(async move {
        assert_eq!(run.await.unwrap(), Ok(1));
        assert_eq!(once.await.unwrap(), Ok(2));
        drop(slot.await.unwrap());
        let urls = ["a".to_owned(), "bb".to_owned()];
        let mut retries = 0;
        let all = limiter
            .map(urls.iter().map(|u| u.as_str()), |u, _| length(u))
            .retry_if(|e| e.job().is_none_or(|text| text.is_empty()))
            .per_item(|u, options| options.key(u))
            .on_retry(|_, _, _| retries += 1);
        assert_eq!(all.await, [Ok(1), Ok(2)]);
        let source = stream::iter(urls.iter().map(|u| u.as_str()));
        let mut outcomes = limiter
            .stream_unordered(source, |u, _| length(u))
            .per_item(|u, it| it.key(u));
        assert!(outcomes.next().await.is_some());
        assert_eq!(limiter.run(|_| length(&urls[1])).await, Ok(2));
    });
    runtime.block_on(task).unwrap();
}

#[test]
fn clears_racing_with_jobs_on_other_threads_strand_nobody() {
    let runtime = two_threads();
    let retry = Retry::new().first_delay(ms(0));
    let limiter = Jobs::new().1.limiter().limit(3).retry(retry).build();
    let job = |attempt| async move {
        tokio::task::yield_now().await;
        if attempt == 0 { Err(()) } else { Ok(()) }
    };
    for round in 0..200 {
        let runs: Vec<_> = (0..10)
            .map(|n| runtime.spawn(limiter.run(job).weight(1 + n % 2)))
            .collect();
        if round % 2 == 0 {
            limiter.clear();
        }
        runtime.block_on(limiter.wait_idle());
        for run in runs {
            match runtime.block_on(run).unwrap() {
                Ok(()) => {}
                Err(Error::Cleared | Error::Job(())) => assert_eq!(round % 2, 0),
                Err(other) => panic!("{other:?}"),
            }
        }
    }
    assert_limiter_free(&limiter, 3);
}

#[test]
fn a_busy_limiter_on_two_threads_counts_every_start_and_token_through_pauses() {
    let runtime = two_threads();
    let builder = Jobs::new().1.limiter().limit(4).attempt_timeout(ms(60_000));
    let limiter = builder.rate(Rate::per_minute(100_000).unpaced()).build();
    let gauge = Arc::new(Gauge::default());
    let workers = (0..20).map(|worker| {
        let (limiter, gauge) = (limiter.clone(), Arc::clone(&gauge));
        runtime.spawn(async move {
            for round in 0..2000 {
                let job = limiter.run_once(async {
                    let _running = gauge.enter();
                    length("a").await
                });
                assert_eq!(job.await, Ok(1));
                if round % 100 == worker {
                    limiter.pause();
                    assert!(limiter.running() <= 4);
                    limiter.resume();
                }
            }
        })
    });
    let workers = futures_util::future::try_join_all(workers.collect::<Vec<_>>());
    runtime.block_on(workers).unwrap();
    let stats = limiter.stats();
    assert_eq!(
        (stats.totals.attempts, stats.totals.succeeded),
        (40_000, 40_000)
    );
    assert_eq!(stats.available("rate"), Some(60_000));
    assert!(gauge.peak() <= 4);
    assert_limiter_free(&limiter, 4);
}

#[test]
fn a_key_that_comes_and_goes_on_many_threads_never_has_two_pools() {
    let (pool, gauge) = (KeyedPool::new(1), Gauge::default());
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _slot in (0..20_000).filter_map(|_| pool.try_acquire("host")) {
                    let _running = gauge.enter();
                }
            });
        }
    });
    assert_eq!((gauge.peak(), pool.active_keys()), (1, 0));
}
