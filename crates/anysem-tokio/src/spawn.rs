//! Tasks on the current runtime.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anysem_core::Spawn;
use tokio::task::{JoinError, JoinHandle};

use crate::Tokio;

/// A runtime that shuts down drops its tasks one by one, while its other workers go on polling
/// theirs until they notice: for `event_interval` polls, 61 by default. So a task whose child was
/// dropped first yields, and is dropped in its turn. Whoever outlasts this many yields belongs to
/// no such runtime, and would wait for ever.
const YIELDS_AFTER_SHUTDOWN: u32 = 10_000;

impl Spawn for Tokio {
    type Task<T: Send + 'static> = Task<T>;

    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        Task {
            handle: tokio::spawn(future),
            yields: 0,
        }
    }
}

/// The handle of a tokio task. Dropping it aborts the task.
///
/// # Panics
///
/// Awaiting it resumes the task's panic. If the task's runtime shuts down, that runtime's other
/// tasks are dropped quietly, but awaiting it from anywhere else panics.
#[derive(Debug)]
#[must_use = "dropping the handle aborts the task"]
pub struct Task<T> {
    handle: JoinHandle<T>,
    /// Since the runtime dropped the task.
    yields: u32,
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        if self.yields == 0 {
            match ready!(Pin::new(&mut self.handle).poll(cx)).map_err(JoinError::try_into_panic) {
                Ok(output) => return Poll::Ready(output),
                Err(Ok(panic)) => resume_unwind(panic),
                Err(Err(_dropped)) => {}
            }
        }
        self.yields += 1;
        assert!(
            self.yields < YIELDS_AFTER_SHUTDOWN,
            "the task's tokio runtime shut down before the task finished"
        );
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}
