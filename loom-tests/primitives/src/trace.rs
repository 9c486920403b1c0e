//! What the threads of a race read, so that two searches of one model can be compared.

use std::cell::{Cell, RefCell};

/// Each thread's readings, in its own order, over all races of an execution.
pub type Trace = [Vec<isize>; 2];

/// No count in a model comes near this, so a larger value is an address.
const LEAST_ADDRESS: isize = 1 << 16;

// loom runs all threads of a model on one real thread, so they share these unseen.
thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
    /// The thread that is running, during a race.
    static THREAD: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs one execution of a model, and returns what its races read.
pub fn traced(execution: impl FnOnce()) -> Trace {
    TRACE.set(Some(Trace::default()));
    execution();
    TRACE.take().unwrap()
}

pub(crate) fn running_thread() -> Option<usize> {
    THREAD.get()
}

pub(crate) fn set_running_thread(thread: Option<usize>) {
    THREAD.set(thread);
}

/// Notes that the running thread has read these bits.
pub(crate) fn read(bits: usize) {
    // Addresses differ from one execution to the next.
    let value = (bits as isize).min(LEAST_ADDRESS);
    TRACE.with_borrow_mut(|trace| {
        if let Some((trace, thread)) = trace.as_mut().zip(THREAD.get()) {
            trace[thread].push(value);
        }
    });
}
