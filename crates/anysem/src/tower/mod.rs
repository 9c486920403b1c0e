//! [tower](https://docs.rs/tower) layers, on any executor.
//!
//! | To | Use |
//! | --- | --- |
//! | Put a service under a [`Limiter`](crate::Limiter), and get refusals as errors | [`LimiterLayer`] |
//! | Do that in an HTTP server, and answer refusals with 429 or 503 | `LimiterLayer::http`, with the feature `http` |
//! | Do that in a gRPC server | `LimiterLayer::grpc`, with the feature `http` |
//! | Make `poll_ready` wait while too many requests are in flight | [`ConcurrencyLimitLayer`] |
//!
//! To paste the examples, add `anysem-tokio`, `tokio`, `http`, and `tower` with its feature `util`.

#[cfg(feature = "http")]
mod answer;
#[cfg(feature = "http")]
mod body;
mod callbacks;
mod concurrency;
#[cfg(feature = "http")]
mod http;
mod limiter;
mod oneshot;

#[cfg(feature = "http")]
pub use self::{
    body::ResponseBody,
    http::{HttpLimiterFuture, HttpLimiterLayer, HttpLimiterService},
};
#[doc(no_inline)]
pub use crate::limiter::RequestOptions;
pub use concurrency::{ConcurrencyLimit, ConcurrencyLimitLayer, ResponseFuture};
pub use limiter::{LimiterFuture, LimiterLayer, LimiterService};
