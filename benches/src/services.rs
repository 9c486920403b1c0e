//! The races of what servers use: the tower layers, and a rate for each key.

use std::convert::Infallible;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anysem::tower::{ConcurrencyLimitLayer, LimiterLayer};
use anysem::{Limiter, Rate};
use anysem_tokio::Tokio;
use governor::Quota;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::contender::yield_now;
use crate::executor::Executor;
use crate::race::{Entrant, Track, timed};
use crate::semaphore::TASKS;

const LIMIT: usize = 4;
const TENANTS: usize = 8;
const KEYS: usize = 1000;

pub(crate) fn run(track: &mut Track) {
    let (one_thread, two_threads) = (Executor::tokio(1), Executor::tokio(2));
    layers(track, "Layer, uncontended", &one_thread, 1);
    layers(track, "Layer, 64 tasks, 1 thread", &one_thread, TASKS);
    layers(track, "Layer, 64 tasks, 2 threads", &two_threads, TASKS);
    rate_per_key(
        track,
        "Rate per key, allowed, 1 thread",
        &one_thread,
        1,
        true,
    );
    rate_per_key(
        track,
        "Rate per key, allowed, 2 threads",
        &two_threads,
        2,
        true,
    );
    rate_per_key(
        track,
        "Rate per key, refused, 1 thread",
        &one_thread,
        1,
        false,
    );
}

/// Each task sends its number through its own clone of `service`.
fn send_all<S>(executor: &Executor, tasks: usize, requests: usize, service: S) -> Duration
where
    S: Service<usize, Future: Send, Error: std::fmt::Debug> + Clone + Send + 'static,
{
    let task = |number| {
        let mut service = service.clone();
        async move {
            for _ in 0..requests / tasks {
                let ready = service.ready().await.unwrap();
                ready.call(number).await.unwrap();
            }
        }
    };
    timed(|| drop(executor.run_all((0..tasks).map(task))))
}

/// A limit of 4 around a service that answers at once, or after one yield.
fn layers(track: &mut Track, title: &str, executor: &Executor, tasks: usize) {
    let inner = service_fn(move |request: usize| async move {
        if tasks > 1 {
            yield_now().await;
        }
        Ok::<_, Infallible>(black_box(request))
    });
    macro_rules! entrant {
        ($name:literal, $layer:expr) => {
            Entrant::new($name, |n| send_all(executor, tasks, n, $layer.layer(inner)))
        };
    }
    let limiter = || LimiterLayer::new(Limiter::builder(Tokio).limit(LIMIT).build());
    let entrants = vec![
        entrant!("LimiterLayer", limiter()),
        entrant!("tower", GlobalConcurrencyLimitLayer::new(LIMIT)),
        entrant!("ConcurrencyLimitLayer", ConcurrencyLimitLayer::new(LIMIT)),
        entrant!(
            "LimiterLayer, 8 keys",
            limiter().per_request(|task: &usize, options| options.key(task % TENANTS))
        ),
    ];
    track.race(title, 64_000, entrants);
}

/// Asks, without waiting, for a token of each of 1,000 keys in turn. Either every key always has
/// one, or none has after its first.
fn rate_per_key(track: &mut Track, title: &str, executor: &Executor, tasks: usize, allows: bool) {
    let per_minute = NonZeroU32::new(if allows { 100_000 } else { 1 }).unwrap();
    let check = |operations: usize, allowed: Vec<usize>| {
        let expected = if allows { operations } else { KEYS };
        assert_eq!(allowed.iter().sum::<usize>(), expected);
    };
    macro_rules! entrant {
        ($name:literal, $new:expr, |$limiter:ident, $key:ident| $is_allowed:expr) => {
            Entrant::new($name, |operations| {
                let $limiter = $new;
                let task = |first: usize| {
                    let $limiter = $limiter.clone();
                    async move {
                        let mut allowed = 0;
                        for $key in (first..operations).step_by(tasks).map(|n| n % KEYS) {
                            allowed += usize::from($is_allowed);
                        }
                        allowed
                    }
                };
                timed(|| check(operations, executor.run_all((0..tasks).map(task))))
            })
        };
    }
    // Both let a minute's tokens be saved up.
    let rate = Rate::per_minute(per_minute.get()).burst(per_minute.get());
    let entrants = vec![
        entrant!(
            "anysem",
            Limiter::builder(Tokio)
                .rate_per_key(rate)
                .max_queue(0)
                .build(),
            |limiter, key| limiter.acquire().key(key).await.is_ok()
        ),
        entrant!(
            "governor",
            Arc::new(governor::RateLimiter::keyed(Quota::per_minute(per_minute))),
            |limiter, key| limiter.check_key(&key).is_ok()
        ),
    ];
    track.race(title, 100_000, entrants);
}
