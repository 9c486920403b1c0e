//! A waker that counts its wake-ups, for polling futures by hand.

use core::pin::Pin;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use portable_atomic::AtomicUsize;

#[derive(Default)]
pub struct CountingWaker(AtomicUsize);

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), wake, wake, |_| ());

unsafe fn wake(data: *const ()) {
    // SAFETY: `poll` made the pointer from a static reference.
    unsafe { &*data.cast::<AtomicUsize>() }.add(1, Relaxed);
}

impl CountingWaker {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// The wake-ups since the last call.
    pub fn take_wakes(&self) -> usize {
        self.0.swap(0, Relaxed)
    }

    /// Polls `future` once with this waker.
    pub fn poll<F: Future>(&'static self, future: Pin<&mut F>) -> Poll<F::Output> {
        // SAFETY: the table's functions only add to an atomic that lives for ever.
        let waker = unsafe { Waker::new((&raw const self.0).cast(), &VTABLE) };
        future.poll(&mut Context::from_waker(&waker))
    }
}
