//! Trying again after a failure.

mod future;
mod hooks;
mod policy;

pub use future::{Retrying, retry};
pub(crate) use hooks::{Hooks, NoHint, NoHook, RetryAll};
pub use policy::Retry;

cfg_arc! {
    pub(crate) use policy::entropy;
}
