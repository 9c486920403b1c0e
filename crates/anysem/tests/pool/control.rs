//! Running single jobs, and the limit, pause and idle calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use anysem::{Pool, Spawn, Timer};
use anysem_testkit::{CountingWaker, ms};
use futures_util::future::{join, join_all};

use crate::support::{Jobs, assert_all_free, poll_once, waiting};

#[test]
fn a_job_starts_the_moment_a_slot_is_free() {
    static POOL: Pool = Pool::new(2);
    let (executor, jobs) = Jobs::new();
    let runs = [(0, 30), (1, 10), (2, 10), (3, 10)].map(|(id, t)| POOL.run(jobs.job(id, t)));
    assert_eq!(executor.block_on(join_all(runs)), [0, 1, 2, 3]);
    assert_eq!(jobs.starts(), [(0, 0), (1, 0), (2, 10), (3, 20)]);
    assert_all_free(&POOL, 2);
}

#[test]
fn a_finished_run_frees_its_slot_before_it_is_dropped() {
    let pool = Pool::new(1);
    let mut run = pin!(pool.run(async { 7 }));
    assert_eq!(poll_once(&mut run), Poll::Ready(7));
    assert_all_free(&pool, 1);
}

#[test]
fn a_job_is_dropped_before_its_slot_is_freed() {
    struct InSlot<'a>(&'a Pool);
    impl Drop for InSlot<'_> {
        fn drop(&mut self) {
            assert_eq!(self.0.running(), 1);
        }
    }
    let pool = Pool::new(1);
    let job = |()| async {
        let _held = InSlot(&pool);
        std::future::pending::<()>().await;
    };
    drop(waiting(pool.run(job(()))));
    drop(waiting(pool.map([()], job)));
    assert_all_free(&pool, 1);
}

#[test]
fn a_panic_frees_the_slot() {
    let (executor, _) = Jobs::new();
    let pool = Pool::new(2);
    let run = || executor.block_on(pool.run(async { panic!("job") }));
    assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
    let map = || executor.block_on(pool.map(0..9, |n| async move { assert_ne!(n, 4) }));
    assert!(catch_unwind(AssertUnwindSafe(map)).is_err());
    assert_all_free(&pool, 2);
}

#[test]
fn a_waiter_dropped_before_or_after_its_grant_loses_no_slot() {
    let pool = Arc::new(Pool::new(1));
    let held = Arc::clone(&pool).try_acquire_owned().unwrap();
    let before = waiting(pool.acquire());
    let after = waiting(Arc::clone(&pool).acquire_owned());
    let mut last = waiting(Arc::clone(&pool).acquire_owned());
    assert_eq!((pool.running(), pool.queued()), (1, 3));
    drop(before);
    drop(held);
    assert!(pool.try_acquire().is_none());
    drop(after);
    assert!(poll_once(&mut last).is_ready());
    assert_all_free(&pool, 1);
}

#[test]
fn lowering_and_raising_the_limit_leaves_exactly_the_limit() {
    let pool = Pool::new(10);
    let running: Vec<_> = (0..6).map(|_| pool.try_acquire().unwrap()).collect();
    pool.set_limit(5);
    assert!(pool.try_acquire().is_none());
    assert_eq!((pool.limit(), pool.running()), (5, 6));
    pool.set_limit(10);
    drop(running);
    assert_all_free(&pool, 10);
}

#[test]
fn a_lower_limit_holds_back_starts_and_a_higher_one_releases_them() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(3);
    let runs = join_all((0..8).map(|id| pool.run(jobs.job(id, 10 + id))));
    executor.block_on(join(runs, async {
        pool.set_limit(1);
        jobs.clock.sleep(ms(20)).await;
        pool.set_limit(5);
    }));
    assert_eq!(jobs.times(), [0, 0, 0, 12, 20, 20, 20, 20]);
    assert_all_free(&pool, 5);
}

#[test]
fn a_pause_stops_starts_but_not_running_jobs() {
    let (executor, jobs) = Jobs::new();
    let pool = Pool::new(2);
    let runs = join_all((0..4).map(|id| pool.run(jobs.job(id, 10))));
    executor.block_on(join(runs, async {
        pool.pause();
        pool.pause();
        jobs.clock.sleep(ms(50)).await;
        assert!(pool.is_paused() && pool.try_acquire().is_none());
        assert_eq!((pool.limit(), pool.running(), pool.queued()), (2, 0, 2));
        pool.set_limit(1);
        pool.resume();
        pool.resume();
    }));
    assert_eq!(jobs.starts(), [(0, 0), (1, 0), (2, 50), (3, 60)]);
    assert_all_free(&pool, 1);
}

#[test]
fn a_waiter_woken_just_before_a_pause_stays_first_in_line() {
    let pool = Pool::new(1);
    let held = pool.try_acquire();
    let mut first = waiting(pool.acquire());
    let mut second = waiting(pool.acquire());
    drop(held);
    pool.pause();
    assert!(poll_once(&mut first).is_pending());
    pool.resume();
    assert!(poll_once(&mut second).is_pending());
    assert!(poll_once(&mut first).is_ready());
    assert!(poll_once(&mut second).is_ready());
    assert_all_free(&pool, 1);
}

#[test]
fn the_highest_limit_can_be_paused_and_lowered() {
    let pool = Pool::new(Pool::MAX_LIMIT);
    let held = pool.try_acquire();
    pool.pause();
    assert!(pool.try_acquire().is_none());
    pool.resume();
    drop(held);
    pool.set_limit(2);
    assert_all_free(&pool, 2);
}

#[test]
#[should_panic = "limit must be at least 1"]
fn a_limit_of_zero_panics() {
    Pool::new(0);
}

#[test]
#[should_panic = "MAX_LIMIT"]
fn a_limit_past_the_highest_panics() {
    Pool::new(Pool::MAX_LIMIT + 1);
}

#[test]
fn a_bad_new_limit_changes_nothing() {
    let pool = Pool::new(2);
    for limit in [0, usize::MAX] {
        assert!(catch_unwind(AssertUnwindSafe(|| pool.set_limit(limit))).is_err());
    }
    assert_all_free(&pool, 2);
}

#[test]
fn idle_waits_for_runs_that_were_spawned_and_not_yet_polled() {
    static POOL: Pool = Pool::new(1);
    let (executor, jobs) = Jobs::new();
    let _tasks = [0, 1].map(|id| executor.spawn(POOL.run(jobs.job(id, 10))));
    executor.block_on(POOL.wait_idle());
    assert_eq!(jobs.now(), 20);
}

#[test]
fn a_paused_pool_with_a_queue_is_not_idle() {
    let pool = Pool::new(1);
    pool.pause();
    let queued = waiting(pool.acquire());
    let mut idle = waiting(pool.wait_idle());
    drop(queued);
    assert!(poll_once(&mut idle).is_ready());
}

#[test]
fn every_watcher_sees_a_brief_idle_moment_and_later_ones_do_not() {
    let pool = Pool::new(1);
    let held = pool.try_acquire();
    let waker = CountingWaker::new();
    let mut watchers: Vec<_> = (0..4).map(|_| Box::pin(pool.wait_idle())).collect();
    for watcher in &mut watchers {
        assert!(waker.poll(watcher.as_mut()).is_pending());
    }
    drop(watchers.remove(1));
    drop(held);
    let held = pool.try_acquire();
    assert_eq!(waker.wakes(), 3);

    let mut later = waiting(pool.wait_idle());
    drop(watchers.remove(0));
    for watcher in &mut watchers {
        assert!(poll_once(watcher).is_ready());
    }
    assert!(waker.poll(later.as_mut()).is_pending());
    drop(held);
    assert_eq!(waker.wakes(), 4);
    assert!(poll_once(&mut later).is_ready());
}

#[test]
fn a_waker_may_call_back_into_the_pool() {
    static POOL: Pool = Pool::new(1);
    struct Pauses;
    impl Wake for Pauses {
        fn wake(self: Arc<Self>) {
            POOL.pause();
        }
    }
    let waker = Waker::from(Arc::new(Pauses));
    let held = POOL.try_acquire();
    let mut next = Box::pin(POOL.acquire());
    let polled = next.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(polled.is_pending());
    POOL.set_limit(2);
    assert!(POOL.is_paused());
    drop((held, next));
    POOL.resume();
    assert_all_free(&POOL, 2);
}
