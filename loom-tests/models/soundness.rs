//! Promise 8: nobody touches a waiter whose future is gone.
//!
//! Under loom a waiter's drop writes all its cells, so a late access is reported as a race.

use crate::harness::*;

#[test]
fn a_waiter_may_be_freed_as_soon_as_it_is_settled() {
    let settles: [fn(Task); 2] = [Task::release, |_| close()];
    for settle in settles {
        bounded(3, move || {
            start_with(1);
            let [holder, head, _next] = [served(1), waiting(1), waiting(1)];
            race![settle(holder), sometimes(!head.poll().waits())];
        });
    }
}

#[test]
fn a_waiter_may_be_dropped_by_another_thread_than_polled_it() {
    bounded(3, || {
        start_with(0);
        let [leaving, moved] = [waiting(1), request(1, 0)];
        race![leaving.cancel(), moved.poll()];
        race![add(1), moved.cancel()];
        assert_eq!(semaphore().available_permits(), 1);
    });
}

#[test]
fn neighbours_in_the_priority_tree_may_leave_at_once() {
    unbounded(|| {
        start_with(0);
        let [top, middle, low] = [2, 1, -1].map(|priority| request(1, priority).poll());
        race![top.cancel(), middle.cancel()];
        add(1);
        assert!(low.poll().holds());
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn nodes_that_the_owner_finds_early_are_whole() {
        // The second sender's node is in the inbox before it has told the owner so.
        bounded(2, || {
            start_with(0);
            let [first, second] = [waiting(1), waiting(1)];
            race![first.cancel(), second.cancel(), request(1, 0).poll()];
            assert_eq!(semaphore().queued(), 1);
        });
    }
}
