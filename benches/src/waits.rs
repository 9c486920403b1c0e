//! How long an acquire waits under contention: what fairness buys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::contender::{Contender, each_bound, each_contender, yield_now};
use crate::executor::Executor;
use crate::race::{Track, median};
use crate::semaphore::{Load, TASK_OPERATIONS, TASKS};

pub(crate) fn run(track: &mut Track) {
    in_time(track);
    in_turns(track);
}

/// Does so many acquires; returns the median, 99th-percentile and worst wait.
type Measure = fn(&Executor, usize) -> [Duration; 3];

fn in_time(track: &mut Track) {
    let title =
        "Semaphore waits in µs, 64 tasks, 4 permits, 2 threads: median, 99th percentile, worst";
    if !track.starts(title) {
        return;
    }
    let executor = Executor::tokio(2);
    let mut contenders = Vec::from(each_contender!(|S| (S::NAME, time_waits::<S> as Measure)));
    contenders.extend(each_bound!(|S| (S::NAME, time_waits::<S> as Measure)));
    let operations = track.scaled(TASK_OPERATIONS);
    let mut rounds = vec![Vec::new(); contenders.len()];
    for _ in 0..track.rounds(15) {
        for ((_, measure), rounds) in contenders.iter().zip(&mut rounds) {
            rounds.push(measure(&executor, operations));
        }
    }
    for ((name, _), rounds) in contenders.iter().zip(rounds) {
        print!("  {name:<24}");
        for rank in 0..3 {
            let wait = median(rounds.iter().map(|round| round[rank]).collect());
            print!("{:>10.1}", wait.as_secs_f64() * 1e6);
        }
        println!();
    }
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

/// On one thread this repeats exactly, and the operating system has no part in it.
fn in_turns(track: &mut Track) {
    let title =
        "Semaphore's worst wait, in acquires by others, 64 tasks, 1 thread: 4 permits, 1 permit";
    if track.starts(title) {
        let operations = track.scaled(TASK_OPERATIONS);
        each_contender!(|S| print_worst_waits::<S>(operations));
        each_bound!(|S| print_worst_waits::<S>(operations));
    }
}

fn print_worst_waits<S: Contender>(operations: usize) {
    let [yielding, not_yielding] =
        [Load::YIELDING, Load::NOT_YIELDING].map(|load| worst_wait::<S>(operations, load));
    println!("  {:<24}{yielding:>10}{not_yielding:>10}", S::NAME);
}

fn worst_wait<S: Contender>(operations: usize, load: Load) -> usize {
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
