//! Reserving and sending from a `poll` function.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::error::Error;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::{AcquireOwned, OwnedSemaphorePermit};
use futures_sink::Sink;

use super::Sender;
use super::error::CLOSED;

/// A [`Sender`] for `poll` functions, such as a tower service's `poll_ready`. It has the calls of
/// tokio-util's `PollSender`, and is a `Sink`.
///
/// It allocates once, however often it waits. A clone has no reservation and no place in the queue.
///
/// # Wait for room in one call, and send in another
///
/// ```
/// use anysem::channel::{self, PollSender};
/// use std::future::poll_fn;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = channel::bounded(1);
///     let mut sender = PollSender::new(sender);
///     poll_fn(|cx| sender.poll_reserve(cx)).await.unwrap(); // in `poll_ready`
///     sender.send_item("request").unwrap(); // in `call`
///     assert_eq!(receiver.recv().await, Some("request"));
/// }
/// ```
pub struct PollSender<T> {
    acquire: Pin<Box<Option<AcquireOwned>>>,
    reserved: Option<OwnedSemaphorePermit>,
    /// After [`Self::close`], it is kept only until the reserved room is used or given up.
    /// Dropped after that room, since it may end the channel.
    sender: Option<Sender<T>>,
    is_closed: bool,
}

impl<T> PollSender<T> {
    /// Wraps `sender`.
    pub fn new(sender: Sender<T>) -> Self {
        Self::with_sender(Some(sender))
    }

    fn with_sender(sender: Option<Sender<T>>) -> Self {
        Self {
            acquire: Box::pin(None),
            reserved: None,
            is_closed: sender.is_none(),
            sender,
        }
    }

    /// Waits in the queue for room for one value. It then stays ready until
    /// [`send_item`](Self::send_item) uses that room.
    ///
    /// # Errors
    ///
    /// If the channel or this sender is closed.
    ///
    /// # Cancel safety
    ///
    /// The place in the queue, and then the room, is kept between calls. To give it up, call
    /// [`abort_send`](Self::abort_send) or drop this sender.
    ///
    /// # Wait until the receiver has made room
    ///
    /// ```
    /// use anysem::channel::{self, PollSender};
    /// use std::task::{Context, Waker};
    ///
    /// let (sender, receiver) = channel::bounded(1);
    /// sender.try_send("first").unwrap();
    /// let mut sender = PollSender::new(sender);
    /// let cx = &mut Context::from_waker(Waker::noop());
    /// assert!(sender.poll_reserve(cx).is_pending());
    /// receiver.try_recv().unwrap();
    /// assert!(sender.poll_reserve(cx).is_ready());
    /// sender.send_item("second").unwrap();
    /// ```
    pub fn poll_reserve(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), PollSendError<T>>> {
        if self.reserved.is_some() {
            return Poll::Ready(Ok(()));
        }
        if let (None, Some(sender)) = (&*self.acquire, &self.sender) {
            let acquire = Arc::clone(&sender.0.room).acquire_owned();
            self.acquire.set(Some(acquire));
        }
        if let Some(acquire) = self.acquire.as_mut().as_pin_mut() {
            self.reserved = ready!(acquire.poll(cx)).ok();
            self.acquire.set(None);
        }
        if self.reserved.is_none() {
            self.close();
            return Poll::Ready(Err(PollSendError(None)));
        }
        Poll::Ready(Ok(()))
    }

    /// Sends `value` into the room that [`poll_reserve`](Self::poll_reserve) took.
    ///
    /// # Errors
    ///
    /// Gives `value` back if every receiver has been dropped, or if this sender was closed before it
    /// had room.
    ///
    /// # Panics
    ///
    /// If this sender is open and `poll_reserve` has not returned `Ready(Ok(()))` since the last send.
    #[track_caller]
    pub fn send_item(&mut self, value: T) -> Result<(), PollSendError<T>> {
        let last_use = self.take_sender_if_closed();
        let Some(sender) = last_use.as_ref().or(self.sender.as_ref()) else {
            return Err(PollSendError(Some(value)));
        };
        let room = self.reserved.take();
        room.expect("`send_item` was called before `poll_reserve` was ready")
            .forget();
        let sent = sender.0.push(value);
        sent.map_err(|error| PollSendError(Some(error.0)))
    }

    /// Gives up the room or the place in the queue. Returns whether there was either.
    ///
    /// # Give room back when no request comes
    ///
    /// ```
    /// use anysem::channel::{self, PollSender};
    /// use std::task::{Context, Waker};
    ///
    /// let (sender, _receiver) = channel::bounded::<String>(1);
    /// let mut idle = PollSender::new(sender.clone());
    /// assert!(idle.poll_reserve(&mut Context::from_waker(Waker::noop())).is_ready());
    /// assert!(idle.abort_send());
    /// assert_eq!(sender.capacity(), 1);
    /// ```
    pub fn abort_send(&mut self) -> bool {
        let _dropped_last = self.take_sender_if_closed();
        let _end = self.sender.as_ref().map(|sender| sender.0.end_if_done());
        let had_either = self.acquire.is_some() | self.reserved.take().is_some();
        self.acquire.set(None);
        had_either
    }

    /// Reserves no more. Room that is already reserved can still be used.
    ///
    /// Unlike [`Sender::close`], this leaves the channel open for other senders.
    pub fn close(&mut self) {
        self.is_closed = true;
        if self.reserved.is_none() {
            self.abort_send();
        }
    }

    /// Whether this sender was closed, or [`poll_reserve`](Self::poll_reserve) has found the channel
    /// closed.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The sender inside, unless this one [is closed](Self::is_closed).
    pub fn get_ref(&self) -> Option<&Sender<T>> {
        self.sender.as_ref().filter(|_| !self.is_closed)
    }

    /// Called before anything that wakes, so that a waker's panic cannot keep the channel open.
    fn take_sender_if_closed(&mut self) -> Option<Sender<T>> {
        self.sender.take_if(|_| self.is_closed)
    }
}

/// Closing the sink gives back any room that it holds, and leaves the channel open for other senders.
///
/// # Forward a stream
///
/// ```
/// use anysem::channel::{self, PollSender};
/// use futures_util::{StreamExt, stream};
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = channel::bounded(1);
///     tokio::spawn(stream::iter(1..=3).map(Ok).forward(PollSender::new(sender)));
///     assert_eq!(receiver.collect::<Vec<_>>().await, [1, 2, 3]);
/// }
/// ```
impl<T> Sink<T> for PollSender<T> {
    type Error = PollSendError<T>;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.get_mut().poll_reserve(cx)
    }

    fn start_send(self: Pin<&mut Self>, value: T) -> Result<(), Self::Error> {
        self.get_mut().send_item(value)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.is_closed = true;
        self.abort_send();
        Poll::Ready(Ok(()))
    }
}

impl<T> Clone for PollSender<T> {
    fn clone(&self) -> Self {
        Self::with_sender(self.get_ref().cloned())
    }
}

impl<T> fmt::Debug for PollSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PollSender")
            .field("sender", &self.get_ref())
            .field("is_waiting", &self.acquire.is_some())
            .field("has_room", &self.reserved.is_some())
            .finish()
    }
}

/// The channel or the [`PollSender`] is closed.
///
/// # Get the request back from a closed sender
///
/// ```
/// use anysem::channel::{self, PollSender};
///
/// let (sender, _receiver) = channel::bounded(1);
/// let mut sender = PollSender::new(sender);
/// sender.close();
/// assert_eq!(sender.send_item("request").unwrap_err().into_inner(), Some("request"));
/// ```
pub struct PollSendError<T>(Option<T>);

impl<T> PollSendError<T> {
    /// The value that was not sent, if the error came from
    /// [`send_item`](PollSender::send_item).
    pub fn into_inner(self) -> Option<T> {
        self.0
    }
}

opaque_debug!(PollSendError<T>);

impl<T> fmt::Display for PollSendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(CLOSED)
    }
}

impl<T> Error for PollSendError<T> {}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for PollSendError<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "PollSendError(..)");
    }
}
