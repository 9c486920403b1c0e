//! The executor races again, for the barging semaphore at several bounds.

use crate::contender::{each_bound, each_contender};
use crate::executor::Executor;
use crate::race::Track;
use crate::semaphore::{TASK_OPERATIONS, entrant, executor_races, tasks};

pub(crate) fn run(track: &mut Track) {
    for (title, executor, load) in executor_races() {
        let executor: &Executor = &executor;
        let mut entrants = Vec::from(each_bound!(|S| entrant::<S>(move |n| tasks::<S>(
            n, executor, load
        ))));
        // Ratios are to the first entrant, and the bound that the manual suggests is 16.
        entrants[..=3].rotate_right(1);
        entrants.extend(each_contender!(
            |S| entrant::<S>(move |n| tasks::<S>(n, executor, load));
            anysem::Semaphore, async_lock::Semaphore
        ));
        let title = format!("BargingSemaphore: {title}");
        track.race(&title, TASK_OPERATIONS, entrants);
    }
}
