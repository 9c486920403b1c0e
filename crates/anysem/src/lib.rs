//! An async semaphore that belongs to no runtime, and the patterns people build on it.
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod lock;
mod rate;
mod retry;
mod runtime;
mod timeout;

pub use anysem_core::*;
pub use rate::Rate;
pub use retry::{Retry, Retrying, retry};
pub use runtime::{Spawn, Timer};
pub use timeout::{TimedOut, Timeout, timeout};
