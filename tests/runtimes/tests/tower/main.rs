//! The `tower` and `http` features.

mod bodies;
mod concurrency;
mod grpc;
mod headers;
mod limiter;
mod loopback;
mod refusals;
