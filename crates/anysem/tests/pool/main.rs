//! Pool and what is built on it, on a virtual clock.

mod control;
mod map;
mod memory;
mod spawn;
mod stream;
mod support;
mod threads;
