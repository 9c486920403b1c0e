//! The hooks of a build with diagnostics, and their records, from which `anysem` makes its report.

mod map_trace;
mod registry;
mod resource;
mod trace;

pub use map_trace::MapTrace;
pub use registry::{Id, Owner, Record, Site, State, Status, with_records};
pub use resource::Resource;
pub use trace::Trace;
