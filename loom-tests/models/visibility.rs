//! Promise 7: what was written before a release is visible to whoever gets that permit.
//!
//! Every model's permits already guard a cell. These cover the other ways to give and to take.

use std::rc::Rc;

use loom::cell::Cell;

use crate::anysem::TryAcquireError;
use crate::harness::*;

/// One thread writes and then calls `give`. The other reads if `take` says that it may.
fn publishes(set_up: fn(), give: fn(), take: fn() -> bool) {
    bounded(3, move || {
        set_up();
        let written = Rc::new(Cell::new(false));
        let read = Rc::clone(&written);
        race![(written.set(true), give()), {
            let taken = take();
            sometimes(taken);
            assert!(!taken || read.get());
        }];
    });
}

fn empty() {
    start_with(0);
}

#[test]
fn every_add_publishes_to_every_taker() {
    let gives: [fn(); 3] = [|| add(1), || add(2), || _ = add_up_to(1, 1)];
    let takes: [fn() -> bool; 5] = [
        || Task::try_acquire(1).is_ok(),
        || request(1, 0).poll().holds(),
        || request(1, 0).poll().poll().holds(),
        || forget(1) == 1,
        || semaphore().available_permits() > 0,
    ];
    for give in gives {
        for take in takes {
            publishes(empty, give, take);
        }
    }
}

#[test]
fn close_publishes_to_whoever_is_told() {
    let takes: [fn() -> bool; 4] = [
        || semaphore().is_closed(),
        || Task::try_acquire(1).unwrap_err() == TryAcquireError::Closed,
        || request(1, 0).poll().was_refused(),
        || request(0, 0).poll().was_refused(),
    ];
    for take in takes {
        publishes(empty, close, take);
    }
}

#[test]
fn a_capped_add_that_adds_nothing_still_publishes() {
    unbounded(|| {
        start_with(1);
        let sample = Rc::new(Cell::new(false));
        let seen = Rc::clone(&sample);
        // A plain cell: it only tells the taker which schedule this is.
        let refused = Rc::new(std::cell::Cell::new(false));
        let was_refused = Rc::clone(&refused);
        race![(sample.set(true), refused.set(add_up_to(1, 1) == 0)), {
            Task::try_acquire(1).unwrap();
            sometimes(was_refused.get());
            assert!(!was_refused.get() || seen.get());
        }];
    });
}

#[test]
fn a_release_is_visible_to_a_waiter_that_polls_without_sleeping() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, head, _next] = [holder(1), waiting(1), waiting(1)];
            race![holder.release(), sometimes(head.poll().holds())];
        });
    }
}

mod three_threads {
    use super::*;

    #[test]
    fn a_release_is_visible_when_a_third_thread_hands_it_over() {
        bounded(2, || {
            start_with(1);
            let [holder, head, leaving] = [holding(1), waiting(1), waiting(1)];
            race![
                holder.release(),
                leaving.cancel(),
                sometimes(head.poll().holds())
            ];
        });
    }

    #[test]
    fn a_writer_sees_that_both_readers_are_done() {
        bounded(2, || {
            start_with(2);
            let [first, second, writer] = [holding(1), holding(1), waiting(2)];
            race![
                first.release(),
                second.release(),
                sometimes(writer.poll().holds())
            ];
        });
    }
}
