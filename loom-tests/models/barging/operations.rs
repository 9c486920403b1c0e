//! The states that a race starts from, and the operations that it is made of.

use std::rc::Rc;

use super::scene::Scene;
use crate::harness::{Role, run_together};

#[derive(Debug, Clone, Copy)]
pub(super) enum Operation {
    /// On the state's task with this index: releases its permits, or drops its future.
    Drop(usize),
    Poll(usize),
    ChangeWaker(usize),
    /// With this weight.
    Arrive(usize),
    TryAcquire,
    /// Releases that task's permit and arrives again, as a barging task does.
    Again(usize),
    Add,
    Close,
}

use Operation::*;

impl Operation {
    fn run(self, scene: &Scene) {
        match self {
            Drop(index) => scene.drop_task(&scene.task(index)),
            Poll(index) => scene.poll(&scene.task(index)),
            ChangeWaker(index) => {
                scene.task(index).set_waker(|| ());
                Poll(index).run(scene);
            }
            Arrive(weight) => _ = scene.arrive(weight),
            TryAcquire => _ = scene.try_acquire(),
            Again(index) => {
                Drop(index).run(scene);
                Arrive(1).run(scene);
            }
            Add => scene.add(1),
            Close => scene.semaphore.close(),
        }
    }

    pub(super) fn task(self) -> Option<usize> {
        match self {
            Drop(index) | Poll(index) | ChangeWaker(index) | Again(index) => Some(index),
            _ => None,
        }
    }
}

/// A semaphore, and what is done to it before the race. Tasks are numbered as they arrive.
#[derive(Clone, Copy)]
pub(super) struct Start {
    permits: usize,
    max_overtakes: usize,
    history: &'static [Operation],
}

const fn start(permits: usize, max_overtakes: usize, history: &'static [Operation]) -> Start {
    Start {
        permits,
        max_overtakes,
        history,
    }
}

/// 0 holds the only permit.
pub(super) const NOBODY_WAITS: Start = start(1, 1, &[Arrive(1)]);
/// 0 holds the only permit. 1 sleeps, and 2 is behind it.
pub(super) const HEAD_ASLEEP: Start = start(1, 1, &[Arrive(1), Arrive(1), Arrive(1)]);
/// The permit is free. 1 has been offered it, and 2 is behind it.
pub(super) const HEAD_WOKEN: Start = start(1, 1, &[Arrive(1), Arrive(1), Arrive(1), Drop(0)]);
/// 1 has been woken, but 3 has taken the permit. 2 is behind 1.
pub(super) const HEAD_OVERTAKEN: Start = start(1, 2, &[Arrive(1), Arrive(1), Arrive(1), Again(0)]);
/// As `HEAD_OVERTAKEN`, and 1 has yielded. Its next poll puts it to sleep.
pub(super) const HEAD_YIELDED: Start =
    start(1, 1, &[Arrive(1), Arrive(1), Arrive(1), Again(0), Poll(1)]);
/// As `HEAD_OVERTAKEN`, and 1 has gone back to sleep.
pub(super) const HEAD_MISSED: Start = start(
    1,
    2,
    &[Arrive(1), Arrive(1), Arrive(1), Again(0), Poll(1), Poll(1)],
);
/// The overtakes ran out, so the only permit is kept for 1. 2 is behind it.
pub(super) const HEAD_KEPT: Start =
    start(1, 1, &[Arrive(1), Arrive(1), Arrive(1), Again(0), Drop(3)]);
/// 0 holds one of two permits. 1 sleeps until it can have both, and 2 behind it wants one.
pub(super) const HEAVY_HEAD: Start = start(2, 0, &[Arrive(1), Arrive(2), Arrive(1)]);

impl Start {
    pub(super) fn scene(self) -> Rc<Scene> {
        let scene = Scene::new(self.permits, self.max_overtakes);
        self.history.iter().for_each(|step| step.run(&scene));
        scene
    }

    /// Runs each operation on a thread of its own, and lets `look` see what they leave.
    pub(super) fn race(self, operations: &[Operation], look: impl FnOnce(&Scene)) {
        let scene = self.scene();
        let role = |&operation: &Operation| -> Role {
            let scene = Rc::clone(&scene);
            Box::new(move || operation.run(&scene))
        };
        run_together(operations.iter().map(role).collect());
        scene.check_at_rest();
        look(&scene);
        scene.finish();
    }
}
