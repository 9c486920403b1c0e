//! Runs anysem's patterns on embassy-time, with no allocator.
//!
//! # Give up on an acquire after a time
//!
//! ```
//! use anysem::{Semaphore, timeout};
//! use anysem_embassy::Embassy;
//! use core::time::Duration;
//!
//! static BUFFERS: Semaphore = Semaphore::new(2);
//!
//! async fn send() {
//!     match timeout(Embassy, Duration::from_millis(20), BUFFERS.acquire()).await {
//!         Ok(_buffer) => { /* fill it and send it */ }
//!         Err(_) => { /* drop the packet */ }
//!     }
//! }
//! ```
//!
//! On a chip without compare-and-swap, add the features `portable-atomic` and `critical-section`
//! to your `anysem` dependency.
#![no_std]
#![forbid(unsafe_code)]

mod ticks;

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use anysem_core::Timer;
use embassy_time::{Instant, TICK_HZ};

/// The [`Timer`] of embassy-time, at whatever tick rate your time driver has.
///
/// A sleep is rounded up to whole ticks, and lasts one more because the current tick is partly over.
///
/// # Panics
///
/// embassy-time's default queue panics on a waker that is not an embassy task's own. To sleep on
/// another executor, or inside a combinator with wakers of its own such as `Pool::map`, turn on one
/// of embassy-time's `generic-queue-*` features.
///
/// # Send at most ten packets a second
///
/// ```
/// use anysem::{Rate, RateLimiter};
/// use anysem_embassy::Embassy;
///
/// async fn transmit(packets: &[&[u8]]) {
///     let radio = RateLimiter::new(Embassy, Rate::per_second(10));
///     for _packet in packets {
///         radio.acquire().await;
///         // send it
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Embassy;

impl Timer for Embassy {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        ticks::to_duration(
            Instant::now().as_ticks(),
            &const { ticks::Divisor::new(TICK_HZ) },
        )
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        let end = ticks::deadline(Instant::now().as_ticks(), duration, TICK_HZ);
        Sleep(embassy_time::Timer::at(Instant::from_ticks(end)))
    }
}

/// A sleep on embassy-time.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep(embassy_time::Timer);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx)
    }
}
