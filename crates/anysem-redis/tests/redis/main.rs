//! Tests against real servers, each started on loopback by the test that uses it. They run on Linux:
//! `.ci/redis` installs what they need.
//!
//! Time is real here, so no test asserts that anything was quick. To show that an event did not come
//! from the slow re-check, the waiter gets a lease so long that its re-check never runs.
#![cfg(target_os = "linux")]

mod cluster;
mod connecting;
mod layout;
mod outages;
mod processes;
mod rate;
mod rate_rule;
mod semaphore;
mod support;
