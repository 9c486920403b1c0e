//! Pool and what is built on it, on a virtual clock.

mod blocking;
mod control;
mod debug;
mod keyed;
mod map;
mod memory;
mod mixture;
mod panicking_wakers;
mod spawn;
mod starvation;
mod stream;
#[path = "../support/mod.rs"]
mod support;
mod threads;
