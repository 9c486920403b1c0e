//! Waking many tasks.

use core::task::Waker;

/// Wakes each of `wakers`, even if some panic. The first panic then passes through, unless another
/// is already under way.
#[cfg(feature = "std")]
pub(crate) fn wake_all(wakers: impl Iterator<Item = Waker>) {
    let panics = wakers.filter_map(|waker| std::panic::catch_unwind(|| waker.wake()).err());
    let first = panics.reduce(|first, _| first);
    if let Some(panic) = first.filter(|_| !std::thread::panicking()) {
        std::panic::resume_unwind(panic);
    }
}

/// Wakes each of `wakers`, even if one panics. A second panic aborts.
#[cfg(not(feature = "std"))]
pub(crate) fn wake_all(wakers: impl Iterator<Item = Waker>) {
    struct Rest<I: Iterator<Item = Waker>>(I);

    impl<I: Iterator<Item = Waker>> Drop for Rest<I> {
        fn drop(&mut self) {
            self.0.by_ref().for_each(Waker::wake);
        }
    }

    Rest(wakers).0.by_ref().for_each(Waker::wake);
}
