//! The receiving side.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::{AcquireOwned, TryAcquireError};
use futures_core::Stream;

use super::TryRecvError;
use super::shared::Handle;
use crate::lock::Lock;

/// The receiving side of a channel. Clones compete for the values.
///
/// # As a stream
///
/// A stream is not told when a `next()` is dropped. So once it has returned `Pending`, this
/// receiver stays in line, and a value is kept for it until it is used again or dropped. If other
/// receivers should get that value instead, wait in [`recv`](Self::recv).
pub struct Receiver<T> {
    /// The stream's place in line.
    place: Lock<Option<Pin<Box<AcquireOwned>>>>,
    handle: Handle<T>,
}

impl<T> Receiver<T> {
    pub(super) fn new(handle: Handle<T>) -> Self {
        Self {
            place: Lock::new(None),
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
        if let Ok(claim) = self.handle.values.acquire().await {
            claim.forget();
        }
        self.handle.pop()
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

    fn next_now(&self) -> Poll<Option<T>> {
        match self.handle.values.try_acquire() {
            Ok(claim) => claim.forget(),
            Err(TryAcquireError::Closed) => {}
            Err(TryAcquireError::NoPermits) => return Poll::Pending,
        }
        Poll::Ready(self.handle.pop())
    }

    /// Gives up a place that the stream left behind, or this receiver would wait behind itself.
    fn next_now_or_leave_line(&self) -> Poll<Option<T>> {
        let next = self.next_now();
        if next.is_ready() {
            return next;
        }
        let Some(place) = self.place.with(Option::take) else {
            return Poll::Pending;
        };
        drop(place);
        self.next_now()
    }
}

impl<T> Stream for Receiver<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut place = match self.place.with(Option::take) {
            Some(place) => place,
            None => match self.next_now() {
                Poll::Pending => Box::pin(Arc::clone(&self.handle.values).acquire_owned()),
                next => return next,
            },
        };
        let granted = place.as_mut().poll(cx);
        if granted.is_pending() {
            self.place.with(|kept| *kept = Some(place));
        }
        if let Ok(claim) = ready!(granted) {
            claim.forget();
        }
        Poll::Ready(self.handle.pop())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

impl_channel_end!(Receiver, handle);
