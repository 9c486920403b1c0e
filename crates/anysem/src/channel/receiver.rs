//! The receiving side.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::pin::Pin;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};

use anysem_core::{AcquireOwned, OwnedSemaphorePermit, SemaphorePermit};
use futures_core::Stream;

use super::TryRecvError;
use super::heap::{Channel, Endpoint, impl_channel_end};
use super::waiter::Waiter;
use crate::lock::Lock;

/// The receiving side of a channel. Clones compete for the values.
///
/// # As a stream
///
/// A stream is not told when a `next()` is dropped. So once it has returned `Pending`, this
/// receiver stays in the queue, and a value is kept for it until it is used again or dropped. If other
/// receivers should get that value instead, wait in [`recv`](Self::recv).
///
/// # Share the values among workers
///
/// ```
/// use anysem::channel;
/// use futures_util::StreamExt;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = channel::unbounded();
///     let [first, second] = [receiver.clone(), receiver].map(|jobs| tokio::spawn(jobs.count()));
///     (0..10).for_each(|job| sender.send(job).unwrap());
///     drop(sender);
///     assert_eq!(first.await.unwrap() + second.await.unwrap(), 10);
/// }
/// ```
pub struct Receiver<T> {
    stream_wait: Lock<Option<StreamWait<T>>>,
    /// Spares a receive the lock on `stream_wait`. `Relaxed`: it is set only through `&mut self`.
    may_have_stream_wait: AtomicBool,
    endpoint: Endpoint<T>,
}

// A panic leaves the stream's wait whole or gone.
impl<T> UnwindSafe for Receiver<T> {}
impl<T> RefUnwindSafe for Receiver<T> {}

struct StreamWait<T> {
    /// Before `waiter`, so that it is dropped first.
    acquire: Pin<Box<AcquireOwned>>,
    waiter: Waiter<Arc<Channel<T>>>,
}

impl<T> Receiver<T> {
    pub(super) fn new(endpoint: Endpoint<T>) -> Self {
        Self {
            stream_wait: Lock::new(None),
            may_have_stream_wait: AtomicBool::new(false),
            endpoint,
        }
    }

    /// Waits for the next value. Gives `None` once the channel is closed and empty, and no
    /// [reservation](super::Reservation) is left.
    ///
    /// # Fairness
    ///
    /// Waiting receivers are woken in the order they first polled, one for each value, and a
    /// newcomer does not overtake them. After a close, what is left goes to whoever polls first.
    ///
    /// # Cancel safety
    ///
    /// A value leaves the channel only in the poll that returns it. If the future is dropped, the
    /// next receive gets the value.
    ///
    /// # Wait for a value, but not for ever
    ///
    /// ```
    /// use anysem::{channel, timeout};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded(1);
    ///     assert!(timeout(Tokio, Duration::from_secs(1), receiver.recv()).await.is_err());
    ///     sender.send("late").await.unwrap();
    ///     assert_eq!(receiver.recv().await, Some("late"));
    /// }
    /// ```
    pub async fn recv(&self) -> Option<T> {
        if let Poll::Ready(next) = self.try_pop() {
            return next;
        }
        let waiter = Waiter::new(&&*self.endpoint);
        let permit = self.endpoint.values.acquire().await;
        waiter.pop(permit.map(SemaphorePermit::forget))
    }

    /// Waits for a value as [`recv`](Self::recv) does, and adds it to `values` with any others that
    /// are there, up to `limit` in all. Values that other waiting receivers are owed stay.
    ///
    /// Returns how many it added: 0 only if `limit` is 0, or where `recv` gives `None`.
    ///
    /// # Cancel safety
    ///
    /// Values leave the channel only in the poll that finishes the call.
    ///
    /// # Write in batches
    ///
    /// ```
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = anysem::channel::unbounded();
    ///     (1..=5).for_each(|row| sender.send(row).unwrap());
    ///     let mut batch = Vec::new();
    ///     assert_eq!(receiver.recv_many(&mut batch, 3).await, 3);
    ///     assert_eq!(batch, [1, 2, 3]);
    /// }
    /// ```
    pub async fn recv_many(&self, values: &mut Vec<T>, limit: usize) -> usize {
        if limit == 0 {
            return 0;
        }
        let Some(first) = self.recv().await else {
            return 0;
        };
        values.push(first);
        1 + self.endpoint.pop_many(values, limit - 1)
    }

    /// Like [`recv`](Self::recv), for a thread that is not async. It parks the thread, so do not call
    /// it in a task.
    ///
    /// # Serve tasks from a thread
    ///
    /// ```
    /// use anysem::channel;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded(1);
    ///     let thread = std::thread::spawn(move || receiver.blocking_recv());
    ///     sender.send("from a task").await.unwrap();
    ///     assert_eq!(thread.join().unwrap(), Some("from a task"));
    /// }
    /// ```
    #[cfg(feature = "std")]
    pub fn blocking_recv(&self) -> Option<T> {
        if let Poll::Ready(next) = self.try_pop() {
            return next;
        }
        let waiter = Waiter::new(&&*self.endpoint);
        let permit = self.endpoint.values.blocking_acquire();
        waiter.pop(permit.map(|permit| permit.forget()))
    }

    /// Takes the next value, if there is one that no waiting receiver is owed.
    ///
    /// # Errors
    ///
    /// If there is none, saying whether more may come.
    ///
    /// # Tell an empty channel from a closed one
    ///
    /// ```
    /// use anysem::channel::{self, TryRecvError};
    ///
    /// let (sender, receiver) = channel::unbounded::<u8>();
    /// assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    /// drop(sender);
    /// assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    /// ```
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        TryRecvError::unless_ready(self.try_pop())
    }

    /// Like [`recv`](Self::recv), for a `poll` function. The receiver's `Stream` calls this.
    ///
    /// # Cancel safety
    ///
    /// No value is lost, but the receiver [stays in the queue](Self#as-a-stream) after `Pending`.
    ///
    /// # Receive in a hand-written future
    ///
    /// ```
    /// use std::task::{Context, Poll, Waker};
    ///
    /// let (sender, mut receiver) = anysem::channel::unbounded();
    /// let cx = &mut Context::from_waker(Waker::noop());
    /// assert_eq!(receiver.poll_recv(cx), Poll::Pending);
    /// sender.send(7).unwrap();
    /// assert_eq!(receiver.poll_recv(cx), Poll::Ready(Some(7)));
    /// ```
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut wait = match self.take_stream_wait() {
            Some(wait) => wait,
            None => match self.endpoint.try_pop() {
                Poll::Pending => StreamWait {
                    waiter: Waiter::new(&self.endpoint.channel),
                    acquire: Box::pin(Arc::clone(&self.endpoint.values).acquire_owned()),
                },
                next => return next,
            },
        };
        let Poll::Ready(permit) = wait.acquire.as_mut().poll(cx) else {
            self.stream_wait.with(|kept| *kept = Some(wait));
            *self.may_have_stream_wait.get_mut() = true;
            return Poll::Pending;
        };
        Poll::Ready(wait.waiter.pop(permit.map(OwnedSemaphorePermit::forget)))
    }

    /// First ends a wait that the stream left behind. Otherwise this receiver would wait behind
    /// itself, or keep a second value from the others.
    fn try_pop(&self) -> Poll<Option<T>> {
        drop(self.take_stream_wait());
        self.endpoint.try_pop()
    }

    fn take_stream_wait(&self) -> Option<StreamWait<T>> {
        if !self.may_have_stream_wait.load(Relaxed) {
            return None;
        }
        let wait = self.stream_wait.with(Option::take);
        self.may_have_stream_wait.store(false, Relaxed);
        wait
    }
}

impl<T> Stream for Receiver<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.get_mut().poll_recv(cx)
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(self.endpoint.clone())
    }
}

impl_channel_end!(Receiver, endpoint);
