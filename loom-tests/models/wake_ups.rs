//! Promise 3: no wake-up is lost, doubled, needless, or sent to an old waker.

use crate::harness::*;

#[test]
fn a_release_and_an_arrival_do_not_miss_each_other() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, arrival] = [holder(1), request(1, 0)];
            race![holder.release(), arrival.wait()];
            assert!(arrival.holds());
            sometimes(arrival.was_woken());
            sometimes(!arrival.was_woken());
        });
    }
}

#[test]
fn two_releases_serve_two_waiters() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(2);
            let [first, second] = [holder(1), holder(1)];
            let [head, next, last] = [waiting(1), waiting(1), waiting(1)];
            race![first.release(), second.release()];
            assert!(head.holds() && next.holds() && last.waits());
        });
    }
}

#[test]
fn one_release_serves_everyone_it_covers() {
    bounded(2, || {
        start_with(3);
        let [holder, head, next, arrival] = [holding(3), waiting(1), waiting(1), request(1, 0)];
        race![holder.release(), arrival.poll()];
        assert!(head.holds() && next.holds() && arrival.holds());
    });
}

#[test]
fn cancelling_the_head_serves_those_behind_it() {
    bounded(3, || {
        start_with(3);
        let [_holder, heavy, light, arrival] = [holding(1), waiting(3), waiting(1), request(1, 0)];
        race![heavy.cancel(), arrival.poll()];
        assert!(light.holds() && arrival.holds());
    });
}

#[test]
fn cancelling_two_heads_at_once_serves_the_third() {
    unbounded(|| {
        start_with(1);
        let [first, second, light] = [waiting(2), waiting(2), waiting(1)];
        race![first.cancel(), second.cancel()];
        assert!(light.holds());
    });
}

#[test]
fn cancelling_the_middle_wakes_nobody() {
    unbounded(|| {
        start_with(1);
        let [holder, head, middle, last] = [holding(1), waiting(1), waiting(1), waiting(1)];
        race![holder.release(), middle.cancel()];
        assert!(head.holds() && last.waits() && !middle.was_woken());
    });
}

#[test]
fn a_waiter_that_changes_its_waker_is_woken_by_the_new_one() {
    for holder in [holding, served] {
        bounded(3, move || {
            start_with(1);
            let [holder, head, _next] = [holder(1), waiting(1), waiting(1)];
            race![holder.release(), head.poll_with_new_waker().wait()];
            assert!(head.holds());
        });
    }
}

#[test]
fn a_waiter_still_in_the_inbox_can_change_its_waker() {
    bounded(3, || {
        start_with(1);
        let [holder, leaving, arrival] = [holding(1), waiting(1), request(1, 0)];
        race![leaving.cancel(), arrival.poll().poll_with_new_waker()];
        holder.release();
        assert!(arrival.was_woken());
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn two_releases_add_up_for_a_heavy_arrival() {
        bounded(2, || {
            start_with(2);
            let [first, second, heavy] = [holding(1), holding(1), request(2, 0)];
            race![first.release(), second.release(), heavy.poll()];
            assert!(heavy.holds());
        });
    }

    #[test]
    fn a_release_reaches_one_of_two_arrivals() {
        bounded(2, || {
            start_with(1);
            let [holder, first, second] = [holding(1), request(1, 0), request(1, 0)];
            race![holder.release(), first.poll(), second.poll()];
            assert!(first.holds() != second.holds());
        });
    }

    #[test]
    fn a_permit_passed_on_leaves_no_arrival_in_the_inbox() {
        bounded(1, || {
            start_with(1);
            let [holder, head, _next] = [served(1), waiting(1), waiting(1)];
            race![holder.release(), request(1, 0).poll(), request(1, 0).poll()];
            assert!(head.holds());
        });
    }

    #[test]
    fn three_cancels_at_once_serve_the_waiter_behind() {
        bounded(2, || {
            start_with(1);
            let [first, second, third, light] = [waiting(2), waiting(2), waiting(2), waiting(1)];
            race![first.cancel(), second.cancel(), third.cancel()];
            assert!(light.holds());
        });
    }

    #[test]
    fn two_waiters_change_their_wakers_during_a_release() {
        bounded(1, || {
            start_with(2);
            let [holder, head, next] = [holding(2), waiting(1), waiting(1)];
            race![
                holder.release(),
                head.poll_with_new_waker(),
                next.poll_with_new_waker()
            ];
            assert!(head.holds() && next.holds());
        });
    }

    #[test]
    fn a_permit_goes_round_three_tasks() {
        bounded(1, || {
            start_with(1);
            let [first, second, third] = [holding(1), waiting(1), request(1, 0)];
            race![
                first.release(),
                second.wait().release(),
                third.wait().release()
            ];
            assert_eq!(semaphore().available_permits(), 1);
        });
    }
}
