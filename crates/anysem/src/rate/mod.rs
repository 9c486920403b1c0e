//! Rate limiting: what a rate means, a meter that keeps to one, and a limiter on that meter.
//!
//! [`rules`] joins the two rules of a [`Rate`]: the pace in [`bucket`], and the limit for a
//! period in [`window`]. [`RateLimiter`] and `Limiter` use the same, and differ only in where the
//! window keeps its [`slices`].
//!
//! The rest is the `RateLimiter`'s own: each [`waiter`] takes its steps on the [`shared`] state,
//! which has a [`meter`], and a [`queue`] that decides who is first and when an unpolled waiter is
//! passed.
#![cfg_attr(
    not(all(feature = "alloc", target_has_atomic = "ptr")),
    expect(dead_code, reason = "only a `Limiter` corrects its meters")
)]

mod bucket;
mod definition;
mod limiter;
mod meter;
mod queue;
mod rules;
mod shared;
mod slices;
#[cfg(all(test, feature = "std", not(loom)))]
mod tests;
pub(crate) mod time;
mod waiter;
mod window;

pub use definition::{Rate, TooCostly};
pub use limiter::RateLimiter;

cfg_arc! {
    pub(crate) use bucket::MAX_CATCH_UP;

    /// The rules of a `Limiter`: small until they are used, and finer than a [`RateLimiter`]'s.
    pub(crate) type Rules = rules::Rules<alloc::collections::VecDeque<slices::Slice>>;
}
