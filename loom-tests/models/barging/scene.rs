//! The barging semaphore of one execution, its acquires, and the checks that every model gets.
//!
//! The records are in plain cells, which loom does not see, so keeping them orders nothing.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;

use loom::sync::atomic::{AtomicU8, AtomicUsize};

use crate::anysem::{BargingAcquireOwned, BargingSemaphore, OwnedBargingPermit};
use crate::harness::Signal;

pub(super) struct Scene {
    pub(super) semaphore: Arc<BargingSemaphore>,
    max_overtakes: usize,
    tasks: RefCell<Vec<Rc<Task>>>,
    /// The permits that exist, free or held. An add counts from just before it begins.
    supply: Cell<usize>,
    /// How many permits make their holder the only one. Unknown once any are added.
    all: Cell<Option<usize>>,
    /// What the permits guard: whoever holds them all writes it, and other holders read it.
    guarded: loom::cell::UnsafeCell<()>,
    clock: Cell<u32>,
    /// Makes loom try the clock's readings in each order. Relaxed: it must order nothing.
    ticks: AtomicUsize,
}

/// One acquire, from its first poll to its release.
pub(super) struct Task {
    weight: usize,
    /// The box outlives the future, so a late access is a race that loom reports, not a crash.
    future: RefCell<Pin<Box<Option<BargingAcquireOwned>>>>,
    permit: RefCell<Option<OwnedBargingPermit>>,
    /// Every waker that it has had. The last is in use.
    signals: RefCell<Vec<Arc<Signal>>>,
    /// Set by the latest waker and cleared by each poll, with the ordering that an executor gives.
    notified: RefCell<Arc<AtomicU8>>,
    /// When its first poll began and ended.
    began: u32,
    arrived: Cell<u32>,
    has_queued: Cell<bool>,
    was_served: Cell<bool>,
}

impl Task {
    pub(super) fn waits(&self) -> bool {
        self.future.borrow().is_some()
    }

    pub(super) fn holds(&self) -> bool {
        self.permit.borrow().is_some()
    }

    /// Whether its latest waker has been woken since its last poll began.
    pub(super) fn is_woken(&self) -> bool {
        self.notified.borrow().load(Relaxed) != 0
    }

    /// Gives later polls a new waker, which also runs `on_wake`.
    pub(super) fn set_waker(&self, on_wake: impl Fn() + Send + Sync + 'static) {
        let notified = Arc::new(AtomicU8::new(0));
        self.notified.replace(Arc::clone(&notified));
        let signal = Signal::running(move || {
            on_wake();
            notified.swap(1, Release);
        });
        self.signals.borrow_mut().push(signal);
    }

    fn signal(&self) -> Arc<Signal> {
        Arc::clone(self.signals.borrow().last().unwrap())
    }

    fn arrived_before(&self, other: &Self) -> bool {
        self.arrived.get() < other.began
    }
}

impl Scene {
    pub(super) fn new(permits: usize, max_overtakes: usize) -> Rc<Self> {
        Rc::new(Self {
            semaphore: Arc::new(BargingSemaphore::new(permits, max_overtakes)),
            max_overtakes,
            tasks: RefCell::default(),
            supply: Cell::new(permits),
            all: Cell::new(Some(permits)),
            guarded: loom::cell::UnsafeCell::new(()),
            clock: Cell::new(0),
            ticks: AtomicUsize::new(0),
        })
    }

    pub(super) fn task(&self, index: usize) -> Rc<Task> {
        Rc::clone(&self.tasks.borrow()[index])
    }

    /// Starts an acquire and polls it once.
    pub(super) fn arrive(&self, weight: usize) -> Rc<Task> {
        let task = self.begin(weight);
        let future = self.semaphore.clone().acquire_many_owned(weight as u32);
        task.future.borrow_mut().set(Some(future));
        self.poll(&task);
        task.has_queued.set(task.waits());
        task.arrived.set(self.now());
        task
    }

    pub(super) fn try_acquire(&self) -> Rc<Task> {
        let task = self.begin(1);
        self.end(&task, self.semaphore.clone().try_acquire_owned().ok());
        task.arrived.set(self.now());
        task
    }

    /// Polls it once, unless it has finished.
    pub(super) fn poll(&self, task: &Task) {
        let signal = task.signal();
        task.notified.borrow().swap(0, Acquire);
        let polled = (task.future.borrow_mut().as_mut().as_pin_mut()).map(|it| signal.poll(it));
        if let Some(Poll::Ready(result)) = polled {
            self.end(task, result.ok());
        }
    }

    /// Drops its future, or its permit if it has got that far.
    pub(super) fn drop_task(&self, task: &Task) {
        task.future.borrow_mut().set(None);
        if task.holds() {
            self.use_guarded(task.weight);
        }
        drop(task.permit.take());
    }

    pub(super) fn add(&self, permits: usize) {
        self.all.set(None);
        self.supply.set(self.supply.get() + permits);
        self.semaphore.add_permits(permits);
    }

    /// Uses up the overtakes that are left, then serves everyone, checking at each step.
    pub(super) fn finish(&self) {
        for _ in 0..=self.max_overtakes {
            self.drop_task(&self.try_acquire());
            self.check_at_rest();
        }
        for holder in self.tasks_where(Task::holds) {
            self.drop_task(&holder);
        }
        while !self.tasks_where(Task::waits).is_empty() {
            self.check_at_rest();
            // The newest, so that one who could pass the others would.
            match self.tasks_where(|it| it.waits() && it.is_woken()).pop() {
                Some(woken) => self.poll(&woken),
                None => self.add(1),
            }
        }
        self.add(1);
        for _ in 0..=self.max_overtakes {
            let is_served = self.semaphore.try_acquire().is_ok();
            assert!(
                is_served || self.semaphore.is_closed(),
                "a free permit was refused"
            );
        }
        self.check_at_rest();
        for task in self.tasks.take() {
            let is_leaked = |signal: &Arc<Signal>| Arc::strong_count(signal) > 1;
            assert!(
                !task.signals.borrow().iter().any(is_leaked),
                "a waker was leaked"
            );
        }
    }

    fn now(&self) -> u32 {
        self.ticks.fetch_add(1, Relaxed);
        self.clock.replace(self.clock.get() + 1)
    }

    fn begin(&self, weight: usize) -> Rc<Task> {
        let task = Rc::new(Task {
            weight,
            future: RefCell::new(Box::pin(None)),
            permit: RefCell::default(),
            signals: RefCell::default(),
            notified: RefCell::new(Arc::new(AtomicU8::new(0))),
            began: self.now(),
            arrived: Cell::new(u32::MAX),
            has_queued: Cell::new(false),
            was_served: Cell::new(false),
        });
        task.set_waker(|| ());
        self.tasks.borrow_mut().push(Rc::clone(&task));
        task
    }

    fn end(&self, task: &Task, permit: Option<OwnedBargingPermit>) {
        task.future.borrow_mut().set(None);
        task.was_served.set(permit.is_some());
        task.permit.replace(permit);
        if task.holds() {
            assert!(
                self.held() <= self.supply.get(),
                "conservation: permits were granted that do not exist"
            );
            self.use_guarded(task.weight);
        }
    }

    fn use_guarded(&self, permits: usize) {
        match self.all.get() {
            Some(all) if permits == all => self.guarded.with_mut(|_| ()),
            Some(_) => self.guarded.with(|_| ()),
            None => {}
        }
    }

    fn tasks_where(&self, condition: impl Fn(&Task) -> bool) -> Vec<Rc<Task>> {
        let tasks = self.tasks.borrow();
        tasks
            .iter()
            .filter(|task| condition(task))
            .cloned()
            .collect()
    }

    fn held(&self) -> usize {
        self.tasks_where(Task::holds)
            .iter()
            .map(|it| it.weight)
            .sum()
    }

    pub(super) fn check_at_rest(&self) {
        for waiter in self.tasks_where(Task::waits) {
            if self.was_passed(&waiter) {
                assert!(waiter.is_woken(), "order: a waiter was passed");
                self.poll(&waiter);
                assert!(!waiter.waits(), "order: a waiter was passed");
            }
        }
        let (woken, asleep): (Vec<_>, Vec<_>) = self
            .tasks_where(Task::waits)
            .into_iter()
            .partition(|it| it.is_woken());
        let unheld = self.supply.get() - self.held();
        let spare = unheld.saturating_sub(woken.iter().map(|it| it.weight).sum());
        assert!(
            (spare..=unheld).contains(&self.semaphore.available_permits()),
            "conservation: the free permits"
        );
        let queued = self.semaphore.queued();
        if self.semaphore.is_closed() {
            assert!(asleep.is_empty(), "wake-ups: close left a waiter");
            return assert_eq!(queued, 0);
        }
        assert!((asleep.len()..=asleep.len() + woken.len()).contains(&queued));
        // Of arrivals that overlapped, either may be the head.
        let may_be_head = |head: &&Rc<Task>| !asleep.iter().any(|it| it.arrived_before(head));
        assert!(
            asleep.is_empty()
                || asleep
                    .iter()
                    .filter(may_be_head)
                    .any(|it| it.weight > spare),
            "wake-ups: a waiter sleeps, although no woken one needs the permits that it wants"
        );
    }

    /// Whether more have gone before `waiter` than may, unless its permits are kept for it.
    fn was_passed(&self, waiter: &Task) -> bool {
        let later = self.tasks_where(|it| it.was_served.get() && waiter.arrived_before(it));
        // It has a count of overtakes, and so had each that may have been ahead of it in the queue.
        let was_ahead = |it: &Task| {
            let may_have_queued = it.has_queued.get() || !it.arrived_before(waiter);
            may_have_queued && !waiter.arrived_before(it)
        };
        let allowed = self.max_overtakes * self.tasks_where(was_ahead).len();
        later.len() > allowed || later.iter().any(|it| it.has_queued.get())
    }
}
