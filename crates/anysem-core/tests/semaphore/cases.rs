//! Situations that other semaphores have got wrong, and the corners of our own additions.

use std::hint::black_box;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::task::Waker;
use std::{mem, ptr};

use anysem_core::{Semaphore, TryAcquireError};
use futures_core::FusedFuture;

use crate::task::{Task, assert_panics, poll_with};

#[test]
fn cancelling_a_heavy_head_serves_those_behind_it() {
    let semaphore = Semaphore::new(3);
    let _held = semaphore.try_acquire().unwrap();
    let heavy = Task::waiting(semaphore.acquire_many(3));
    let mut light = Task::waiting(semaphore.acquire());
    drop(heavy);
    assert_eq!(light.wakes(), 1);
    assert!(light.finish().is_ok());
}

#[test]
fn a_grant_that_is_never_polled_goes_to_the_next() {
    let semaphore = Semaphore::new(0);
    let first = Task::waiting(semaphore.acquire());
    let mut second = Task::waiting(semaphore.acquire());
    semaphore.add_permits(1);
    assert_eq!(second.wakes(), 0);
    drop(first);
    assert_eq!(second.wakes(), 1);
    assert!(second.finish().is_ok());
}

#[test]
fn a_cancelled_waiter_adds_no_permit() {
    let semaphore = Semaphore::new(1);
    let held = semaphore.try_acquire().unwrap();
    drop(Task::waiting(semaphore.acquire()));
    drop(held);
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_holder_that_comes_straight_back_goes_behind_the_waiter() {
    let semaphore = Semaphore::new(1);
    let held = semaphore.try_acquire().unwrap();
    let mut waiter = Task::waiting(semaphore.acquire());
    drop(held);
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::NoPermits
    );
    let mut again = Task::waiting(semaphore.acquire());
    drop(waiter.finish());
    assert!(again.finish().is_ok());
}

#[test]
fn nobody_is_woken_while_nothing_is_released() {
    let semaphore = Semaphore::new(1);
    let _held = semaphore.try_acquire().unwrap();
    let mut waiters = [(); 2].map(|()| Task::waiting(semaphore.acquire()));
    for _ in 0..3 {
        for waiter in &mut waiters {
            assert!(waiter.poll().is_pending());
        }
    }
    assert_eq!(waiters.each_ref().map(Task::wakes), [0, 0]);
}

#[test]
fn a_holder_that_panics_gives_its_permit_to_the_waiter() {
    let semaphore = Semaphore::new(1);
    let held = semaphore.try_acquire().unwrap();
    let mut waiter = Task::waiting(semaphore.acquire());
    assert_panics("the job", move || {
        let _held = held;
        panic!("the job failed");
    });
    assert_eq!(waiter.wakes(), 1);
    drop(waiter.finish());
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_capped_add_feeds_waiters_before_it_counts_the_cap() {
    let semaphore = Semaphore::new(0);
    let mut waiters = [1, 10, 1].map(|weight| Task::waiting(semaphore.acquire_many(weight)));
    assert_eq!(semaphore.add_permits_up_to(usize::MAX, 2), 14);
    assert_eq!(semaphore.available_permits(), 2);
    assert!(waiters.iter_mut().all(|waiter| waiter.poll().is_ready()));
}

#[test]
fn a_forgotten_waiter_keeps_its_grant_and_outlives_a_move() {
    let semaphore = Semaphore::new(0);
    let waiter = Box::leak(Box::new(Task::waiting(semaphore.acquire())));
    // Reachable for ever, so that a leak checker has nothing to say.
    static LEAKED: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
    black_box(&LEAKED).store(ptr::from_mut(waiter).cast(), SeqCst);

    let moved = Box::new(semaphore);
    let mut next = Task::waiting(moved.acquire());
    moved.add_permits(2);
    mem::forget(next.finish());
    assert_eq!((moved.available_permits(), moved.queued()), (0, 0));
}

#[test]
fn a_finished_acquire_says_so_and_refuses_another_poll() {
    let semaphore = Semaphore::new(1);
    let mut acquire = Box::pin(semaphore.acquire());
    assert!(!acquire.is_terminated());
    assert!(poll_with(acquire.as_mut(), Waker::noop()).is_ready());
    assert!(acquire.is_terminated());
    assert_panics("after it had finished", || {
        poll_with(acquire.as_mut(), Waker::noop())
    });
    drop(acquire);
    assert_eq!(semaphore.available_permits(), 1);
}

#[cfg(feature = "std")]
#[test]
fn a_blocking_acquire_leaves_the_wake_up_that_it_found() {
    use std::thread;

    let semaphore = Semaphore::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            // An executor's wake-up, which that executor parks for further down.
            thread::current().unpark();
            drop(semaphore.blocking_acquire());
            thread::park();
        });
        while semaphore.queued() == 0 {
            thread::yield_now();
        }
        semaphore.add_permits(1);
    });
    assert_eq!(semaphore.available_permits(), 1);
}
