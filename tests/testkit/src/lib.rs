//! Tools that make tests of time exact and quick.
//!
//! ```
//! use anysem::{Spawn, Timer};
//! use anysem_testkit::{Executor, ms};
//!
//! let executor = Executor::new();
//! let clock = executor.clock();
//! let task = executor.spawn(clock.sleep(ms(250)));
//! executor.block_on(task);
//! assert_eq!(clock.now(), ms(250));
//! ```
#![forbid(unsafe_code)]

mod clock;
mod executor;
mod waker;

use std::time::Duration;

pub use clock::{Clock, Sleep};
pub use executor::Executor;
pub use waker::CountingWaker;

/// Short for [`Duration::from_millis`].
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Short for [`Duration::from_secs`].
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
