//! An async semaphore that belongs to no runtime, and the patterns people build on it.
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod lock;
mod runtime;

pub use runtime::{Spawn, Timer};
