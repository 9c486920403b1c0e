//! The core as a user sees it. Interleavings are the business of `loom-tests`.
//!
//! These need `alloc`, and run on every way of holding the list: with `std`, with
//! `critical-section`, and with neither.

mod allocation;
mod auto_traits;
mod barging;
mod cases;
mod debug;
mod limits;
mod mutex;
mod poll;
mod reference;
mod rwlock;
mod rwlock_reference;
mod scale;
#[cfg(all(unix, feature = "std", not(feature = "interrupt-safe")))]
mod stopped_thread;
mod stress;
mod task;
#[cfg(feature = "std")]
mod time_limit;
#[cfg(feature = "std")]
mod tokio_lock_parity;
#[cfg(feature = "std")]
mod tokio_parity;
mod wakers;

/// A number of rounds or waiters: `full`, or `under_miri` there, which is far slower.
const fn sized<T: Copy>(full: T, under_miri: T) -> T {
    if cfg!(miri) { under_miri } else { full }
}
