use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

/// A waker that counts its wake-ups, for polling futures by hand.
#[derive(Debug, Default)]
pub struct CountingWaker(Arc<Count>);

#[derive(Debug, Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl CountingWaker {
    /// A waker that has not been woken.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many times it has been woken.
    pub fn wakes(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    /// A [`Waker`] that adds to this count.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    /// Polls `future` once with this waker.
    pub fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&self.waker()))
    }
}
