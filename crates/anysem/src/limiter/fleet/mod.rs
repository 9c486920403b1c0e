//! One [`Limiter`](super::Limiter) for many processes, and the [`Store`] that they share.
//!
//! With Redis or Valkey you need none of this: call `limiter` on `anysem-redis`'s client. Implement
//! [`Store`] to put another server in its place.
//!
//! Each process keeps its own queue. When a job could start as far as that process knows, it *asks*
//! the store. A *grant* takes the job's slots and tokens together. A *denial* sends the job back to
//! its place, until the store wakes the process or the time that it named has passed.

mod message;
mod reply;
mod store;

pub use message::{Ask, Limits, Message, Note, Quota, Remaining, Scope};
pub use reply::{Answer, Denial, Left, Reply, Shortage, Verdict};
pub use store::{Store, WakeUp};
