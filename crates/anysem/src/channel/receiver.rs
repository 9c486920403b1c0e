//! The receiving side.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll};

use anysem_core::AcquireOwned;
use futures_core::Stream;

use super::TryRecvError;
use super::place::Place;
use super::shared::{Handle, Shared};
use crate::lock::Lock;

/// The receiving side of a channel. Clones compete for the values.
///
/// # As a stream
///
/// A stream is not told when a `next()` is dropped. So once it has returned `Pending`, this
/// receiver stays in line, and a value is kept for it until it is used again or dropped. If other
/// receivers should get that value instead, wait in [`recv`](Self::recv).
pub struct Receiver<T> {
    stream_wait: Lock<Option<StreamWait<T>>>,
    handle: Handle<T>,
}

struct StreamWait<T> {
    /// Before `place`, so that it is dropped first.
    claim: Pin<Box<AcquireOwned>>,
    place: Place<T, Arc<Shared<T>>>,
}

impl<T> Receiver<T> {
    pub(super) fn new(handle: Handle<T>) -> Self {
        Self {
            stream_wait: Lock::new(None),
            handle,
        }
    }

    /// Waits for the next value. Gives `None` once the channel is closed and empty.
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
    pub async fn recv(&self) -> Option<T> {
        if let Poll::Ready(next) = self.next_now_or_leave_line() {
            return next;
        }
        let place = Place::new(&&*self.handle);
        if let Ok(claim) = self.handle.values.acquire().await {
            claim.forget();
        }
        place.pop()
    }

    /// Takes the next value, if there is one that no waiting receiver is owed.
    ///
    /// # Errors
    ///
    /// If there is none, saying whether more may come.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        match self.next_now_or_leave_line() {
            Poll::Ready(next) => next.ok_or(TryRecvError::Closed),
            Poll::Pending => Err(TryRecvError::Empty),
        }
    }

    /// Gives up a place that the stream left behind, or this receiver would wait behind itself.
    fn next_now_or_leave_line(&self) -> Poll<Option<T>> {
        let next = self.handle.try_pop();
        if next.is_ready() {
            return next;
        }
        let Some(wait) = self.stream_wait.with(Option::take) else {
            return Poll::Pending;
        };
        drop(wait);
        self.handle.try_pop()
    }
}

impl<T> Stream for Receiver<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut wait = match self.stream_wait.with(Option::take) {
            Some(wait) => wait,
            None => match self.handle.try_pop() {
                Poll::Pending => StreamWait {
                    place: Place::new(&self.handle.shared),
                    claim: Box::pin(Arc::clone(&self.handle.values).acquire_owned()),
                },
                next => return next,
            },
        };
        let Poll::Ready(claim) = wait.claim.as_mut().poll(cx) else {
            self.stream_wait.with(|kept| *kept = Some(wait));
            return Poll::Pending;
        };
        if let Ok(claim) = claim {
            claim.forget();
        }
        Poll::Ready(wait.place.pop())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

impl_channel_end!(Receiver, handle);
