//! The hooks of a build with diagnostics.

mod registry;
mod resource;
mod trace;

pub use resource::Resource;
pub use trace::Trace;
