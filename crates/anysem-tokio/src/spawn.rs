//! Tasks on the current runtime.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anysem_core::Spawn;
use tokio::task::{JoinError, JoinHandle};

use crate::Tokio;

impl Spawn for Tokio {
    type Task<T: Send + 'static> = Task<T>;

    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        Task(tokio::spawn(future))
    }
}

/// The handle of a tokio task. Dropping it aborts the task.
///
/// # Panics
///
/// Awaiting it resumes the task's panic, and panics if the task's runtime has shut down.
#[derive(Debug)]
#[must_use = "dropping the handle aborts the task"]
pub struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match ready!(Pin::new(&mut self.0).poll(cx)).map_err(JoinError::try_into_panic) {
            Ok(output) => Poll::Ready(output),
            Err(Ok(panic)) => resume_unwind(panic),
            Err(Err(_)) => panic!("the task's tokio runtime shut down before the task finished"),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
