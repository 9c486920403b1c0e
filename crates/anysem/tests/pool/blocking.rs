//! Threads that wait for a pool's slot.

use std::thread;

use anysem::Pool;

use crate::support::{Gauge, assert_all_free, poll_once, waiting};

#[test]
fn a_thread_waits_in_the_same_queue_as_tasks_and_through_a_pause() {
    let pool = Pool::new(1);
    thread::scope(|scope| {
        // In here, so that a failed assertion drops them and the thread can end.
        let running = pool.blocking_acquire();
        let mut ahead = waiting(pool.acquire());
        let thread = scope.spawn(|| pool.blocking_acquire());
        while pool.queued() < 2 {
            thread::yield_now();
        }
        pool.pause();
        drop(running);
        assert_eq!((pool.running(), pool.queued()), (0, 2));

        pool.resume();
        // If the thread is still linking itself in, the hand-off is left to it.
        while poll_once(&mut ahead).is_pending() {
            assert!(!thread.is_finished(), "the thread overtook the task");
            thread::yield_now();
        }
        let _slot = thread.join().unwrap();
        assert_eq!((pool.running(), pool.queued()), (1, 0));
    });
    assert_all_free(&pool, 1);
}

#[test]
fn threads_keep_to_the_limit_while_it_changes() {
    let (pool, gauge) = (Pool::new(2), Gauge::default());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for round in 0..200 {
                    let _slot = pool.blocking_acquire();
                    let _running = gauge.enter();
                    pool.pause();
                    pool.set_limit(1 + round % 2);
                    pool.resume();
                }
            });
        }
    });
    assert!(gauge.peak() <= 2);
    assert_all_free(&pool, 2);
}
