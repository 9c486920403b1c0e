//! Rate limiting: what a rate means, a meter that keeps to one, and a limiter on that meter.
//!
//! A [`meter`] joins the two rules of a [`Rate`]: the pace in [`bucket`], and the limit for a
//! period in [`window`]. [`RateLimiter`] and `Limiter` use the same meter, and differ only in
//! where its window keeps its [`slices`].
//!
//! The rest is the `RateLimiter`'s own: each [`waiter`] takes its steps on the [`shared`] state,
//! whose [`queue`] decides who is first and when an unpolled waiter is passed.
#![cfg_attr(
    not(all(feature = "alloc", target_has_atomic = "ptr")),
    expect(dead_code, reason = "only a `Limiter` corrects its meters")
)]

mod bucket;
mod definition;
mod limiter;
mod meter;
mod queue;
mod shared;
mod slices;
#[cfg(all(test, feature = "std", not(loom)))]
mod tests;
mod time;
mod waiter;
mod window;

pub use definition::{Rate, TooCostly};
pub use limiter::RateLimiter;

cfg_arc! {
    pub(crate) use meter::Receipt;

    /// The meter of a `Limiter`: small until it is used, and finer than that of a [`RateLimiter`].
    pub(crate) type Meter = meter::Meter<alloc::collections::VecDeque<slices::Slice>>;
}
