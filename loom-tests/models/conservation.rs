//! Promise 1: only permits that exist are granted, and each comes back exactly once.

use crate::harness::*;

/// Races a job that holds the only permit against a task that needs it next.
fn permit_returns_from<F: Future + 'static>(job: fn() -> F, drive: fn(F)) {
    unbounded(move || {
        start_with(1);
        race![drive(job()), request(1, 0).wait().release()];
    });
}

fn run_to_the_end(job: impl Future) {
    Signal::new().block_on(job);
}

#[test]
fn a_holder_that_returns_gives_its_permit_back() {
    let job = || async {
        let _permit = semaphore().acquire_owned().await.unwrap();
    };
    permit_returns_from(job, run_to_the_end);
}

#[test]
fn a_holder_that_fails_gives_its_permit_back() {
    let job = || async {
        let semaphore = semaphore();
        let _permit = semaphore.acquire().await.unwrap();
        Err("failed")?;
        std::future::pending::<Result<(), &str>>().await
    };
    permit_returns_from(job, run_to_the_end);
}

#[test]
fn a_holder_dropped_mid_job_gives_its_permit_back() {
    let job = || async {
        let _permit = semaphore().acquire_owned().await.unwrap();
        std::future::pending::<()>().await;
    };
    permit_returns_from(job, |job| {
        assert!(Signal::new().poll(std::pin::pin!(job)).is_pending());
    });
}

#[test]
fn a_waiter_dropped_before_during_or_after_its_grant_passes_it_on() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, first, second] = [holder(1), waiting(1), waiting(1)];
            race![holder.release(), first.cancel()];
            assert!(second.holds());
            sometimes(first.was_woken());
            sometimes(!first.was_woken());
        });
    }
}

#[test]
fn a_heavy_waiter_dropped_around_its_grant_refunds_its_whole_weight() {
    unbounded(|| {
        start_with(3);
        let [holder, heavy] = [holding(2), waiting(3)];
        race![holder.release(), heavy.cancel()];
        assert_eq!(semaphore().available_permits(), 3);
        sometimes(heavy.was_woken());
    });
}

#[test]
fn a_waiter_dropped_just_after_it_arrived_leaves_nothing_behind() {
    bounded(2, || {
        start_with(1);
        let [holder, first] = [holding(1), waiting(1)];
        race![holder.release(), request(1, 0).poll().cancel()];
        assert!(first.holds());
    });
}

#[test]
fn debt_is_repaid_before_anything_is_granted() {
    unbounded(|| {
        start_with(2);
        let [first, _second] = [served(1), holding(1)];
        let [head, _next] = [waiting(1), waiting(1)];
        reduce(1);
        race![first.release(), request(1, 1).poll()];
        assert!(head.waits());
    });
}

#[test]
fn a_reduction_takes_a_released_permit_or_becomes_debt() {
    for holder in [holding, served] {
        unbounded(move || {
            start_with(1);
            let [holder, head, next] = [holder(1), waiting(1), waiting(1)];
            race![holder.release(), reduce(1)];
            assert!(next.waits());
            sometimes(head.holds());
            sometimes(head.waits());
        });
    }
}

#[test]
fn forgetting_never_takes_a_waiters_permit() {
    unbounded(|| {
        start_with(1);
        let [holder, head] = [holding(1), waiting(1)];
        race![holder.release(), assert_eq!(forget(1), 0)];
        assert!(head.holds());
    });
}

#[test]
fn capped_adds_together_stop_at_the_cap() {
    unbounded(|| {
        start_with(1);
        race![add_up_to(2, 4), add_up_to(2, 4)];
        assert_eq!(semaphore().available_permits(), 4);
    });
}

#[test]
fn a_capped_add_serves_a_head_that_is_heavier_than_the_cap() {
    bounded(3, || {
        start_with(0);
        let [head, next] = [waiting(2), waiting(1)];
        race![assert_eq!(add_up_to(9, 1), 4), head.poll()];
        assert!(head.holds() && next.holds());
    });
}

#[test]
fn a_capped_add_during_a_cancel_is_not_lost() {
    bounded(3, || {
        start_with(0);
        let [head, next] = [waiting(1), waiting(1)];
        race![assert_eq!(add_up_to(1, 1), 1), head.cancel()];
        assert!(next.holds());
    });
}

#[test]
fn a_capped_add_serves_those_behind_a_heavy_head_that_leaves() {
    bounded(3, || {
        start_with(0);
        let [heavy, first, second] = [waiting(3), waiting(1), waiting(1)];
        race![add_up_to(2, 1), heavy.cancel()];
        // While the canceller holds the list, the waiters' share counts against the cap.
        assert!(first.holds());
        sometimes(second.holds());
    });
}

#[test]
fn a_permit_passed_on_to_a_head_of_another_weight_goes_through_the_count() {
    bounded(2, || {
        start_with(2);
        let [holder, first, second] = [served(2), waiting(1), waiting(1)];
        race![holder.release(), request(2, 0).poll()];
        assert!(first.holds() && second.holds());
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn two_waiters_dropped_during_a_release_pass_it_on() {
        bounded(2, || {
            start_with(1);
            let [holder, first, second, third] = [holding(1), waiting(1), waiting(1), waiting(1)];
            race![holder.release(), first.cancel(), second.cancel()];
            assert!(third.holds());
        });
    }

    #[test]
    fn one_permit_goes_to_one_of_three_takers() {
        bounded(2, || {
            start_with(1);
            let [first, second] = [request(1, 0), request(1, 0)];
            race![first.poll(), second.poll(), Task::try_acquire(1).ok()];
            assert_eq!(semaphore().available_permits(), 0);
            sometimes(first.waits() && second.waits());
        });
    }

    #[test]
    fn a_capped_add_loses_nothing_between_a_cancel_and_an_arrival() {
        bounded(1, || {
            start_with(0);
            let [leaving, next, arrival] = [waiting(1), waiting(1), request(1, 0)];
            race![add_up_to(2, 1), leaving.cancel(), arrival.poll()];
            assert!(next.holds());
            sometimes(arrival.holds());
        });
    }
}
