//! `Embassy` on a time driver that the test moves by hand. The firmware runs it on a real one.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use anysem::Timer;
use anysem_embassy::Embassy;
use anysem_testkit::{CountingWaker, secs};
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static ALARM: RefCell<Option<(u64, Waker)>> = const { RefCell::new(None) };
}

struct ThreadClock;

impl Driver for ThreadClock {
    fn now(&self) -> u64 {
        NOW.get()
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        ALARM.set(Some((at, waker.clone())));
    }
}

time_driver_impl!(static DRIVER: ThreadClock = ThreadClock);

fn advance(ticks: u64) {
    NOW.set(NOW.get() + ticks);
    let due = ALARM.with_borrow_mut(|alarm| alarm.take_if(|(at, _)| *at <= NOW.get()));
    if let Some((_, waker)) = due {
        waker.wake();
    }
}

#[test]
fn now_follows_the_driver() {
    let before = Embassy.now();
    advance(3 * TICK_HZ);
    assert_eq!(Embassy.now() - before, secs(3));
}

#[test]
fn a_sleep_counts_from_the_call_and_ends_a_tick_after_its_time() {
    let task = CountingWaker::new();
    let mut sleep = pin!(Embassy.sleep(secs(2)));
    advance(2 * TICK_HZ);
    assert!(task.poll(sleep.as_mut()).is_pending());
    assert!(task.poll(sleep.as_mut()).is_pending());
    advance(1);
    assert_eq!(task.wakes(), 1);
    assert!(task.poll(sleep).is_ready());
}

#[test]
fn a_sleep_of_zero_needs_no_tick() {
    let task = CountingWaker::new();
    let mut sleep = pin!(Embassy.sleep(Duration::ZERO));
    // embassy-time's timers always yield once.
    assert!(task.poll(sleep.as_mut()).is_pending());
    assert!(task.poll(sleep).is_ready());
}

#[test]
fn the_longest_sleep_never_ends() {
    let task = CountingWaker::new();
    advance(1);
    let mut sleep = pin!(Embassy.sleep(Duration::MAX));
    assert!(task.poll(sleep.as_mut()).is_pending());
    advance(u64::MAX / 2);
    assert_eq!(task.wakes(), 0);
    assert!(task.poll(sleep).is_pending());
}
