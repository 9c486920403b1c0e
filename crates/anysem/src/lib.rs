//! An async semaphore that belongs to no runtime, and the patterns people build on it.
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod macros;

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
mod batches;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub mod channel;
mod events;
#[cfg(feature = "std")]
pub mod keyed;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub mod limiter;
mod lock;
pub mod pool;
mod rate;
mod retry;
mod runtime;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
mod serial_queue;
mod timeout;
#[cfg(all(feature = "tower", target_has_atomic = "ptr"))]
pub mod tower;

pub use anysem_core::*;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use batches::{Batches, batches};
#[cfg(feature = "std")]
pub use keyed::{KeyedPool, KeyedSlot};
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use limiter::{Error, Limiter};
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use pool::SharedPool;
pub use pool::{Pool, Slot};
pub use rate::{CostTooHigh, Rate, RateLimiter};
pub use retry::{Retry, Retrying, retry};
pub use runtime::{Spawn, Timer};
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use serial_queue::{Enqueued, SerialQueue};
pub use timeout::{TimedOut, Timeout, timeout};
