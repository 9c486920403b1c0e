//! `Mutex` lets one in at a time, and each sees the last one's writes.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use loom::cell::Cell;

use crate::anysem::Mutex;
use crate::harness::*;

type Counter = Arc<Mutex<Cell<usize>>>;

/// Races the `ways` to add to a counter, each of which says whether it did.
fn count_with(ways: &[fn(Counter) -> bool]) {
    let counter = Arc::new(Mutex::new(Cell::new(0)));
    let added = std::rc::Rc::new(std::cell::Cell::new(0));
    let role = |&way: &fn(Counter) -> bool| -> Role {
        let (counter, added) = (Arc::clone(&counter), added.clone());
        Box::new(move || added.set(usize::from(way(counter)) + added.get()))
    };
    run_together(ways.iter().map(role).collect());
    assert_eq!(counter.try_lock().expect("it is free").get(), added.get());
}

fn add_one(count: &Cell<usize>) -> bool {
    count.set(count.get() + 1);
    true
}

fn by_lock(counter: Counter) -> bool {
    add_one(&Signal::new().block_on(counter.lock()))
}

fn by_lock_owned(counter: Counter) -> bool {
    add_one(&Signal::new().block_on(counter.lock_owned()))
}

fn by_try_lock(counter: Counter) -> bool {
    let locked = counter.try_lock();
    sometimes(locked.is_err());
    locked.is_ok_and(|count| add_one(&count))
}

fn by_lock_or_giving_up(counter: Counter) -> bool {
    let polled = Signal::new().poll(pin!(counter.lock()));
    sometimes(polled.is_pending());
    matches!(polled, Poll::Ready(count) if add_one(&count))
}

#[test]
fn two_lockers_exclude_each_other() {
    bounded(3, || count_with(&[by_lock, by_lock_owned]));
}

#[test]
fn try_lock_excludes_a_locker() {
    bounded(3, || count_with(&[by_lock, by_try_lock]));
}

#[cfg(feature = "std")]
#[test]
fn a_blocked_thread_excludes_a_task() {
    unbounded(|| count_with(&[by_lock, |counter| add_one(&counter.blocking_lock())]));
}

mod three_threads {
    use super::*;

    #[test]
    fn a_dropped_lock_future_passes_the_lock_on() {
        bounded(1, || {
            count_with(&[by_lock, by_lock_or_giving_up, by_lock_owned])
        });
    }
}
