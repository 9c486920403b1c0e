//! Running a mix under shuttle's schedulers.

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner};

use crate::scene;

pub(crate) const THREADS: usize = 6;
const SEED: u64 = 1;
/// PCT changes the threads' priorities one time fewer than this.
const PCT_DEPTH: usize = 12;

pub(crate) enum Schedules {
    /// Any thread may go next at each step.
    Random,
    /// Probabilistic concurrency testing: long runs of one thread, with a few preemptions.
    Pct,
}

pub(crate) fn explore(schedules: Schedules, mix: fn()) {
    let count = std::env::var("SHUTTLE_SCHEDULES").map_or(10_000, |count| {
        count.parse().expect("SHUTTLE_SCHEDULES must be a number")
    });
    let mut config = Config::new();
    // It warns that it takes every ordering for `SeqCst`. Orderings are loom's business.
    config.silence_warnings = true;
    // The seed is fixed, so a second run fails in the same way.
    config.failure_persistence = FailurePersistence::None;
    let run = move || {
        mix();
        scene::finish();
    };
    let ran = match schedules {
        Schedules::Random => {
            Runner::new(RandomScheduler::new_from_seed(SEED, count), config).run(run)
        }
        Schedules::Pct => {
            Runner::new(PctScheduler::new_from_seed(SEED, PCT_DEPTH, count), config).run(run)
        }
    };
    assert_eq!(ran, count);
}

/// Runs `role` on each thread, with that thread's index, then checks the scene.
pub(crate) fn race(role: impl Fn(usize) + Clone + Send + 'static) {
    scene::begin_race();
    let spawn = |thread| {
        let role = role.clone();
        shuttle::thread::spawn(move || role(thread))
    };
    for thread in (0..THREADS).map(spawn).collect::<Vec<_>>() {
        thread.join().unwrap();
    }
    scene::check_at_rest();
}

/// A random number that is part of the schedule.
pub(crate) fn below(limit: usize) -> usize {
    thread_rng().gen_range(0..limit)
}
