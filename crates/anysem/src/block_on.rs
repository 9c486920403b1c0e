//! Waiting for a future on a plain thread.

use alloc::sync::Arc;
use alloc::task::Wake;
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use anysem_core::Semaphore;

/// Has a permit once the future was woken. The thread parks in a semaphore so that users' loom
/// models see the wait, and so that an executor further up the stack keeps its own wake-up.
struct Woken(Semaphore);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.add_permits_up_to(1, 1);
    }
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let woken = Arc::new(Woken(Semaphore::new(0).internal()));
    let waker = Waker::from(Arc::clone(&woken));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        woken.0.blocking_acquire().expect("never closed").forget();
    }
}
