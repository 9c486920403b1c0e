//! Trying again after a failure.

mod future;
#[cfg(feature = "http")]
mod header;
mod hooks;
mod policy;

pub use future::{Retrying, retry};
#[cfg(feature = "http")]
pub use header::retry_after;
pub(crate) use hooks::{Hooks, NoHint, NoHook, RetryAll};
pub use policy::Retry;

cfg_arc! {
    pub(crate) use policy::entropy;
}
