//! Waiting for a slot that borrows nothing.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::diagnostics::Trace;

use super::acquire::Start;
use super::registration::Registration;
use super::slot::PoolRef;
use super::{Pool, Slot};
use crate::notify::BoxedWait;

impl Pool {
    /// Like [`acquire`](Self::acquire), but the slot keeps the pool alive, so it can move into a
    /// spawned task. It allocates only if it has to wait.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and loses no slot.
    ///
    /// # Spawn a task only when there is a slot for it
    ///
    /// ```
    /// use anysem::Pool;
    /// use std::sync::Arc;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let pool = Arc::new(Pool::new(2));
    ///     for request in 0..10 {
    ///         let slot = Arc::clone(&pool).acquire_owned().await;
    ///         tokio::spawn(async move {
    ///             println!("serving {request}");
    ///             drop(slot);
    ///         });
    ///     }
    ///     pool.wait_idle().await;
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire_owned(self: Arc<Self>) -> AcquireOwned {
        AcquireOwned::new(PoolRef::Shared(self), Trace::here())
    }

    /// Like [`try_acquire`](Self::try_acquire), but the slot keeps the pool alive.
    ///
    /// # Refuse a request when every slot is in use
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// let pool = Arc::new(anysem::Pool::new(1));
    /// let slot = Arc::clone(&pool).try_acquire_owned().unwrap();
    /// assert!(Arc::clone(&pool).try_acquire_owned().is_none());
    /// std::thread::spawn(move || drop(slot)).join().unwrap();
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire_owned(self: Arc<Self>) -> Option<Slot<'static>> {
        Slot::try_new(PoolRef::Shared(self), Trace::here(), None)
    }
}

/// The future of [`Pool::acquire_owned`].
#[must_use = "futures do nothing unless polled"]
pub struct AcquireOwned {
    pool: PoolRef<'static>,
    wait: Option<BoxedWait<'static, Slot<'static>>>,
    trace: Trace,
}

opaque_debug!(AcquireOwned);

impl AcquireOwned {
    pub(super) fn new(pool: PoolRef<'static>, trace: Trace) -> Self {
        Self {
            pool,
            wait: None,
            trace,
        }
    }

    /// Takes a slot or keeps waiting for one. After a slot, the next call asks for another.
    pub(crate) fn poll_slot(&mut self, cx: &mut Context<'_>) -> Poll<Slot<'static>> {
        let wait = match &mut self.wait {
            Some(wait) => wait,
            None => {
                if let Some(slot) =
                    Slot::try_new(self.pool.clone(), self.trace.fork(), Some(cx.waker()))
                {
                    return Poll::Ready(slot);
                }
                let (pool, trace) = (self.pool.clone(), self.trace.fork());
                self.wait.insert(Box::pin(async move {
                    let mut running = Start::new(Registration::new(&*pool, trace)).await;
                    Slot::new(running.transfer(pool.clone()))
                }))
            }
        };
        let slot = ready!(wait.as_mut().poll(cx));
        self.wait = None;
        Poll::Ready(slot)
    }
}

impl Future for AcquireOwned {
    type Output = Slot<'static>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Slot<'static>> {
        self.poll_slot(cx)
    }
}
