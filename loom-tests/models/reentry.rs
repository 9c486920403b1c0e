//! Promise 5: wakers run outside the list, so they may call back in.
//!
//! A waker that cancels a waiter needs the list. Run while that is held, it would deadlock.

use std::cell::Cell;
use std::sync::Arc;

use crate::harness::*;

fn waiting_then(on_wake: impl Fn() + Send + Sync + 'static) -> Task {
    request(1, 1).with_waker(Signal::running(on_wake)).poll()
}

#[test]
fn a_waker_may_cancel_another_waiter() {
    for holder in [holding, served] {
        bounded(2, move || {
            start_with(1);
            let [holder, victim] = [holder(1), waiting(1)];
            let head = waiting_then(move || victim.cancel());
            race![holder.release(), request(1, 0).poll()];
            assert!(head.holds() && !victim.waits());
        });
    }
}

#[test]
fn a_waker_may_release_a_permit() {
    bounded(3, || {
        start_with(2);
        let [first, second, leaving, last] = [holding(1), holding(1), waiting(1), waiting(1)];
        let head = waiting_then(move || second.release());
        race![first.release(), leaving.cancel()];
        assert!(head.holds() && last.holds());
    });
}

#[test]
fn a_waker_run_by_close_may_cancel_another_waiter() {
    bounded(2, || {
        start_with(0);
        let [victim, arrival] = [waiting(1), request(1, 0)];
        let head = waiting_then(move || victim.cancel());
        race![close(), arrival.poll()];
        assert!(head.was_refused() && arrival.was_refused());
    });
}

#[test]
fn a_waker_may_wait_for_a_thread_that_is_cancelling() {
    unbounded(|| {
        start_with(1);
        let [holder, leaving] = [holding(1), waiting(1)];
        // As when an executor's lock is held around dropping a task, and taken by its wakers.
        let executor = Arc::new(loom::sync::Mutex::new(()));
        let same_executor = Arc::clone(&executor);
        loom::thread_local!(static IS_INSIDE: Cell<bool> = Cell::new(false));
        let head = waiting_then(move || {
            if !IS_INSIDE.with(Cell::get) {
                drop(same_executor.lock());
            }
        });
        race![holder.release(), {
            let _inside = executor.lock().unwrap();
            IS_INSIDE.with(|it| it.set(true));
            leaving.cancel();
        }];
        assert!(head.holds());
    });
}
