#![doc = include_str!("../README.md")]
// The redis crate cannot be built without a runtime.
#![cfg(any(feature = "tokio", feature = "smol"))]
#![forbid(unsafe_code)]

mod alarm;
mod board;
mod client;
mod error;
mod handle;
mod keeper;
mod layout;
mod line;
mod link;
mod listener;
mod outbox;
mod permit;
mod rate;
mod router;
mod runtime;
mod semaphore;
mod server;
mod ticket;

pub use client::{Builder, Client};
pub use error::{Error, ErrorKind};
pub use permit::Permit;
pub use rate::RateLimiter;
pub use semaphore::{Counts, Semaphore};

// A link to docs/redis.md, which `cargo package` follows.
#[cfg(doctest)]
#[doc = include_str!("../GUIDE.md")]
mod guide {}
