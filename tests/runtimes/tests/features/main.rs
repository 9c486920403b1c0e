//! The `tracing` feature.
//!
//! `tracing` remembers for the whole process whether anyone listens to an event, so no other test
//! in this binary may cause one.

mod events;
mod retry_after;
