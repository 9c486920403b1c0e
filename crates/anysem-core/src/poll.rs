//! Acquiring from a `poll_*` function, where there is no `.await`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use futures_core::Stream;

use crate::{AcquireOwned, OwnedSemaphorePermit, Semaphore, TryAcquireError};

/// Acquires from a [`Semaphore`] in a hand-written `poll` function, such as a tower service's
/// `poll_ready`. It has the methods of `tokio_util::sync::PollSemaphore`.
///
/// It allocates once, the first time that it has to wait. It is `Send`, `Sync` and `Unpin`, and is
/// a [`Stream`] of single permits that ends when the semaphore closes.
///
/// # Cancel safety
///
/// After a poll has returned `Pending`, it keeps its place in line, and then the permits that it
/// is granted, until it is polled again or dropped. A clone starts with no place in line.
///
/// # Example: a service that is ready when it has a permit
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{OwnedSemaphorePermit, PollSemaphore, Semaphore};
/// use std::future::poll_fn;
/// use std::sync::Arc;
/// use std::task::{Context, Poll, ready};
///
/// struct Limited {
///     semaphore: PollSemaphore,
///     permit: Option<OwnedSemaphorePermit>,
/// }
///
/// impl Limited {
///     fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
///         if self.permit.is_none() {
///             self.permit = ready!(self.semaphore.poll_acquire(cx));
///         }
///         Poll::Ready(if self.permit.is_some() { Ok(()) } else { Err("shut down") })
///     }
/// }
///
/// let semaphore = PollSemaphore::new(Arc::new(Semaphore::new(8)));
/// let mut service = Limited { semaphore, permit: None };
/// futures_executor::block_on(poll_fn(|cx| service.poll_ready(cx)))?;
/// assert_eq!(service.semaphore.available_permits(), 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PollSemaphore {
    semaphore: Arc<Semaphore>,
    /// The acquire that is waiting, if any. The box is kept for the next one.
    waiting: Option<Pin<Box<Option<AcquireOwned>>>>,
    /// How many permits that acquire asks for.
    wanted: u32,
}

impl PollSemaphore {
    /// Wraps `semaphore`, which others may go on using.
    pub fn new(semaphore: Arc<Semaphore>) -> Self {
        Self {
            semaphore,
            waiting: None,
            wanted: 0,
        }
    }

    /// Takes one permit, or waits in line for it. Returns `None` if the semaphore is closed.
    ///
    /// Only the waker of the latest call is woken. [`PollSemaphore`] has an example.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn poll_acquire(&mut self, cx: &mut Context<'_>) -> Poll<Option<OwnedSemaphorePermit>> {
        self.poll_acquire_many(cx, 1)
    }

    /// Like [`poll_acquire`](Self::poll_acquire), for `permits` at once.
    ///
    /// Asking for a different number while waiting goes to the back of the line.
    ///
    /// # Panics
    ///
    /// If `permits` is more than [`Semaphore::MAX_PERMITS`].
    ///
    /// # Example: wait for room to write
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use anysem::{PollSemaphore, Semaphore};
    /// use std::{future::poll_fn, sync::Arc};
    ///
    /// let mut bytes = PollSemaphore::new(Arc::new(Semaphore::new(4096)));
    /// let room = poll_fn(|cx| bytes.poll_acquire_many(cx, 1500)).await;
    /// assert_eq!(room.map(|permit| permit.num_permits()), Some(1500));
    /// # });
    /// ```
    #[inline]
    #[track_caller]
    pub fn poll_acquire_many(
        &mut self,
        cx: &mut Context<'_>,
        permits: u32,
    ) -> Poll<Option<OwnedSemaphorePermit>> {
        let mut slot = match &mut self.waiting {
            Some(slot) if slot.is_some() && self.wanted == permits => slot.as_mut(),
            waiting => {
                if let Some(slot) = waiting {
                    slot.set(None);
                }
                match Arc::clone(&self.semaphore).try_acquire_many_owned(permits) {
                    Ok(OwnedSemaphorePermit(mut permit)) => {
                        // It is this task's, where a `try_acquire` only knows the thread.
                        let trace = permit.trace.take();
                        let permit = permit.traced(trace, Some(cx.waker()));
                        return Poll::Ready(Some(OwnedSemaphorePermit(permit)));
                    }
                    Err(TryAcquireError::Closed) => return Poll::Ready(None),
                    Err(TryAcquireError::NoPermits) => self.wanted = permits,
                }
                let slot = waiting.get_or_insert_with(|| Box::pin(None));
                slot.set(Some(
                    Arc::clone(&self.semaphore).acquire_many_owned(permits),
                ));
                slot.as_mut()
            }
        };
        let acquire = slot
            .as_mut()
            .as_pin_mut()
            .expect("both arms leave an acquire");
        let result = ready!(acquire.poll(cx));
        slot.set(None);
        Poll::Ready(result.ok())
    }

    /// Calls [`Semaphore::available_permits`].
    pub fn available_permits(&self) -> usize {
        self.semaphore.available_permits()
    }

    /// Calls [`Semaphore::add_permits`].
    ///
    /// # Panics
    ///
    /// If the semaphore would hold more than [`Semaphore::MAX_PERMITS`].
    #[track_caller]
    pub fn add_permits(&self, n: usize) {
        self.semaphore.add_permits(n);
    }

    /// Calls [`Semaphore::close`].
    pub fn close(&self) {
        self.semaphore.close();
    }

    /// Another `Arc` of the semaphore.
    pub fn clone_inner(&self) -> Arc<Semaphore> {
        Arc::clone(&self.semaphore)
    }

    /// Gives up any place in line, and returns the semaphore.
    pub fn into_inner(self) -> Arc<Semaphore> {
        self.semaphore
    }
}

impl Stream for PollSemaphore {
    type Item = OwnedSemaphorePermit;

    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<OwnedSemaphorePermit>> {
        self.get_mut().poll_acquire(cx)
    }
}

impl Clone for PollSemaphore {
    fn clone(&self) -> Self {
        Self::new(self.clone_inner())
    }
}

impl AsRef<Semaphore> for PollSemaphore {
    fn as_ref(&self) -> &Semaphore {
        &self.semaphore
    }
}

impl fmt::Debug for PollSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PollSemaphore")
            .field("semaphore", &self.semaphore)
            .field(
                "waiting",
                &self.waiting.as_ref().is_some_and(|slot| slot.is_some()),
            )
            .finish()
    }
}
