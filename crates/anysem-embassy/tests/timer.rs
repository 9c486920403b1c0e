//! `Embassy` on a time driver that the test moves by hand. The firmware runs it on a real one.

use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use anysem::Timer;
use anysem_embassy::Embassy;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};

thread_local! {
    static WAKES: Cell<usize> = const { Cell::new(0) };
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

/// Polls with a waker that counts in `WAKES`.
fn poll(sleep: Pin<&mut impl Future<Output = ()>>) -> Poll<()> {
    struct Counting;
    impl Wake for Counting {
        fn wake(self: Arc<Self>) {
            WAKES.set(WAKES.get() + 1);
        }
    }
    sleep.poll(&mut Context::from_waker(&Arc::new(Counting).into()))
}

#[test]
fn now_follows_the_driver() {
    let before = Embassy.now();
    advance(3 * TICK_HZ);
    assert_eq!(Embassy.now() - before, Duration::from_secs(3));
}

#[test]
fn a_sleep_counts_from_the_call_and_ends_a_tick_after_its_time() {
    let mut sleep = pin!(Embassy.sleep(Duration::from_secs(2)));
    advance(2 * TICK_HZ);
    assert!(poll(sleep.as_mut()).is_pending());
    assert!(poll(sleep.as_mut()).is_pending());
    advance(1);
    assert_eq!(WAKES.get(), 1);
    assert!(poll(sleep).is_ready());
}

#[test]
fn a_sleep_of_zero_needs_no_tick() {
    let mut sleep = pin!(Embassy.sleep(Duration::ZERO));
    // embassy-time's timers always yield once.
    assert!(poll(sleep.as_mut()).is_pending());
    assert!(poll(sleep).is_ready());
}

#[test]
fn the_longest_sleep_never_ends() {
    advance(1);
    let mut sleep = pin!(Embassy.sleep(Duration::MAX));
    assert!(poll(sleep.as_mut()).is_pending());
    advance(u64::MAX / 2);
    assert_eq!(WAKES.get(), 0);
    assert!(poll(sleep).is_pending());
}
