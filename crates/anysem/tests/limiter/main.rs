//! `Limiter`, on a virtual clock.

mod chaos;
mod map;
mod queue;
mod rate;
mod retry;
#[path = "../support/mod.rs"]
mod support;
