//! The semaphore races.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use saa::Semaphore as Saa;

use crate::contender::{Contender, each_contender, poll, ready, yield_now};
use crate::executor::Executor;
use crate::floor::{Counter, four_updates};
use crate::race::{Entrant, Outcome, Track, timed};
use crate::table::{Table, ratio, time};

pub(crate) const TASKS: usize = 64;
pub(crate) const TASK_OPERATIONS: usize = 128_000;
/// Starts each title, so that one word picks all the semaphores' figures.
pub(crate) const PREFIX: &str = "Semaphore: ";

/// What the tasks of an executor race share, and whether each yields while it holds a permit.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) permits: usize,
    yields: bool,
}

impl Load {
    pub(crate) const YIELDING: Self = Self {
        permits: 4,
        yields: true,
    };
    pub(crate) const NOT_YIELDING: Self = Self {
        permits: 1,
        yields: false,
    };

    pub(crate) fn yields_in(self, round: usize) -> bool {
        // Without a first yield, each task could finish before the next had started.
        self.yields || round == 0
    }
}

pub(crate) fn executor_races() -> [(&'static str, Executor, Load); 4] {
    [
        (
            "64 tasks, 4 permits: tokio, 1 thread",
            Executor::tokio(1),
            Load::YIELDING,
        ),
        (
            "64 tasks, 4 permits: smol, 1 thread",
            Executor::smol(),
            Load::YIELDING,
        ),
        (
            "64 tasks, 4 permits: tokio, 2 threads",
            Executor::tokio(2),
            Load::YIELDING,
        ),
        (
            "64 tasks, 1 permit: tokio, 2 threads",
            Executor::tokio(2),
            Load::NOT_YIELDING,
        ),
    ]
}

/// One entrant for each semaphore, each running its own copy of `$work`.
macro_rules! entrants {
    ($work:ident($($argument:expr),*)) => {
        Vec::from(each_contender!(|S| entrant::<S>(|n| $work::<S>(n, $($argument),*))))
    };
    ($work:ident(), also $($extra:ty: $run:expr),*) => {{
        let mut all = entrants!($work());
        $(all.push(entrant::<$extra>($run));)*
        all
    }};
}

pub(crate) fn entrant<'a, S: Contender>(run: impl FnMut(usize) -> Duration + 'a) -> Entrant<'a> {
    Entrant::new(S::NAME, run).fair(S::FAIR)
}

pub(crate) fn run(track: &mut Track) -> Vec<Outcome> {
    let executor_races = executor_races();
    let races = [
        (
            "Uncontended",
            1_000_000,
            entrants!(uncontended(), also Saa: uncontended::<Saa>, Counter: uncontended::<Counter>),
        ),
        (
            "Two threads, ample permits",
            400_000,
            entrants!(two_threads(), also Saa: two_threads::<Saa>, Counter: two_threads::<Counter>),
        ),
        (
            "Hand-off, 64 waiters",
            400_000,
            entrants!(hand_off(), also Counter: four_updates),
        ),
        (
            "Queue, then cancel",
            400_000,
            entrants!(cancel(), also Counter: four_updates),
        ),
    ];
    for (title, operations, entrants) in races {
        track.race(&format!("{PREFIX}{title}"), operations, entrants);
    }
    for (title, executor, load) in &executor_races {
        let entrants = entrants!(tasks(executor, *load));
        track.race(&format!("{PREFIX}{title}"), TASK_OPERATIONS, entrants);
    }
    let outcomes = track.take_outcomes();
    tabulate(&outcomes).print();
    shares(track);
    outcomes
}

fn tabulate(outcomes: &[Outcome]) -> Table {
    let names = [
        &each_contender!(|S| S::NAME)[..],
        &[Saa::NAME, Counter::NAME],
    ]
    .concat();
    let header = [&["Race"], &names[..], &["Over the fastest fair peer"]].concat();
    let mut table = Table::new("docs/benchmarks.md: Semaphore", header);
    for outcome in outcomes {
        let times = (names.iter()).map(|name| outcome.nanoseconds_of(name).map(time));
        let lead = (outcome.fastest_fair_peer())
            .map(|peer| ratio(peer.nanoseconds, outcome.figures[0].nanoseconds));
        let cells = times.chain([lead]).map(Option::unwrap_or_default);
        table.row(outcome.title.trim_start_matches(PREFIX), cells);
    }
    table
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

/// Shows whether either of two threads with ample permits is starved.
fn shares(track: &mut Track) {
    if !track.starts(&format!("{PREFIX}Two threads' shares")) {
        return;
    }
    // Long enough that one thread's late start does not count.
    let operations = track.scaled(2_000_000);
    let mut table = Table::new(
        "docs/benchmarks.md: Two threads' shares",
        ["", "Median", "Least"],
    );
    let rows = each_contender!(|S| {
        let rounds = (0..track.rounds(15)).map(|_| smaller_share::<S>(operations));
        (S::NAME, rounds.collect::<Vec<_>>())
    }; anysem::Semaphore, tokio::sync::Semaphore, futures_intrusive::sync::Semaphore);
    for (name, mut shares) in rows {
        shares.sort();
        table.row(
            name,
            [shares[shares.len() / 2], shares[0]].map(|it| format!("{it}%")),
        );
    }
    table.print();
}

/// The slower thread's percentage of all acquires, until the faster one has made `operations`.
fn smaller_share<S: Contender>(operations: usize) -> usize {
    let semaphore = S::leaked(32);
    let (start, is_over) = (Barrier::new(2), AtomicBool::new(false));
    let count = || {
        start.wait();
        let mut made = 0;
        smol::future::block_on(async {
            while made < operations && !is_over.load(Relaxed) {
                drop(black_box(semaphore).take().await);
                made += 1;
            }
        });
        is_over.store(true, Relaxed);
        made
    };
    let fewer = thread::scope(|scope| {
        let other = scope.spawn(count);
        count().min(other.join().unwrap())
    });
    100 * fewer / (fewer + operations)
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

pub(crate) fn tasks<S: Contender>(operations: usize, executor: &Executor, load: Load) -> Duration {
    let semaphore = S::leaked(load.permits);
    let task = || async move {
        for round in 0..operations / TASKS {
            let _permit = semaphore.take().await;
            if load.yields_in(round) {
                yield_now().await;
            }
        }
    };
    timed(|| drop(executor.run_all((0..TASKS).map(|_| task()))))
}
