//! How long an acquire waits under contention: what fairness buys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::contender::{Contender, each_bound, each_contender, yield_now};
use crate::executor::Executor;
use crate::race::{Track, median};
use crate::semaphore::{Load, TASK_OPERATIONS, TASKS};
use crate::table::{Table, count, time};

struct Row {
    name: &'static str,
    /// Of the semaphore, and of its acquire future.
    bytes: [usize; 2],
    /// Does so many acquires; returns the median, 99th-percentile and worst wait.
    measure: fn(&Executor, usize) -> [Duration; 3],
    rounds: Vec<[Duration; 3]>,
}

impl Row {
    fn of<S: Contender>() -> Self {
        Self {
            name: S::NAME,
            bytes: [size_of::<S>(), size_of_val(&S::leaked(1).take())],
            measure: time_waits::<S>,
            rounds: Vec::new(),
        }
    }
}

pub(crate) fn run(track: &mut Track) {
    if !track.starts("Semaphore waits and sizes") {
        return;
    }
    let executor = Executor::tokio(2);
    let mut rows = Vec::from(each_contender!(|S| Row::of::<S>()));
    rows.extend(each_bound!(|S| Row::of::<S>()));
    let operations = track.scaled(TASK_OPERATIONS);
    for _ in 0..track.rounds(15) {
        for row in &mut rows {
            row.rounds.push((row.measure)(&executor, operations));
        }
    }

    let header = [
        "",
        "Median wait",
        "99th percentile",
        "Worst",
        "Semaphore",
        "Acquire future",
    ];
    let mut table = Table::new("docs/benchmarks.md: Waits and sizes", header);
    for row in rows {
        let waits = (0..3).map(|rank| median(row.rounds.iter().map(|it| it[rank]).collect()));
        let microseconds = waits.map(|wait| time(wait.as_secs_f64() * 1e6));
        table.row(row.name, microseconds.chain(row.bytes.map(count)));
    }
    table.print();
}

fn time_waits<S: Contender>(executor: &Executor, operations: usize) -> [Duration; 3] {
    let semaphore = S::leaked(Load::YIELDING.permits);
    let task = || async move {
        let mut waits = Vec::with_capacity(operations / TASKS);
        for _ in 0..operations / TASKS {
            let asked = Instant::now();
            let _permit = semaphore.take().await;
            waits.push(asked.elapsed());
            yield_now().await;
        }
        waits
    };
    let mut waits = executor.run_all((0..TASKS).map(|_| task())).concat();
    waits.sort();
    [50, 99, 100].map(|percent| waits[(waits.len() - 1) * percent / 100])
}

/// The most acquires by others that any one acquire waits through. It runs on one thread, so the
/// operating system has no part in it.
pub(crate) fn worst_wait<S: Contender>(operations: usize, load: Load) -> usize {
    let semaphore = S::leaked(load.permits);
    let acquires = &*Box::leak(Box::new(AtomicUsize::new(0)));
    let task = || async move {
        let mut worst = 0;
        for round in 0..operations / TASKS {
            let before = acquires.load(Relaxed);
            let _permit = semaphore.take().await;
            worst = worst.max(acquires.fetch_add(1, Relaxed) - before);
            if load.yields_in(round) {
                yield_now().await;
            }
        }
        worst
    };
    let waits = Executor::tokio(1).run_all((0..TASKS).map(|_| task()));
    waits.into_iter().max().unwrap_or_default()
}
