//! The semaphore of one execution, a record of what was done to it, and the checks that every
//! model gets without asking.
//!
//! The record is in plain cells, which loom does not see, so keeping it orders nothing.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicUsize;

use super::task::{Record, Stage, Task};
use crate::anysem::Semaphore;

pub(super) struct Scene {
    pub(super) semaphore: Arc<Semaphore>,
    pub(super) tasks: RefCell<Vec<Rc<Record>>>,
    /// The permits that exist: free or held, less debt.
    supply: Cell<isize>,
    /// The most that the supply can have been since the race began.
    ceiling: Cell<isize>,
    /// How many permits make their holder the only one. Unknown once any are added.
    all: Cell<Option<usize>>,
    /// What the permits guard: whoever holds them all writes it, and other holders read it.
    guarded: loom::cell::UnsafeCell<()>,
    clock: Cell<u32>,
    /// Makes loom try the clock's readings in each order. Relaxed: it must order nothing.
    ticks: AtomicUsize,
}

thread_local! {
    // A failed model leaks its scene, which cannot be dropped outside loom.
    static SCENE: RefCell<ManuallyDrop<Option<Rc<Scene>>>> = RefCell::default();
}

fn if_started() -> Option<Rc<Scene>> {
    SCENE.with_borrow(|scene| Option::clone(scene))
}

pub(super) fn current() -> Rc<Scene> {
    if_started().expect("the model calls `start_with` first")
}

/// Makes the model's semaphore.
pub(crate) fn start_with(permits: usize) {
    SCENE.set(ManuallyDrop::new(Some(Rc::new(Scene {
        semaphore: Arc::new(Semaphore::new(permits)),
        tasks: RefCell::default(),
        supply: Cell::new(permits as isize),
        ceiling: Cell::new(permits as isize),
        all: Cell::new(Some(permits)),
        guarded: loom::cell::UnsafeCell::new(()),
        clock: Cell::new(0),
        ticks: AtomicUsize::new(0),
    }))));
}

/// For the getters. Calls that change the supply go through the functions below.
pub(crate) fn semaphore() -> Arc<Semaphore> {
    Arc::clone(&current().semaphore)
}

pub(crate) fn add(permits: usize) {
    current().expect_more(permits).add_permits(permits);
    shift(&current().supply, permits as isize);
}

pub(crate) fn add_up_to(permits: usize, cap: usize) -> usize {
    let added = current()
        .expect_more(permits)
        .add_permits_up_to(permits, cap);
    assert!(added <= permits);
    shift(&current().supply, added as isize);
    added
}

pub(crate) fn forget(permits: usize) -> usize {
    let forgotten = semaphore().forget_permits(permits);
    assert!(forgotten <= permits);
    shift(&current().supply, -(forgotten as isize));
    forgotten
}

pub(crate) fn reduce(permits: usize) {
    semaphore().reduce_permits(permits);
    shift(&current().supply, -(permits as isize));
}

pub(crate) fn close() {
    semaphore().close();
}

fn shift(count: &Cell<isize>, by: isize) {
    count.set(count.get() + by);
}

pub(super) fn begin_race() {
    if let Some(scene) = if_started() {
        scene.ceiling.set(scene.supply.get());
    }
}

/// Checks the promises while no call is in progress. Finishes the acquires that were woken.
pub(super) fn check_at_rest() {
    if let Some(scene) = if_started() {
        for task in scene.tasks_at(Stage::Waiting) {
            task.poll_at_rest();
        }
        scene.check_counts();
        scene.check_order();
    }
}

/// Releases and cancels whatever is left, checking at each step, and ends the scene.
pub(super) fn finish() {
    let Some(scene) = if_started() else { return };
    loop {
        match (
            scene.first_at(Stage::Holding),
            scene.first_at(Stage::Waiting),
        ) {
            (Some(holder), _) => holder.release(),
            (None, Some(waiter)) => waiter.cancel(),
            (None, None) => break,
        }
        check_at_rest();
    }
    // Debt reads as 0, so only repaying it shows how large it was.
    if scene.supply.get() <= 0 {
        add(scene.supply.get().unsigned_abs() + 1);
        scene.check_counts();
    }
    for record in scene.tasks.take() {
        record.check_wakers();
    }
    SCENE.with_borrow_mut(|scene| scene.take());
}

impl Scene {
    pub(super) fn now(&self) -> u32 {
        self.ticks.fetch_add(1, Relaxed);
        self.clock.replace(self.clock.get() + 1)
    }

    /// Called by a holder of `permits`, after it has them and before it lets them go.
    pub(super) fn use_guarded(&self, permits: usize) {
        match self.all.get() {
            Some(all) if permits == all => self.guarded.with_mut(|_| ()),
            Some(_) if permits > 0 => self.guarded.with(|_| ()),
            _ => {}
        }
    }

    pub(super) fn check_grant(&self) {
        assert!(
            self.held() <= self.ceiling.get(),
            "conservation: permits were granted that do not exist"
        );
    }

    fn expect_more(&self, permits: usize) -> &Semaphore {
        self.all.set(None);
        shift(&self.ceiling, permits as isize);
        &self.semaphore
    }

    fn tasks_at(&self, stage: Stage) -> Vec<Task> {
        let all = (0..self.tasks.borrow().len()).map(Task);
        all.filter(|task| task.stage() == stage).collect()
    }

    fn first_at(&self, stage: Stage) -> Option<Task> {
        self.tasks_at(stage).first().copied()
    }

    fn held(&self) -> isize {
        let holders = self.tasks_at(Stage::Holding).into_iter();
        holders.map(|task| task.record().weight as isize).sum()
    }

    fn waiters(&self) -> Vec<Rc<Record>> {
        let waiters = self.tasks_at(Stage::Waiting).into_iter();
        waiters.map(Task::record).collect()
    }

    fn check_counts(&self) {
        let count = self.supply.get() - self.held();
        let waiters = self.waiters();
        let available = self.semaphore.available_permits() as isize;
        assert_eq!(self.semaphore.queued(), waiters.len(), "`queued` is exact");
        if waiters.is_empty() {
            return assert_eq!(available, count.max(0), "conservation: the free permits");
        }
        assert_eq!(available, 0, "no permit is free while someone is queued");
        assert!(!self.semaphore.is_closed(), "wake-ups: close left a waiter");
        // Of arrivals that overlapped, either may be the head.
        let may_be_head = |waiter: &&Rc<Record>| {
            let outranks = |other: &Rc<Record>| other.priority > waiter.priority;
            !waiters
                .iter()
                .any(|it| outranks(it) || it.is_ahead_of(waiter))
        };
        let mut heads = waiters.iter().filter(may_be_head);
        assert!(
            heads.any(|head| head.weight as isize > count),
            "wake-ups: the head is due, and nobody is left to serve it"
        );
    }

    fn check_order(&self) {
        let waiters = self.waiters();
        for served in self.tasks.borrow().iter().filter(|it| it.took_permits()) {
            assert!(
                !waiters.iter().any(|waiter| waiter.is_ahead_of(served)),
                "order: a waiter was overtaken"
            );
        }
    }
}
