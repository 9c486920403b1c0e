//! Cancels queued acquires, as a browser's main thread might. `.ci/targets` checks that its wasm
//! build links nothing that parks.

use std::pin::pin;
use std::task::{Context, Waker};

fn main() {
    let cx = &mut Context::from_waker(Waker::noop());
    let (semaphore, pool) = (anysem::Semaphore::new(0), anysem::Pool::new(1));
    assert!(pin!(semaphore.acquire()).poll(cx).is_pending());
    let _slot = pin!(pool.acquire()).poll(cx);
    assert!(pin!(pool.acquire()).poll(cx).is_pending());
}
