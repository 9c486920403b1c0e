//! One acquire, from its first poll to its release.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use super::Signal;
use super::scene::{self, semaphore};
use crate::anysem::{AcquireOwned, OwnedRequest, OwnedSemaphorePermit, TryAcquireError};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Stage {
    New,
    Waiting,
    Holding,
    Released,
    Cancelled,
    Refused,
}

pub(super) struct Record {
    pub(super) weight: usize,
    pub(super) priority: i8,
    stage: Cell<Stage>,
    /// The box outlives the future, so a late access is a race that loom reports, not a crash.
    future: RefCell<Pin<Box<Option<AcquireOwned>>>>,
    permit: Cell<Option<OwnedSemaphorePermit>>,
    /// Every waker that it has had. The last is in use.
    signals: RefCell<Vec<Arc<Signal>>>,
    began: Cell<Option<u32>>,
    first_pending: Cell<Option<u32>>,
}

impl Record {
    /// Whether this was already queued when `other` began, and at no lower priority.
    pub(super) fn is_ahead_of(&self, other: &Self) -> bool {
        let times = self.first_pending.get().zip(other.began.get());
        self.priority >= other.priority && times.is_some_and(|(queued, began)| queued < began)
    }

    pub(super) fn took_permits(&self) -> bool {
        self.weight > 0 && matches!(self.stage.get(), Stage::Holding | Stage::Released)
    }

    pub(super) fn check_wakers(&self) {
        assert!(self.wakes() <= 1, "wake-ups: an acquire was woken twice");
        for signal in &*self.signals.borrow() {
            assert_eq!(Arc::strong_count(signal), 1, "a waker was leaked");
        }
    }

    fn wakes(&self) -> usize {
        self.signals.borrow().iter().map(|it| it.wakes()).sum()
    }

    fn signal(&self) -> Arc<Signal> {
        Arc::clone(self.signals.borrow().last().unwrap())
    }

    fn begin(&self) -> OwnedRequest {
        self.began.set(Some(scene::current().now()));
        let request = semaphore().request_owned(self.weight);
        request.priority(self.priority)
    }

    fn end(&self, permit: Option<OwnedSemaphorePermit>) {
        self.future.borrow_mut().set(None);
        let Some(permit) = permit else {
            return self.stage.set(Stage::Refused);
        };
        assert_eq!(permit.num_permits(), self.weight);
        self.permit.set(Some(permit));
        self.stage.set(Stage::Holding);
        if self.weight > 0 {
            scene::current().check_grant();
        }
        scene::current().use_guarded(self.weight);
    }
}

/// A handle that roles can share. One role at a time may act on it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Task(pub(super) usize);

/// An acquire that has not begun.
pub(crate) fn request(weight: usize, priority: i8) -> Task {
    let scene = scene::current();
    let mut tasks = scene.tasks.borrow_mut();
    tasks.push(Rc::new(Record {
        weight,
        priority,
        stage: Cell::new(Stage::New),
        future: RefCell::new(Box::pin(None)),
        permit: Cell::new(None),
        signals: RefCell::new(vec![Signal::new()]),
        began: Cell::new(None),
        first_pending: Cell::new(None),
    }));
    Task(tasks.len() - 1)
}

/// An acquire that found its permits free.
pub(crate) fn holding(weight: usize) -> Task {
    let task = request(weight, 0).poll();
    assert!(task.holds());
    task
}

/// An acquire that has returned `Pending`.
pub(crate) fn waiting(weight: usize) -> Task {
    let task = request(weight, 0).poll();
    assert!(task.waits());
    task
}

/// An acquire that had to queue for its permits, and so releases them by way of `pass_on`.
pub(crate) fn served(weight: usize) -> Task {
    let blocker = holding(semaphore().available_permits());
    let task = waiting(weight);
    blocker.release();
    assert!(task.poll().holds());
    task
}

impl Task {
    /// Polls it once, unless it has finished.
    pub(crate) fn poll(self) -> Self {
        let record = self.record();
        let mut future = record.future.borrow_mut();
        match self.stage() {
            Stage::New => future.set(Some(record.begin().acquire())),
            Stage::Waiting => {}
            _ => return self,
        }
        let polled = record.signal().poll(future.as_mut().as_pin_mut().unwrap());
        drop(future);
        match polled {
            Poll::Ready(result) => record.end(result.ok()),
            Poll::Pending if self.waits() => {}
            Poll::Pending => {
                record.stage.set(Stage::Waiting);
                record.first_pending.set(Some(scene::current().now()));
            }
        }
        self
    }

    /// Makes `signal` the waker of later polls.
    pub(crate) fn with_waker(self, signal: Arc<Signal>) -> Self {
        self.record().signals.borrow_mut().push(signal);
        self
    }

    pub(crate) fn poll_with_new_waker(self) -> Self {
        self.with_waker(Signal::new()).poll()
    }

    /// Polls and sleeps until it has finished, as an executor would.
    pub(crate) fn wait(self) -> Self {
        while self.poll().waits() {
            self.record().signal().sleep();
        }
        self
    }

    #[cfg(feature = "std")]
    pub(crate) fn block(self) -> Self {
        let record = self.record();
        record.end(record.begin().blocking_acquire().ok());
        self
    }

    /// Tries for `weight` permits. It gets the lowest priority, since it may pass no waiter.
    pub(crate) fn try_acquire(weight: usize) -> Result<Self, TryAcquireError> {
        let task = request(weight, i8::MIN);
        let record = task.record();
        record.end(Some(record.begin().try_acquire()?));
        Ok(task)
    }

    /// Drops the future, or the permit if it has got that far.
    pub(crate) fn cancel(self) {
        if self.holds() {
            return self.release();
        }
        let record = self.record();
        record.stage.set(Stage::Cancelled);
        record.future.borrow_mut().set(None);
    }

    pub(crate) fn release(self) {
        let record = self.record();
        assert_eq!(record.stage.replace(Stage::Released), Stage::Holding);
        scene::current().use_guarded(record.weight);
        drop(record.permit.take());
    }

    pub(crate) fn waits(self) -> bool {
        self.stage() == Stage::Waiting
    }

    pub(crate) fn holds(self) -> bool {
        self.stage() == Stage::Holding
    }

    pub(crate) fn was_refused(self) -> bool {
        self.stage() == Stage::Refused
    }

    pub(crate) fn was_woken(self) -> bool {
        self.record().wakes() > 0
    }

    /// A waiter at rest has an outcome if, and only if, its latest waker was woken.
    pub(super) fn poll_at_rest(self) {
        let woken = self.record().signal().wakes() > 0;
        if self.poll().waits() {
            assert!(!self.was_woken(), "wake-ups: woken for nothing");
        } else {
            assert!(woken, "wake-ups: one was lost, or went to an old waker");
        }
    }

    pub(super) fn stage(self) -> Stage {
        self.record().stage.get()
    }

    pub(super) fn record(self) -> Rc<Record> {
        Rc::clone(&scene::current().tasks.borrow()[self.0])
    }
}
