//! The Limiter against the crates that users glue together in its place.

use std::collections::HashMap;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anysem::{Limiter, Rate, Retry};
use anysem_tokio::Tokio;
use backon::{ExponentialBuilder, Retryable};
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio::sync::Semaphore;

use crate::contender::{poll, ready, yield_now};
use crate::executor::{Executor, tokio_runtime};
use crate::race::{Entrant, Track, median, nanoseconds_each, timed};
use crate::semaphore::TASKS;
use crate::table::{Table, count, time};

const LIMIT: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(60);
/// A second's tokens. No race reaches it, so what is timed is the keeping of the rate.
const RATE: NonZeroU32 = NonZeroU32::new(1_000_000_000).unwrap();
const KEYS: usize = 8;
const LIMIT_PER_KEY: usize = 2;

/// What a race has beside a limit, a timeout for each attempt, and retries.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    Rate,
    /// A limit and a rate for each of [`KEYS`].
    Keys,
}

pub(crate) fn run(track: &mut Track) {
    let (one_thread, two_threads) = (Executor::tokio(1), Executor::tokio(2));
    for (name, extra) in [
        ("Limiter::run", Extra::Nothing),
        ("Limiter::run with a rate", Extra::Rate),
        ("Limiter::run with 8 keys", Extra::Keys),
    ] {
        for (load, executor, tasks) in [
            ("uncontended", &one_thread, 1),
            ("64 tasks, 1 thread", &one_thread, TASKS),
            ("64 tasks, 2 threads", &two_threads, TASKS),
        ] {
            race(track, &format!("{name}, {load}"), executor, tasks, extra);
        }
    }
    growth(track);
}

/// Each job succeeds at once or after one yield. Each task goes through the keys in turn.
fn race(track: &mut Track, title: &str, executor: &Executor, tasks: usize, extra: Extra) {
    let job = move || async move {
        if tasks > 1 {
            yield_now().await;
        }
        Ok::<_, &str>(black_box(1))
    };
    let keys_of =
        move |task: usize, operations| (task..task + operations / tasks).map(|n| n % KEYS);
    let ours = |operations: usize| {
        let rate = Rate::per_second(RATE.get()).burst(RATE.get());
        let builder = Limiter::builder(Tokio).limit(LIMIT);
        let builder = builder.attempt_timeout(TIMEOUT).retry(Retry::new());
        let limiter = match extra {
            Extra::Nothing => builder.build(),
            Extra::Rate => builder.rate(rate).build(),
            Extra::Keys => builder
                .limit_per_key(LIMIT_PER_KEY)
                .rate_per_key(rate)
                .build(),
        };
        let task = |task| {
            let limiter = limiter.clone();
            async move {
                for key in keys_of(task, operations) {
                    let run = limiter.run(|_| job());
                    let run = if extra == Extra::Keys {
                        run.key(key)
                    } else {
                        run
                    };
                    run.await.unwrap();
                }
            }
        };
        timed(|| drop(executor.run_all((0..tasks).map(task))))
    };
    let glued = |operations: usize| {
        let glue = Arc::new(Glue::new());
        let task = |task| {
            let glue = Arc::clone(&glue);
            async move {
                for key in keys_of(task, operations) {
                    let attempt = || glue.attempt(extra, key, job());
                    attempt.retry(ExponentialBuilder::default()).await.unwrap();
                }
            }
        };
        timed(|| drop(executor.run_all((0..tasks).map(task))))
    };
    let peers = match extra {
        Extra::Nothing => "tokio and backon",
        Extra::Rate | Extra::Keys => "tokio, backon and governor",
    };
    let entrants = vec![Entrant::new("anysem", ours), Entrant::new(peers, glued)];
    track.race(title, 64_000, entrants);
}

struct Glue {
    slots: Semaphore,
    rate: DefaultDirectRateLimiter,
    slots_per_key: Mutex<HashMap<usize, Arc<Semaphore>>>,
    rate_per_key: DefaultKeyedRateLimiter<usize>,
}

impl Glue {
    fn new() -> Self {
        Self {
            slots: Semaphore::new(LIMIT),
            rate: RateLimiter::direct(Quota::per_second(RATE)),
            slots_per_key: Mutex::default(),
            rate_per_key: RateLimiter::keyed(Quota::per_second(RATE)),
        }
    }

    fn slots_of(&self, key: usize) -> Arc<Semaphore> {
        let mut slots = self.slots_per_key.lock().unwrap();
        let new = || Arc::new(Semaphore::new(LIMIT_PER_KEY));
        Arc::clone(slots.entry(key).or_insert_with(new))
    }

    async fn attempt(
        &self,
        extra: Extra,
        key: usize,
        job: impl Future<Output = Result<u32, &'static str>>,
    ) -> Result<u32, &'static str> {
        let mut _keys_permit = None;
        if extra == Extra::Keys {
            _keys_permit = self.slots_of(key).acquire_owned().await.ok();
            self.rate_per_key.until_key_ready(&key).await;
        }
        let _permit = self.slots.acquire().await.map_err(|_| "closed")?;
        if extra == Extra::Rate {
            self.rate.until_ready().await;
        }
        let outcome = tokio::time::timeout(TIMEOUT, job).await;
        outcome.map_err(|_| "timed out")?
    }
}

/// How the cost of a job changes with the length of the queue and the number of keys.
///
/// To keep memory between rounds, set glibc's `MALLOC_MMAP_MAX_=0` and
/// `MALLOC_TRIM_THRESHOLD_=8000000000`.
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
