//! What others can do while a thread is stopped holding the list. Each test plays that thread.

use core::pin::{Pin, pin};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use std::boxed::Box;
use std::sync::Arc;
use std::thread;

use super::{HAS_PENDING, Owner};
use crate::permit::Handle;
use crate::{Semaphore, TryAcquireError};

fn hold_list<'a>(semaphore: &'a &Semaphore) -> Owner<'a> {
    let engine = semaphore.engine();
    engine
        .try_own(engine.word.peek())
        .expect("the list is free")
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

fn wait_for_a_post(semaphore: &Semaphore) {
    while !semaphore.engine().word.peek().has(HAS_PENDING) {
        thread::yield_now();
    }
}

#[test]
fn free_permits_come_and_go() {
    let semaphore = &Semaphore::new(4);
    let owner = hold_list(&semaphore);
    drop(semaphore.try_acquire().unwrap());
    assert!(poll(pin!(semaphore.acquire())).is_ready());
    semaphore.add_permits(3);
    assert_eq!(semaphore.add_permits_up_to(5, 8), 1);
    assert_eq!(semaphore.forget_permits(2), 2);
    semaphore.reduce_permits(1);
    assert_eq!(semaphore.available_permits(), 5);
    owner.leave();
    assert_eq!(semaphore.available_permits(), 5);
}

#[test]
fn the_owner_serves_arrivals_in_order_with_permits_released_meanwhile() {
    let semaphore = &Semaphore::new(0);
    let owner = hold_list(&semaphore);
    let mut waiters =
        [0, 0, 0, 1].map(|rank| Box::pin(semaphore.request(1).priority(rank).acquire()));
    for waiter in &mut waiters {
        assert!(poll(waiter.as_mut()).is_pending());
    }
    semaphore.add_permits(2);
    assert_eq!(semaphore.queued(), 4);
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::NoPermits
    );

    owner.leave();
    let outcomes = waiters.each_mut().map(|waiter| poll(waiter.as_mut()));
    assert_eq!(
        outcomes.each_ref().map(Poll::is_ready),
        [true, false, false, true]
    );
}

#[test]
fn the_owner_finishes_a_close() {
    let semaphore = &Semaphore::new(0);
    let (mut linked, mut posted) = (pin!(semaphore.acquire()), pin!(semaphore.acquire()));
    assert!(poll(linked.as_mut()).is_pending());
    let owner = hold_list(&semaphore);
    assert!(poll(posted.as_mut()).is_pending());
    semaphore.close();
    assert!(matches!(
        poll(pin!(semaphore.acquire())),
        Poll::Ready(Err(_))
    ));

    owner.leave();
    assert!(matches!(poll(linked), Poll::Ready(Err(_))));
    assert!(matches!(poll(posted), Poll::Ready(Err(_))));
    assert_eq!(semaphore.queued(), 0);
}

#[test]
fn a_canceller_parks_until_the_owner_has_removed_it() {
    let semaphore = &Semaphore::new(1);
    let mut heavy = Box::pin(semaphore.acquire_many(2));
    assert!(poll(heavy.as_mut()).is_pending());
    let owner = hold_list(&semaphore);
    thread::scope(|scope| {
        let canceller = scope.spawn(|| {
            drop(heavy);
            semaphore.try_acquire().is_ok()
        });
        wait_for_a_post(semaphore);
        assert!(!canceller.is_finished());
        owner.leave();
        assert!(
            canceller.join().unwrap(),
            "a removed waiter still counts as queued"
        );
    });
}

#[test]
fn the_owner_installs_a_new_waker() {
    let semaphore = &Semaphore::new(0);
    let mut waiter = pin!(semaphore.acquire());
    assert!(poll(waiter.as_mut()).is_pending());
    let woken = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&woken);
    let waker = waker_fn::waker_fn(move || flag.store(true, SeqCst));

    let owner = hold_list(&semaphore);
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(
                waiter
                    .as_mut()
                    .poll(&mut Context::from_waker(&waker))
                    .is_pending()
            )
        });
        wait_for_a_post(semaphore);
        owner.leave();
    });
    semaphore.add_permits(1);
    assert!(woken.load(SeqCst));
}

#[test]
fn polling_again_does_not_wait_although_the_waker_differs_from_its_clone() {
    static BORROWED: RawWakerVTable = RawWakerVTable::new(clone, drop, drop, drop);
    static CLONED: RawWakerVTable = RawWakerVTable::new(clone, drop, drop, drop);
    fn clone(data: *const ()) -> RawWaker {
        RawWaker::new(data, &CLONED)
    }
    // SAFETY: no function in either table does anything.
    let waker = unsafe { Waker::new(core::ptr::null(), &BORROWED) };
    let mut context = Context::from_waker(&waker);

    let semaphore = &Semaphore::new(0);
    let mut waiter = pin!(semaphore.acquire());
    assert!(waiter.as_mut().poll(&mut context).is_pending());
    let owner = hold_list(&semaphore);
    assert!(waiter.as_mut().poll(&mut context).is_pending());
    owner.leave();
}
