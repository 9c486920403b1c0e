//! The critical section of a chip with several cores: one lock for the whole program.
//!
//! Interrupts on one core are a subset of what threads do under it. Unlike the real one it does
//! not nest, so a waker that is run inside it and calls back in fails the model.

use loom::sync::Mutex;

loom::lazy_static! {
    static ref SECTION: Mutex<()> = Mutex::new(());
}

/// Runs `work` inside the critical section.
pub fn with<R>(work: impl FnOnce(()) -> R) -> R {
    let _inside = SECTION.lock().unwrap();
    work(())
}
