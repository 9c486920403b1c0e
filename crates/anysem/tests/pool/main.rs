//! Pool and what is built on it, on a virtual clock.

mod control;
mod keyed;
mod map;
mod memory;
mod mixture;
mod spawn;
mod starvation;
mod stream;
#[path = "../support/mod.rs"]
mod support;
mod threads;
