//! A waker that counts, and that a thread can sleep on.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::Notify;

/// It orders nothing unless a thread sleeps on it, so it hides no missing ordering.
pub(crate) struct Signal {
    wakes: AtomicUsize,
    notify: Notify,
    on_wake: Box<dyn Fn() + Send + Sync>,
}

impl Signal {
    pub(crate) fn new() -> Arc<Self> {
        Self::running(|| ())
    }

    /// A signal whose waker also runs `on_wake`.
    pub(crate) fn running(on_wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            wakes: AtomicUsize::new(0),
            notify: Notify::new(),
            on_wake: Box::new(on_wake),
        })
    }

    pub(crate) fn wakes(&self) -> usize {
        self.wakes.load(Relaxed)
    }

    /// Sleeps until the next wake. If that is lost, loom reports a deadlock.
    pub(super) fn sleep(&self) {
        self.notify.wait();
    }

    pub(crate) fn poll<F: Future>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Waker::from(Arc::clone(self))))
    }

    pub(crate) fn block_on<F: Future>(self: &Arc<Self>, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            match self.poll(future.as_mut()) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.sleep(),
            }
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, Relaxed);
        self.notify.notify();
        (self.on_wake)();
    }
}
