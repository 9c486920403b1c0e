//! The user's runtime with its type erased, so that no handle has a type parameter.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anysem::{AnySleep, AnyTimer, Spawn, Timer};
use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::oneshot;

#[derive(Clone)]
pub(crate) struct Runtime {
    timer: AnyTimer,
    spawn: Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>,
}

impl Runtime {
    pub(crate) fn new<R>(runtime: R) -> Self
    where
        R: Timer<Sleep: Send + 'static> + Spawn + Send + Sync + 'static,
    {
        let runtime = Arc::new(runtime);
        Self {
            timer: AnyTimer::new(runtime.clone()),
            spawn: Arc::new(move |future| {
                // Dropping a task's handle aborts it, so the task keeps its own until it ends.
                let (send_handle, own_handle) = oneshot::channel();
                let _ = send_handle.send(runtime.spawn(async move {
                    future.await;
                    drop(own_handle);
                }));
            }),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.timer.now()
    }

    pub(crate) fn sleep(&self, duration: Duration) -> AnySleep {
        self.timer.sleep(duration)
    }

    pub(crate) fn spawn_detached(&self, future: BoxFuture<'static, ()>) {
        (self.spawn)(future);
    }

    /// The future's output, or `None` if the clock reaches `deadline` first.
    pub(crate) async fn until<F: Future>(
        &self,
        deadline: Duration,
        future: F,
    ) -> Option<F::Output> {
        self.within(deadline.saturating_sub(self.now()), future)
            .await
    }

    /// The future's output, or `None` if `limit` passes first. That is routine here, so it does
    /// not use `anysem::timeout`, which would trace it as a failure.
    pub(crate) async fn within<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        // A future that is ready at once needs no timer.
        let sleep = async { self.sleep(limit).await };
        match select(pin!(future), pin!(sleep)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}
