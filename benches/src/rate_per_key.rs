//! The races of a rate for each key.

use std::num::NonZeroU32;
use std::sync::Arc;

use anysem::{Limiter, Rate};
use anysem_tokio::Tokio;
use governor::Quota;

use crate::executor::Executor;
use crate::race::{Entrant, Track, timed};

const KEYS: usize = 1000;

pub(crate) fn run(track: &mut Track) {
    let (one, two) = (Executor::tokio(1), Executor::tokio(2));
    race(track, "Rate per key, allowed, 1 thread", &one, 1, true);
    race(track, "Rate per key, allowed, 2 threads", &two, 2, true);
    race(track, "Rate per key, refused, 1 thread", &one, 1, false);
}

/// Asks, without waiting, for a token of each of 1,000 keys in turn. Either every key always has
/// one, or none has after its first.
fn race(track: &mut Track, title: &str, executor: &Executor, tasks: usize, allows: bool) {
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
