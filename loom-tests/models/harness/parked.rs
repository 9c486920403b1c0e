//! Playing the executor for the futures of the patterns.

use std::pin::Pin;
use std::sync::Arc;

use super::Signal;

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    Signal::new().block_on(future)
}

/// A future that has returned `Pending`, and the waker that it was given.
pub(crate) struct Parked<F>(Pin<Box<F>>, Arc<Signal>);

impl<F: Future> Parked<F> {
    pub(crate) fn new(future: F) -> Self {
        let mut parked = Self(Box::pin(future), Signal::new());
        assert!(parked.1.poll(parked.0.as_mut()).is_pending());
        parked
    }

    /// Polls it as long as it is woken, as an executor would. `None` if it goes back to sleep.
    pub(crate) fn outcome(&mut self) -> Option<F::Output> {
        while self.1.wakes() > 0 {
            self.1 = Signal::new();
            if let std::task::Poll::Ready(output) = self.1.poll(self.0.as_mut()) {
                return Some(output);
            }
        }
        None
    }
}
