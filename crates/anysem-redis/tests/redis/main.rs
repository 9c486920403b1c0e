//! Tests against real servers, each started on loopback by the test that uses it. They run on Linux:
//! `.ci/redis` installs what they need.
//!
//! Time is real here, so only one test asserts that anything was quick. To show that an event did not come
//! from a renewal, the waiter gets a lease so long that it is never renewed. Only a lease
//! that a test must wait out is short, and a pause of some seconds can end it early.
#![cfg(target_os = "linux")]

mod answers;
mod at_defaults;
mod cluster;
mod connecting;
mod credentials;
#[cfg(feature = "tracing")]
mod events;
mod forgetting;
mod late_calls;
mod layout;
mod limiter;
mod outages;
mod processes;
mod rate;
mod rate_script;
mod refused_writes;
mod released;
mod replication;
mod semaphore;
mod sentinel;
mod shutdown;
mod support;
