#![doc = include_str!("../README.md")]
// The redis crate cannot be built without a runtime.
#![cfg(any(feature = "tokio", feature = "smol"))]
#![forbid(unsafe_code)]

// From the public types down to the network. Each module uses only those listed after it:
//
//   limiter                                     a shared Limiter, and its store
//   builder, client, semaphore, rate, permit    the public types
//   lease                                       one request, queued or granted
//   handle, background                          an opened name, and the task that renews its leases
//   resource, protocol                          the calls to a name's script
//   connection                                  finds the right server, reconnects and retries
//   registry, lease_table, release_queue        what this process knows of its requests
//   layout, words, and scripts/                 what is stored on the server
mod alarm;
mod background;
mod builder;
mod client;
mod connection;
mod error;
mod events;
mod handle;
mod layout;
mod lease;
mod lease_table;
mod limiter;
mod permit;
mod protocol;
mod rate;
mod registry;
mod release_queue;
mod resource;
mod runtime;
mod semaphore;
mod timing;
mod woken_keys;
mod words;

pub use builder::Builder;
pub use client::Client;
pub use error::{Error, ErrorKind};
pub use permit::Permit;
pub use rate::RateLimiter;
pub use semaphore::{Counts, Semaphore};

// Links to the pages in docs/, which `cargo package` follows.
#[cfg(doctest)]
#[doc = include_str!("../GUIDE.md")]
#[doc = include_str!("../DEPLOYMENT.md")]
mod guide {}
