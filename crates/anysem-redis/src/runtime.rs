//! The user's runtime with its type erased, so that no handle has a type parameter.

use std::pin::pin;
use std::time::Duration;

use anysem::{Spawn, Timer};
use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::oneshot;

pub(crate) trait Runtime: Send + Sync {
    fn now(&self) -> Duration;
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
    fn spawn_detached(&self, future: BoxFuture<'static, ()>);
}

impl<R: Timer<Sleep: Send + 'static> + Spawn + Send + Sync> Runtime for R {
    fn now(&self) -> Duration {
        Timer::now(self)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(Timer::sleep(self, duration))
    }

    fn spawn_detached(&self, future: BoxFuture<'static, ()>) {
        // Dropping a task's handle aborts it, so the task keeps its own handle until it ends.
        let (send_handle, own_handle) = oneshot::channel();
        let _ = send_handle.send(self.spawn(async move {
            future.await;
            drop(own_handle);
        }));
    }
}

impl dyn Runtime {
    /// The future's output, or `None` if the clock reaches `deadline` first.
    pub(crate) async fn until<F: Future>(
        &self,
        deadline: Duration,
        future: F,
    ) -> Option<F::Output> {
        self.within(deadline.saturating_sub(self.now()), future)
            .await
    }

    /// The future's output, or `None` if `limit` passes first.
    pub(crate) async fn within<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        // A future that is ready at once needs no timer.
        let sleep = async { self.sleep(limit).await };
        match select(pin!(future), pin!(sleep)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}

/// Runs a closure if it is dropped without being cancelled. A background task holds one to notice
/// that its runtime has shut down.
pub(crate) struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    pub(crate) fn new(action: F) -> Self {
        Self(Some(action))
    }

    pub(crate) fn cancel(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
