//! The `tower` and `http` features.

mod bodies;
mod concurrency;
mod limiter;
mod loopback;
mod refusals;
