//! Runs one future on a core. It polls only when woken, so a lost wake-up hangs the program.

use core::pin::pin;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use portable_atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::board::{this_core, wait_for_interrupt};

static WOKEN: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
/// How often each core has been woken by the other.
pub static WAKES_ACROSS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// A waker's data is the number of its core.
static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), wake, wake, |_| ());

fn wake(data: *const ()) {
    let core = data.addr();
    WAKES_ACROSS[core].add(usize::from(core != this_core()), SeqCst);
    WOKEN[core].store(true, SeqCst);
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let core = this_core();
    // SAFETY: the table's functions never follow the pointer, and may run on either core.
    let waker = unsafe { Waker::new(core::ptr::without_provenance(core), &VTABLE) };
    let mut future = pin!(future);
    loop {
        WOKEN[core].store(false, SeqCst);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        // Spinning keeps both cores at work together. Sleeping spares a host that has to share one.
        while !(0..500).any(|_| WOKEN[core].load(SeqCst)) {
            wait_for_interrupt();
        }
    }
}
