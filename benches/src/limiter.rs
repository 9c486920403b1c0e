//! The Limiter against the crates that users glue together in its place.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anysem::{Limiter, Rate, Retry};
use anysem_tokio::Tokio;
use backon::{ExponentialBuilder, Retryable};
use governor::{DefaultDirectRateLimiter, Quota};

use crate::contender::{poll, ready, yield_now};
use crate::executor::{Executor, tokio_runtime};
use crate::race::{Entrant, Track, median, nanoseconds_each, timed};
use crate::semaphore::TASKS;
use crate::table::{Table, count, time};

const LIMIT: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(60);
/// A second's tokens. No race reaches it, so what is timed is the keeping of the rate.
const RATE: NonZeroU32 = NonZeroU32::new(1_000_000_000).unwrap();

pub(crate) fn run(track: &mut Track) {
    let (one_thread, two_threads) = (Executor::tokio(1), Executor::tokio(2));
    for (name, has_rate) in [("Limiter::run", false), ("Limiter::run with a rate", true)] {
        for (load, executor, tasks) in [
            ("uncontended", &one_thread, 1),
            ("64 tasks, 1 thread", &one_thread, TASKS),
            ("64 tasks, 2 threads", &two_threads, TASKS),
        ] {
            race(track, &format!("{name}, {load}"), executor, tasks, has_rate);
        }
    }
    growth(track);
}

/// A limit, a timeout for each attempt, and retries, around a job that succeeds at once or after one
/// yield.
fn race(track: &mut Track, title: &str, executor: &Executor, tasks: usize, has_rate: bool) {
    let job = move || async move {
        if tasks > 1 {
            yield_now().await;
        }
        Ok::<_, &str>(black_box(1))
    };
    let ours = |operations: usize| {
        let builder = Limiter::builder(Tokio)
            .limit(LIMIT)
            .attempt_timeout(TIMEOUT);
        let limiter = builder.retry(Retry::new()).build();
        if has_rate {
            limiter.set_rate(Rate::per_second(RATE.get()).burst(RATE.get()));
        }
        let task = |limiter: Limiter| async move {
            for _ in 0..operations / tasks {
                limiter.run(|_| job()).await.unwrap();
            }
        };
        timed(|| drop(executor.run_all((0..tasks).map(|_| task(limiter.clone())))))
    };
    let glued = |operations: usize| {
        let rate = has_rate.then(|| DefaultDirectRateLimiter::direct(Quota::per_second(RATE)));
        let shared = Arc::new((tokio::sync::Semaphore::new(LIMIT), rate));
        let task = |_| {
            let shared = Arc::clone(&shared);
            async move {
                let (semaphore, rate) = &*shared;
                let attempt = || async {
                    let _permit = semaphore.acquire().await.map_err(|_| "closed")?;
                    if let Some(rate) = rate {
                        rate.until_ready().await;
                    }
                    let outcome = tokio::time::timeout(TIMEOUT, job()).await;
                    outcome.map_err(|_| "timed out")?
                };
                for _ in 0..operations / tasks {
                    attempt.retry(ExponentialBuilder::default()).await.unwrap();
                }
            }
        };
        timed(|| drop(executor.run_all((0..tasks).map(task))))
    };
    let peers = match has_rate {
        true => "tokio, backon and governor",
        false => "tokio and backon",
    };
    let entrants = vec![Entrant::new("anysem", ours), Entrant::new(peers, glued)];
    track.race(title, 64_000, entrants);
}

/// How the cost of a job changes with the length of the queue and the number of keys.
fn growth(track: &mut Track) {
    if !track.starts("Limiter growth") {
        return;
    }
    let runtime = tokio_runtime(1);
    let _timers = runtime.enter();
    let header = ["Waiting jobs", "Keys", "Queue", "Start and finish"];
    let mut table = Table::new("docs/benchmarks.md: Limiter growth", header);
    for has_keys in [false, true] {
        for jobs in [100_000, 1_000_000].map(|jobs| track.scaled(jobs)) {
            let rounds: Vec<_> = (0..track.rounds(5))
                .map(|_| fill_and_drain(jobs, has_keys))
                .collect();
            let steps = (0..2).map(|step| median(rounds.iter().map(|it| it[step]).collect()));
            let times = steps.map(|total| time(nanoseconds_each(total, jobs)));
            let keys = if has_keys { count(jobs) } else { "none".into() };
            table.row(&count(jobs), [keys].into_iter().chain(times));
        }
    }
    table.print();
}

fn fill_and_drain(jobs: usize, has_keys: bool) -> [Duration; 2] {
    let limiter = Limiter::builder(Tokio).limit(1).build();
    let held = limiter.try_acquire();
    let acquire = |key| {
        if has_keys {
            limiter.acquire().key(key)
        } else {
            limiter.acquire()
        }
    };
    let mut calls: Vec<_> = (0..jobs).map(acquire).collect();
    let fill = timed(|| {
        assert!(
            calls
                .iter_mut()
                .all(|call| poll(Pin::new(call)).is_pending())
        )
    });
    let drain = timed(|| {
        drop(held);
        calls
            .iter_mut()
            .for_each(|call| drop(ready(Pin::new(call))));
    });
    [fill, drain]
}
