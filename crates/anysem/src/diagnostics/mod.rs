//! Says why a program hangs: who holds each semaphore, lock, pool and limiter, and who waits.
//!
//! This module exists only in a build with `std` and this flag:
//!
//! ```sh
//! RUSTFLAGS="--cfg anysem_diagnostics" cargo run
//! ```
//!
//! In such a build every acquire allocates, reads the clock and takes a lock that the whole process
//! shares. So it is slower, and must not be used from a signal handler.

mod cause;
mod deadlock;
mod report;
mod snapshot;
mod text;

pub use report::{Report, report};
