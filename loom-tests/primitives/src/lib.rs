//! loom's primitives, and a race of two threads that is quick enough to need no bound.
//!
//! The other packages here depend on this one under the name `loom`. Every operation is still
//! loom's, and so are the memory model and the reports: `turns.rs` only cuts its search short.
//! It must see each operation that can switch threads, so the rest of loom is left out.

mod atomic;
mod blocking;
mod trace;
mod turns;

pub use loom::{cell, lazy_static, model, thread_local};
pub use trace::{Trace, traced};
pub use turns::{race_two, race_two_unpruned};

/// As `loom::sync`.
pub mod sync {
    pub use crate::blocking::{Mutex, MutexGuard, Notify};

    /// As `loom::sync::atomic`.
    pub mod atomic {
        pub use crate::atomic::{AtomicIsize, AtomicPtr, AtomicU8, AtomicUsize};
    }
}

/// As `loom::thread`, for races that loom searches by itself.
pub mod thread {
    pub use loom::thread::spawn;
}
