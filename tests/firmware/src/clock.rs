//! A time driver for embassy-time. The program's `SysTick` handler calls [`tick`].

use core::cell::{Cell, RefCell};
use core::task::Waker;

use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ, time_driver_impl};
use embassy_time_queue_utils::Queue;

use crate::systick;

struct Clock {
    now: Mutex<Cell<u64>>,
    sleepers: Mutex<RefCell<Queue>>,
}

time_driver_impl!(static CLOCK: Clock = Clock {
    now: Mutex::new(Cell::new(0)),
    sleepers: Mutex::new(RefCell::new(Queue::new())),
});

impl Driver for Clock {
    fn now(&self) -> u64 {
        critical_section::with(|section| self.now.borrow(section).get())
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            self.sleepers
                .borrow_ref_mut(section)
                .schedule_wake(at, waker);
        });
    }
}

/// Raises `SysTick` once a millisecond.
pub fn start() {
    systick::interrupt_every(systick::HERTZ / TICK_HZ as u32);
}

/// Moves time on by a millisecond, and wakes the tasks that are due.
pub fn tick() {
    critical_section::with(|section| {
        let now = CLOCK.now.borrow(section).get() + 1;
        CLOCK.now.borrow(section).set(now);
        CLOCK.sleepers.borrow_ref_mut(section).next_expiration(now);
    });
}
