//! Finishing a job although a waker panics.

use core::task::Waker;

/// Runs its closure when dropped, by a panic too.
#[derive(Debug)]
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs `work`, and `recover` only if `work` panics.
#[inline]
pub(crate) fn on_unwind<R>(work: impl FnOnce() -> R, recover: impl FnMut()) -> R {
    let guard = Finally(recover);
    let output = work();
    core::mem::forget(guard);
    output
}

/// Whether a new panic would be the second, which aborts if it leaves a destructor.
pub(crate) fn is_unwinding() -> bool {
    #[cfg(feature = "std")]
    return std::thread::panicking();
    #[cfg(not(feature = "std"))]
    false
}

/// Wakes a task. The waker's panic passes through, unless another is already under way.
#[inline]
pub(crate) fn wake(waker: Waker) {
    #[cfg(feature = "std")]
    if let Err(panic) = std::panic::catch_unwind(|| waker.wake()) {
        if !is_unwinding() {
            std::panic::resume_unwind(panic);
        }
    }
    #[cfg(not(feature = "std"))]
    waker.wake();
}
