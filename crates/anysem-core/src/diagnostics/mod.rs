//! Records who holds and who waits, in a build with `--cfg anysem_diagnostics` and `std`.
//!
//! Everything that can be waited for has a [`Resource`], and every future and guard has a
//! [`Trace`]. In any other build both are empty and their methods do nothing. The records are
//! kept beside the engine, which never reads them.
//!
//! This module is public only so that `anysem`'s pools, limiters and report can use it. It is not
//! stable.

#[cfg(all(anysem_diagnostics, feature = "std"))]
#[path = "enabled/mod.rs"]
mod hooks;
#[cfg(not(all(anysem_diagnostics, feature = "std")))]
#[path = "disabled.rs"]
mod hooks;
mod kind;

pub use hooks::*;
pub use kind::Kind;
