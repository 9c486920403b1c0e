//! Finishing a piece of work although a waker panics halfway through it.

/// Runs its closure when dropped, so also while a panic unwinds.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
