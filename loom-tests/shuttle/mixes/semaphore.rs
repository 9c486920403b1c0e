//! Every operation of `Semaphore`, with the tasks and the checks of the loom models.

use std::time::Duration;

use crate::explore::{THREADS, below, race};
use crate::scene::{self, add, add_up_to, close, forget, reduce, semaphore, start_with};
use crate::task::{Stage, Task, request};

const PERMITS: usize = 3;

fn random_request() -> Task {
    request(1 + below(PERMITS), [0, 0, 0, 1, -1][below(5)])
}

/// Nobody sleeps until it is served, so the race ends with waiters, grants and debt left over for
/// the scene to check. The next race starts from there.
pub(crate) fn without_sleeping() {
    start_with(below(PERMITS + 1));
    for _ in 0..2 {
        let existing = scene::current().tasks.borrow().len();
        race(move |thread| {
            let inherited = (thread..existing).step_by(THREADS).map(Task);
            let mut own: Vec<Task> = inherited.collect();
            for _ in 0..3 {
                own.retain(|task| matches!(task.stage(), Stage::Waiting | Stage::Holding));
                let task = (!own.is_empty()).then(|| own[below(own.len())]);
                match (below(14), task) {
                    (0..=3, Some(task)) => task.cancel(),
                    (4, Some(task)) => _ = task.poll(),
                    (5, Some(task)) => _ = task.poll_with_new_waker(),
                    (6, _) => own.extend(Task::try_acquire(1 + below(2))),
                    (7, _) => add(1 + below(2)),
                    (8, _) => _ = add_up_to(1 + below(2), below(3)),
                    (9, _) if below(2) == 0 => reduce(1),
                    (9, _) => _ = forget(1),
                    (10, _) if below(16) == 0 => close(),
                    _ => own.push(random_request().poll()),
                }
            }
        });
    }
}

/// Each thread has one acquire at a time and undoes what it does to the supply, so all must finish.
pub(crate) fn with_sleeping() {
    start_with(PERMITS);
    race(|_| {
        for _ in 0..3 {
            match below(13) {
                0 | 1 => random_request().block().cancel(),
                2 | 3 => random_request().wait().cancel(),
                4 | 5 => random_request()
                    .poll()
                    .poll_with_new_waker()
                    .wait()
                    .cancel(),
                6 | 7 => random_request().poll().cancel(),
                8 => Task::try_acquire(1).into_iter().for_each(Task::release),
                9 => reduce(add_up_to(2, PERMITS)),
                10 if below(16) == 0 => close(),
                10 => add(forget(2)),
                // In this build a time limit runs out as soon as the thread has queued.
                11 => drop(semaphore().blocking_acquire_timeout(Duration::ZERO)),
                _ => {
                    reduce(2);
                    add(2);
                }
            }
        }
    });
    assert_eq!(semaphore().available_permits(), PERMITS);
}
