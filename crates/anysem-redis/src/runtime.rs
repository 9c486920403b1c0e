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
        let sleep = self.sleep(deadline.saturating_sub(self.now()));
        match select(pin!(future), sleep).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}
