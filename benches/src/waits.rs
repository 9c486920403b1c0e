//! How long an acquire waits under contention: what fairness buys.

use std::time::{Duration, Instant};

use crate::contender::{Contender, each_contender, yield_now};
use crate::executor::Executor;
use crate::race::{Track, median};
use crate::semaphore::TASKS;

/// Does so many acquires; returns the median, 99th-percentile and worst wait.
type Measure = fn(&Executor, usize) -> [Duration; 3];

pub(crate) fn run(track: &mut Track) {
    if !track.starts("Waits in µs, 64 tasks, 4 permits, 2 threads: median, 99th percentile, worst")
    {
        return;
    }
    let executor = Executor::tokio(2);
    let contenders = each_contender!(|S| (S::NAME, measure::<S> as Measure));
    let rounds: Vec<_> = (0..track.rounds(15))
        .map(|_| contenders.map(|(_, measure)| measure(&executor, track.scaled(128_000))))
        .collect();
    for (index, (name, _)) in contenders.iter().enumerate() {
        print!("  {name:<24}");
        for rank in 0..3 {
            let wait = median(rounds.iter().map(|round| round[index][rank]).collect());
            print!("{:>10.1}", wait.as_secs_f64() * 1e6);
        }
        println!();
    }
}

fn measure<S: Contender>(executor: &Executor, operations: usize) -> [Duration; 3] {
    let semaphore = S::leaked(4);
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
