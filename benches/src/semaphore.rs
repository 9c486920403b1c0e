//! The semaphore races.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use crate::contender::{Contender, each_contender, poll, ready, yield_now};
use crate::executor::Executor;
use crate::race::{Entrant, Outcome, Track, timed};

pub(crate) const TASKS: usize = 64;

/// One entrant for each semaphore, each running its own copy of `$work`.
macro_rules! entrants {
    ($work:ident($($argument:expr),*)) => {
        Vec::from(each_contender!(|S| entrant::<S>(|n| $work::<S>(n, $($argument),*))))
    };
    ($work:ident(), also $extra:ty) => {{
        let mut all = entrants!($work());
        all.push(entrant::<$extra>($work::<$extra>));
        all
    }};
}

fn entrant<'a, S: Contender>(run: impl FnMut(usize) -> Duration + 'a) -> Entrant<'a> {
    Entrant::new(S::NAME, run).fair(S::FAIR)
}

pub(crate) fn run(track: &mut Track) -> Vec<Outcome> {
    let (tokio_1, tokio_2, smol_1) = (Executor::tokio(1), Executor::tokio(2), Executor::smol());
    let races = [
        (
            "Uncontended",
            1_000_000,
            entrants!(uncontended(), also saa::Semaphore),
        ),
        (
            "Two threads, ample permits",
            400_000,
            entrants!(two_threads(), also saa::Semaphore),
        ),
        ("Hand-off, 64 waiters", 400_000, entrants!(hand_off())),
        ("Queue, then cancel", 400_000, entrants!(cancel())),
        (
            "64 tasks, 4 permits: tokio, 1 thread",
            128_000,
            entrants!(tasks(&tokio_1, 4, true)),
        ),
        (
            "64 tasks, 4 permits: smol, 1 thread",
            128_000,
            entrants!(tasks(&smol_1, 4, true)),
        ),
        (
            "64 tasks, 4 permits: tokio, 2 threads",
            128_000,
            entrants!(tasks(&tokio_2, 4, true)),
        ),
        (
            "64 tasks, 1 permit: tokio, 2 threads",
            128_000,
            entrants!(tasks(&tokio_2, 1, false)),
        ),
    ];
    let outcomes =
        races.map(|(title, operations, entrants)| track.race(title, operations, entrants));

    if track.starts("Sizes in bytes: semaphore, acquire future") {
        let sizes =
            each_contender!(|S| (S::NAME, size_of::<S>(), size_of_val(&S::leaked(1).take())));
        for (name, semaphore, future) in sizes {
            println!("  {name:<24}{semaphore:>9}{future:>9}");
        }
    }
    outcomes.into_iter().flatten().collect()
}

fn acquire_and_drop<S: Contender>(semaphore: &'static S, times: usize) {
    for _ in 0..times {
        drop(ready(pin!(black_box(semaphore).take())));
    }
}

fn uncontended<S: Contender>(operations: usize) -> Duration {
    let semaphore = S::leaked(1);
    timed(|| acquire_and_drop(semaphore, operations))
}

fn two_threads<S: Contender>(operations: usize) -> Duration {
    let semaphore = S::leaked(32);
    let start = Barrier::new(2);
    let half = || {
        start.wait();
        // Under contention a peer may queue although permits are free, so this must be able to wait.
        timed(|| {
            smol::future::block_on(async {
                for _ in 0..operations / 2 {
                    drop(black_box(semaphore).take().await);
                }
            });
        })
    };
    thread::scope(|scope| {
        let other = scope.spawn(half);
        half().max(other.join().unwrap())
    })
}

/// One operation is a release, the head's poll, and its return to the back of the queue.
fn hand_off<S: Contender>(operations: usize) -> Duration {
    let semaphore = S::leaked(1);
    let mut permit = Some(ready(pin!(semaphore.take())));
    let mut waiters: Vec<_> = (0..TASKS).map(|_| Box::pin(semaphore.take())).collect();
    for waiter in &mut waiters {
        assert!(poll(waiter.as_mut()).is_pending());
    }
    timed(|| {
        for turn in 0..operations {
            let head = &mut waiters[turn % TASKS];
            drop(permit.take());
            permit = Some(ready(head.as_mut()));
            head.set(semaphore.take());
            assert!(poll(head.as_mut()).is_pending());
        }
    })
}

fn cancel<S: Contender>(operations: usize) -> Duration {
    let semaphore = S::leaked(0);
    timed(|| {
        for _ in 0..operations {
            assert!(poll(pin!(black_box(semaphore).take())).is_pending());
        }
    })
}

fn tasks<S: Contender>(
    operations: usize,
    executor: &Executor,
    permits: usize,
    yields: bool,
) -> Duration {
    let semaphore = S::leaked(permits);
    let task = || async move {
        for round in 0..operations / TASKS {
            let _permit = semaphore.take().await;
            // Without a first yield, each task could finish before the next had started.
            if yields || round == 0 {
                yield_now().await;
            }
        }
    };
    timed(|| drop(executor.run_all((0..TASKS).map(|_| task()))))
}
