//! A future that a test polls by hand.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

pub(crate) struct Task<F> {
    future: Pin<Box<F>>,
    waker: Waker,
    wakes: Arc<AtomicUsize>,
}

impl<F: Future> Task<F> {
    pub(crate) fn new(future: F) -> Self {
        let mut task = Self {
            future: Box::pin(future),
            waker: Waker::noop().clone(),
            wakes: Arc::default(),
        };
        task.change_waker();
        task
    }

    /// Polls `future` once, and checks that it has to wait.
    #[track_caller]
    pub(crate) fn waiting(future: F) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_pending(), "it did not have to wait");
        task
    }

    /// As `waiting`, with a waker of the test's own.
    #[track_caller]
    pub(crate) fn waiting_with(future: F, waker: &Waker) -> Self {
        let mut task = Self::new(future);
        assert!(
            task.poll_with(waker).is_pending(),
            "it did not have to wait"
        );
        task
    }

    /// From the next poll on, only wakes of a new waker count.
    pub(crate) fn change_waker(&mut self) {
        self.wakes = Arc::default();
        let wakes = Arc::clone(&self.wakes);
        self.waker = waker_fn::waker_fn(move || _ = wakes.fetch_add(1, SeqCst));
    }

    pub(crate) fn poll(&mut self) -> Poll<F::Output> {
        poll_with(self.future.as_mut(), &self.waker)
    }

    pub(crate) fn poll_with(&mut self, waker: &Waker) -> Poll<F::Output> {
        poll_with(self.future.as_mut(), waker)
    }

    #[track_caller]
    pub(crate) fn finish(&mut self) -> F::Output {
        match self.poll() {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("it is still waiting"),
        }
    }

    pub(crate) fn wakes(&self) -> usize {
        self.wakes.load(SeqCst)
    }
}

pub(crate) fn poll_with<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}

/// Checks that `work` panics with a message that holds `cause`.
#[track_caller]
pub(crate) fn assert_panics<T>(cause: &str, work: impl FnOnce() -> T) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(work)) else {
        panic!("no panic about {cause:?}");
    };
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let message = text
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or_default();
    assert!(
        message.contains(cause),
        "{message:?} does not name {cause:?}"
    );
}
