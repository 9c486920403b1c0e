//! The hooks of a build with diagnostics, and the report that is made from their records.

mod cause;
mod deadlock;
mod map_trace;
mod registry;
mod report;
mod resource;
mod snapshot;
mod text;
mod trace;

pub use map_trace::MapTrace;
pub use report::{Report, report};
pub use resource::Resource;
pub use trace::Trace;
