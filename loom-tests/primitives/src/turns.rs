//! Skips the schedules of two threads that only repeat another's outcome, by sleep sets.
//!
//! Any execution can be reordered, with every step keeping its result, so that a thread runs on
//! until its next step has to come after one that the other has yet to take. That other step is a
//! change to the same object: a load can be put off, since loom lets it read older values.
//!
//! So a thread that is preempted falls asleep until the other changes the object of its next step.
//! If it runs before that, the preemption was needless, and the search has this outcome from the
//! schedule without it. The execution is finished and checked, but loom does not branch from it.
//!
//! A wait is the exception to both rules, because loom yields when it returns spuriously. The yield
//! forces a step of the other thread, so the preemption before it was not needless. And a thread
//! that has yielded can no longer read the older values, so its loads count as changes. That
//! does not cover every spurious wake-up: `tests/outcomes.rs` has a program that loses an outcome.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::trace;

/// An atomic or a lock, known by its address.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Object(usize);

impl Object {
    pub(crate) fn of<T>(primitive: &T) -> Self {
        Self(std::ptr::from_ref(primitive).addr())
    }
}

/// Two threads, numbered 0 and 1.
#[derive(Default)]
struct Race {
    running: Cell<usize>,
    /// The object of the step that each thread is in.
    next: [Cell<Option<Object>>; 2],
    asleep: [Cell<bool>; 2],
    has_waited: [Cell<bool>; 2],
    /// Whether the other thread has waited since this one's last step.
    is_forced: [Cell<bool>; 2],
    /// Whether the other thread went first in the latest step, and did not force it.
    was_overtaken: Cell<bool>,
}

// loom runs all threads of a model on one real thread, so they share this unseen.
thread_local!(static RACE: RefCell<Option<Rc<Race>>> = const { RefCell::new(None) });

/// Runs `first` on this thread and `second` on a new one, and joins it. Returns `false` if this
/// execution was a repeat.
///
/// The model must have no other thread running, and no preemption bound.
pub fn race_two(first: impl FnOnce(), second: impl FnOnce() + 'static) -> bool {
    let race = Rc::new(Race::default());
    RACE.set(Some(Rc::clone(&race)));
    race_two_unpruned(first, move || {
        race.resume(1);
        second();
    });
    RACE.take().is_some()
}

/// The same race, searched by loom alone.
pub fn race_two_unpruned(first: impl FnOnce(), second: impl FnOnce() + 'static) {
    let other = loom::thread::spawn(move || {
        trace::set_running_thread(Some(1));
        second();
    });
    trace::set_running_thread(Some(0));
    first();
    other.join().unwrap();
    trace::set_running_thread(None);
}

impl Race {
    fn resume(&self, thread: usize) {
        let last = self.running.replace(thread);
        let is_forced = self.is_forced[thread].take();
        self.was_overtaken.set(last != thread && !is_forced);
        if last != thread {
            self.asleep[last].set(self.next[last].get().is_some());
        }
    }
}

pub(crate) fn is_racing() -> bool {
    RACE.with_borrow(Option::is_some)
}

pub(crate) fn was_overtaken() -> bool {
    RACE.with_borrow(|race| race.as_ref().is_some_and(|race| race.was_overtaken.get()))
}

/// Runs one of loom's operations, which may let the other thread go first.
///
/// With no `object`, this thread does not fall asleep, which skips less and is always safe.
pub(crate) fn step<T>(object: Option<Object>, operation: impl FnOnce() -> T) -> T {
    let operation = || {
        let thread = trace::running_thread();
        let result = operation();
        trace::set_running_thread(thread);
        result
    };
    let Some(race) = RACE.with_borrow(Option::clone) else {
        return operation();
    };
    let thread = race.running.get();
    race.next[thread].set(object);
    let result = operation();
    race.next[thread].set(None);
    race.resume(thread);
    if race.asleep[thread].get() {
        skip_the_rest();
    }
    result
}

/// Wakes the other thread if its next step is on `object`.
pub(crate) fn wake_for(object: Object) {
    if let Some(race) = RACE.with_borrow(Option::clone) {
        let other = 1 - race.running.get();
        if race.next[other].get() == Some(object) {
            race.asleep[other].set(false);
        }
    }
}

/// A [`step`] that may yield.
pub(crate) fn wait(operation: impl FnOnce()) {
    if let Some(race) = RACE.with_borrow(Option::clone) {
        let thread = race.running.get();
        race.has_waited[thread].set(true);
        race.asleep[1 - thread].set(false);
        race.is_forced[1 - thread].set(true);
    }
    step(None, operation);
}

pub(crate) fn has_waited() -> bool {
    let has_waited = |race: &Rc<Race>| race.has_waited[race.running.get()].get();
    RACE.with_borrow(|race| race.as_ref().is_some_and(has_waited))
}

/// A [`step`] whose order against any other step on `object` can matter.
pub(crate) fn change<T>(object: Object, operation: impl FnOnce() -> T) -> T {
    let result = step(Some(object), operation);
    wake_for(object);
    result
}

/// Marks this execution as a repeat.
pub(crate) fn skip_the_rest() {
    RACE.set(None);
    loom::skip_branch();
}
