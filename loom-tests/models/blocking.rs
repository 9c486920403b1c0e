//! Blocked threads wait in the same line as tasks.

use crate::harness::*;

#[test]
fn a_release_unparks_a_blocked_thread() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let holder = holder(1);
            race![holder.release(), assert!(request(1, 0).block().holds())];
        });
    }
}

#[test]
fn two_blocked_threads_take_turns() {
    bounded(3, || {
        start_with(1);
        let take_a_turn = || request(1, 0).block().release();
        race![take_a_turn(), take_a_turn()];
        assert_eq!(semaphore().available_permits(), 1);
    });
}

#[test]
fn cancelling_the_head_unparks_a_blocked_thread() {
    bounded(3, || {
        start_with(1);
        let heavy = waiting(2);
        race![heavy.cancel(), assert!(request(1, 0).block().holds())];
    });
}

#[test]
fn close_unparks_a_blocked_thread() {
    unbounded(|| {
        start_with(0);
        race![close(), assert!(request(1, 0).block().was_refused())];
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn a_blocked_thread_waits_behind_a_task() {
        bounded(1, || {
            start_with(1);
            let [holder, task] = [holding(1), waiting(1)];
            race![holder.release(), task.wait().release(), {
                assert!(request(1, 0).block().holds());
                assert!(!task.waits());
            }];
        });
    }
}
