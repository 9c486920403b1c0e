//! Promise 2: priority, then first come, and `try_acquire` fails only for a reason.

use crate::harness::*;

#[test]
fn a_releaser_cannot_take_its_permit_back_from_a_waiter() {
    unbounded(|| {
        start_with(1);
        let [holder, waiter, again] = [holding(1), waiting(1), request(1, 0)];
        race![(holder.release(), again.poll()), waiter.poll()];
        assert!(waiter.holds() && again.waits());
    });
}

#[test]
fn try_acquire_never_passes_a_waiter() {
    unbounded(|| {
        start_with(2);
        let [holder, heavy] = [holding(1), waiting(2)];
        race![holder.release(), assert!(Task::try_acquire(1).is_err())];
        assert!(heavy.holds());
    });
}

#[test]
fn try_acquire_never_passes_a_waiter_while_the_one_before_it_is_served() {
    unbounded(|| {
        start_with(2);
        let [holder, _head, _heavy] = [holding(2), waiting(1), waiting(2)];
        race![holder.release(), assert!(Task::try_acquire(1).is_err())];
    });
}

#[test]
fn try_acquire_never_passes_a_waiter_in_the_inbox() {
    // Serving `head` empties the list, so only the arrival keeps newcomers off the other permit.
    bounded(3, || {
        start_with(2);
        let [holder, _head, heavy] = [holding(2), waiting(1), request(2, 0)];
        race![holder.release(), {
            assert!(heavy.poll().waits());
            assert!(Task::try_acquire(1).is_err(), "someone is queued");
        }];
    });
}

#[test]
fn arrivals_keep_their_order_across_the_inbox() {
    bounded(3, || {
        start_with(1);
        let [holder, leaving] = [holding(1), waiting(1)];
        let [first, second] = [request(1, 0), request(1, 0)];
        race![leaving.cancel(), (first.poll(), second.poll())];
        holder.release();
        assert!(first.poll().holds() && second.poll().waits());
    });
}

#[test]
fn higher_priority_in_the_inbox_gets_a_permit_released_after_it() {
    for holder in [holding, served] {
        bounded(3, move || {
            start_with(1);
            let [holder, _low, _lower, leaving] = [holder(1), waiting(1), waiting(1), waiting(1)];
            let high = request(1, 1);
            race![leaving.cancel(), (high.poll(), holder.release())];
            assert!(high.holds());
        });
    }
}

#[test]
fn higher_priority_takes_permits_that_a_heavy_head_cannot_use_yet() {
    bounded(3, || {
        start_with(2);
        let [_holder, heavy, leaving] = [holding(1), waiting(2), waiting(1)];
        let high = request(1, 1);
        race![leaving.cancel(), high.poll()];
        assert!(high.holds() && heavy.waits());
    });
}

#[test]
fn a_new_waker_keeps_the_place_in_line() {
    bounded(3, || {
        start_with(1);
        let [holder, first, _second, leaving] = [holding(1), waiting(1), waiting(1), waiting(1)];
        race![
            first.poll_with_new_waker(),
            (leaving.cancel(), holder.release())
        ];
        assert!(first.holds());
    });
}

#[test]
fn a_request_for_nothing_succeeds_past_a_queue() {
    unbounded(|| {
        start_with(1);
        let [holder, _head, _next] = [holding(1), waiting(1), waiting(1)];
        race![holder.release(), assert!(request(0, 0).poll().holds())];
    });
}

/// Once `task` has had the only permit and nobody else wants it, it must be free.
fn release_and_try_again(task: Task) {
    if task.holds() {
        task.release();
        assert!(Task::try_acquire(1).is_ok(), "nobody is queued");
    }
}

#[test]
fn the_last_waiter_can_try_acquire_after_its_release() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, last] = [holder(1), waiting(1)];
            race![holder.release(), {
                sometimes(last.poll().holds());
                release_and_try_again(last);
            }];
        });
    }
}

#[test]
fn the_last_waiter_can_try_acquire_after_it_came_through_the_inbox() {
    // The releaser holds the list to serve `first`, which makes `last` go through the inbox.
    bounded(3, || {
        start_with(2);
        let [holder, _first, last] = [holding(2), waiting(1), request(1, 0)];
        race![holder.release(), release_and_try_again(last.poll().poll())];
    });
}

#[test]
fn try_acquire_succeeds_once_the_last_waiter_is_cancelled() {
    unbounded(|| {
        start_with(2);
        let [holder, heavy] = [holding(1), waiting(3)];
        race![holder.release(), {
            heavy.cancel();
            assert!(Task::try_acquire(1).is_ok(), "nobody is queued");
        }];
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn a_release_serves_the_first_of_two_arrivals_in_the_inbox() {
        bounded(1, || {
            start_with(1);
            let [holder, leaving] = [holding(1), waiting(1)];
            let [first, second] = [request(1, 0), request(1, 0)];
            race![
                leaving.cancel(),
                holder.release(),
                (first.poll(), second.poll())
            ];
            assert!(first.holds());
        });
    }

    #[test]
    fn two_arrivals_at_once_are_ranked_by_priority() {
        bounded(1, || {
            start_with(1);
            let [holder, leaving] = [holding(1), waiting(1)];
            let [low, high] = [request(1, -1), request(1, 1)];
            race![leaving.cancel(), low.poll(), high.poll()];
            holder.release();
            assert!(high.poll().holds() && low.poll().waits());
        });
    }

    #[test]
    fn the_last_waiter_can_try_acquire_when_a_third_thread_served_it() {
        bounded(2, || {
            start_with(1);
            let [holder, last] = [holding(1), request(1, 0)];
            let mover = waiting(1);
            race![holder.release(), mover.poll_with_new_waker(), {
                add(1);
                release_and_try_again(last.poll().poll());
            }];
        });
    }

    #[test]
    fn try_acquire_does_not_fail_for_contention() {
        bounded(2, || {
            start_with(3);
            let take = || Task::try_acquire(1).unwrap().release();
            race![take(), take(), assert!(request(1, 0).poll().holds())];
        });
    }
}
