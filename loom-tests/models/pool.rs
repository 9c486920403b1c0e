//! `Pool` keeps its limit and loses no slot or wake-up while it is resized, paused and watched.

use std::future::{pending, ready};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use loom::cell::Cell;

use crate::anysem::{Pool, Slot};
use crate::harness::*;

/// A pool, and a handle on it for each role.
fn pool_of<const HANDLES: usize>(limit: usize) -> [Arc<Pool>; HANDLES] {
    let pool = Arc::new(Pool::new(limit));
    std::array::from_fn(|_| Arc::clone(&pool))
}

fn slot(pool: &Arc<Pool>) -> Slot<'static> {
    block_on(Arc::clone(pool).acquire_owned())
}

fn assert_idle_with_every_slot_free(pool: &Pool) {
    assert_eq!((pool.running(), pool.queued()), (0, 0));
    assert!(Signal::new().poll(pin!(pool.wait_idle())).is_ready());
    let slots: Vec<_> = std::iter::from_fn(|| pool.try_acquire()).collect();
    assert_eq!(slots.len(), pool.limit());
}

#[test]
fn jobs_take_turns_and_see_each_others_writes() {
    bounded(3, || {
        let [pool, first, second] = pool_of(1);
        let count = Rc::new(Cell::new(0));
        let job = |count: Rc<Cell<u8>>| async move { count.set(count.get() + 1) };
        let [first_job, second_job] = [job(count.clone()), job(count.clone())];
        race![
            block_on(first.run(first_job)),
            block_on(second.run(second_job))
        ];
        assert_eq!(count.get(), 2);
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_job_that_fails_frees_its_slot() {
    bounded(3, || {
        let [pool, first, second] = pool_of(1);
        let failing = ready(Err::<(), _>("failed"));
        race![
            block_on(first.run(failing)).unwrap_err(),
            block_on(second.run(ready(())))
        ];
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_run_dropped_while_queued_or_mid_job_frees_its_slot() {
    bounded(3, || {
        let [pool, first, second] = pool_of(1);
        race![
            drop(Parked::new(first.run(pending::<()>()))),
            block_on(second.run(ready(())))
        ];
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_waiter_dropped_around_its_grant_passes_the_slot_on() {
    unbounded(|| {
        let [pool, first] = pool_of(1);
        let (running, leaving) = (slot(&pool), Parked::new(first.acquire_owned()));
        let mut next = Parked::new(pool.acquire());
        race![drop(running), drop(leaving)];
        assert!(next.outcome().is_some());
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn raising_the_limit_starts_an_arrival() {
    unbounded(|| {
        let [pool, resizer, arrival] = pool_of(1);
        let running = slot(&pool);
        race![resizer.set_limit(2), drop(slot(&arrival))];
        drop(running);
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn lowering_the_limit_holds_back_a_waiter_whose_slot_just_freed() {
    unbounded(|| {
        let [pool, resizer] = pool_of(2);
        let [ending, running] = [slot(&pool), slot(&pool)];
        let mut next = Parked::new(pool.acquire());
        race![resizer.set_limit(1), drop(ending)];
        assert!(next.outcome().is_none());
        drop(running);
        assert!(next.outcome().is_some());
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn nothing_starts_once_pause_has_returned() {
    unbounded(|| {
        let [pool, pauser] = pool_of(1);
        let running = slot(&pool);
        let [mut first, mut second] = [(); 2].map(|()| Parked::new(pool.acquire()));
        race![drop(running), pauser.pause()];
        assert!(first.outcome().is_none() && second.outcome().is_none());
        pool.resume();
        let started = first.outcome().expect("it kept its place");
        assert!(second.outcome().is_none());
        drop(started);
        assert!(second.outcome().is_some());
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_brief_pause_strands_no_arrival() {
    bounded(3, || {
        let [pool, pauser, arrival] = pool_of(1);
        race![
            (pauser.pause(), pauser.resume()),
            block_on(arrival.run(ready(())))
        ];
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_blocked_thread_whose_grant_meets_a_pause_waits_again() {
    bounded(2, || {
        let [pool, pauser, arrival] = pool_of(1);
        let running = slot(&pool);
        race![
            (drop(running), pauser.pause(), pauser.resume()),
            drop(arrival.blocking_acquire())
        ];
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn a_pause_and_a_resume_at_once_lose_no_slot() {
    unbounded(|| {
        let [pool, pauser, resumer] = pool_of(2);
        race![pauser.pause(), resumer.resume()];
        assert_eq!(pool.try_acquire().is_none(), pool.is_paused());
        pool.resume();
        assert_idle_with_every_slot_free(&pool);
    });
}

#[test]
fn wait_idle_ends_after_the_last_job_and_sees_its_writes() {
    bounded(3, || {
        let [pool, watcher] = pool_of(1);
        let running = slot(&pool);
        let done = Rc::new(Cell::new(false));
        let was_done = Rc::clone(&done);
        race![(done.set(true), drop(running)), {
            block_on(watcher.wait_idle());
            assert!(was_done.get());
        }];
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn two_resizes_and_a_release_leave_exactly_the_last_limit() {
        bounded(2, || {
            let [pool, lowerer, raiser] = pool_of(2);
            let running = slot(&pool);
            race![lowerer.set_limit(1), raiser.set_limit(3), drop(running)];
            sometimes(pool.limit() == 1);
            sometimes(pool.limit() == 3);
            assert_idle_with_every_slot_free(&pool);
        });
    }

    #[test]
    fn a_brief_idle_moment_reaches_its_watcher_past_a_later_one() {
        bounded(2, || {
            let [pool, worker, latecomer] = pool_of(1);
            let running = slot(&pool);
            let mut early = Parked::new(pool.wait_idle());
            let busy_again = Rc::new(std::cell::Cell::new(None));
            let keep = Rc::clone(&busy_again);
            let start_if_idle = move || (worker.running() == 0).then(|| slot(&worker));
            race![
                drop(running),
                keep.set(start_if_idle()),
                Signal::new().poll(pin!(latecomer.wait_idle())).is_ready()
            ];
            sometimes(pool.running() == 1);
            assert!(early.outcome().is_some());
        });
    }

    #[test]
    fn two_watchers_both_hear_of_one_idle_moment() {
        bounded(1, || {
            let [pool, first, second] = pool_of(1);
            let running = slot(&pool);
            race![
                drop(running),
                block_on(first.wait_idle()),
                block_on(second.wait_idle())
            ];
        });
    }
}
