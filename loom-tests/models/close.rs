//! `close` fails every unfinished acquire, wakes it, and loses no permit.

use crate::anysem::TryAcquireError;
use crate::harness::*;

#[test]
fn an_arrival_does_not_miss_the_close() {
    unbounded(|| {
        start_with(0);
        let arrival = request(1, 0);
        race![close(), arrival.wait()];
        assert!(arrival.was_refused());
        sometimes(arrival.was_woken());
    });
}

#[test]
fn a_grant_that_the_close_overtakes_comes_back() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, head, next] = [holder(1), waiting(1), waiting(1)];
            race![holder.release(), close()];
            assert!(head.was_refused() && next.was_refused());
            assert_eq!(semaphore().available_permits(), 1);
        });
    }
}

#[test]
fn a_cancel_during_the_close_refunds_nothing() {
    bounded(3, || {
        start_with(1);
        let [head, next] = [waiting(2), waiting(2)];
        race![head.cancel(), close()];
        assert!(next.was_refused());
        assert_eq!(semaphore().available_permits(), 1);
    });
}

#[test]
fn nothing_is_acquired_once_close_has_returned() {
    bounded(3, || {
        start_with(1);
        let [holder, head] = [holding(1), waiting(1)];
        race![holder.release(), {
            close();
            assert_eq!(Task::try_acquire(1).unwrap_err(), TryAcquireError::Closed);
            assert!(request(0, 0).poll().was_refused());
            assert!(request(1, 1).poll().was_refused());
            assert!(!head.poll().holds());
        }];
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn an_arrival_in_the_inbox_does_not_miss_the_close() {
        bounded(1, || {
            start_with(0);
            let [leaving, arrival] = [waiting(1), request(1, 0)];
            race![close(), leaving.cancel(), arrival.poll()];
            assert!(arrival.was_refused());
        });
    }
}
