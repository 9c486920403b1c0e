//! Pool and what is built on it, on a virtual clock.

mod control;
mod keyed;
mod limiter;
mod limiter_chaos;
mod limiter_map;
mod limiter_rate;
mod limiter_retry;
mod map;
mod memory;
mod mixture;
mod spawn;
mod starvation;
mod stream;
mod support;
mod threads;
