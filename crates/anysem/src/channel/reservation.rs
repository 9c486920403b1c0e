//! Room that is taken before the value to put in it exists.

use alloc::sync::Arc;
use core::fmt;
use core::iter::FusedIterator;

use anysem_core::{OwnedSemaphorePermit, SemaphorePermit};

use super::{SendError, Sender, TrySendError};

impl<T> Sender<T> {
    /// Waits in the queue with [`send`](Self::send) for room for one value.
    ///
    /// # Errors
    ///
    /// If the channel is closed, or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future, or the reservation, passes the room on.
    ///
    /// # Keep a value if there is no room in time
    ///
    /// ```
    /// use anysem::{channel, timeout};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let (sender, _receiver) = channel::bounded(1);
    ///     let mut unsent = Vec::new();
    ///     for report in ["first", "second"] {
    ///         match timeout(Tokio, Duration::from_secs(1), sender.reserve()).await {
    ///             Ok(Ok(room)) => room.send(report).unwrap(),
    ///             _ => unsent.push(report),
    ///         }
    ///     }
    ///     assert_eq!(unsent, ["second"]);
    /// }
    /// ```
    pub async fn reserve(&self) -> Result<Reservation<'_, T>, SendError<()>> {
        let _end = self.0.end_if_done();
        let room = Some(self.0.room.acquire().await.map_err(|_| SendError(()))?);
        Ok(Reservation { sender: self, room })
    }

    /// Takes room for one value, if there is some now and no other sender is waiting for it.
    ///
    /// # Errors
    ///
    /// If the channel is full or closed.
    ///
    /// # Send two values or neither
    ///
    /// ```
    /// let (sender, receiver) = anysem::channel::bounded(2);
    /// if let (Ok(first), Ok(second)) = (sender.try_reserve(), sender.try_reserve()) {
    ///     first.send("header").unwrap();
    ///     second.send("body").unwrap();
    /// }
    /// assert_eq!(receiver.len(), 2);
    /// ```
    pub fn try_reserve(&self) -> Result<Reservation<'_, T>, TrySendError<()>> {
        let room = self.0.room.try_acquire();
        let room = Some(room.map_err(|cause| TrySendError::new(cause, ()))?);
        Ok(Reservation { sender: self, room })
    }

    /// Like [`reserve`](Self::reserve), for `count` values at once. Senders that come later wait
    /// behind it until all of that room is free.
    ///
    /// # Errors
    ///
    /// If the channel is closed or closes during the wait, or at once if `count` is above its
    /// [`max_capacity`](Self::max_capacity).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future, or the iterator, passes the unused room on.
    ///
    /// # Send all parts of a message or none
    ///
    /// ```
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = anysem::channel::bounded(8);
    ///     let parts = ["header", "body"];
    ///     for (room, part) in sender.reserve_many(parts.len()).await.unwrap().zip(parts) {
    ///         room.send(part).unwrap();
    ///     }
    ///     assert_eq!(receiver.len(), 2);
    /// }
    /// ```
    pub async fn reserve_many(&self, count: usize) -> Result<Reservations<'_, T>, SendError<()>> {
        if count > self.max_capacity() {
            return Err(SendError(()));
        }
        let _end = self.0.end_if_done();
        let room = self.0.room.request(count).acquire().await;
        let room = Some(room.map_err(|_| SendError(()))?);
        Ok(Reservations(Reservation { sender: self, room }))
    }

    /// Like [`try_reserve`](Self::try_reserve), for `count` values at once.
    ///
    /// # Errors
    ///
    /// If the channel has less room than that, or is closed.
    pub fn try_reserve_many(&self, count: usize) -> Result<Reservations<'_, T>, TrySendError<()>> {
        if count > self.max_capacity() {
            return Err(TrySendError::Full(()));
        }
        let room = self.0.room.request(count).try_acquire();
        let room = Some(room.map_err(|cause| TrySendError::new(cause, ()))?);
        Ok(Reservations(Reservation { sender: self, room }))
    }

    /// Like [`reserve`](Self::reserve), but the reservation owns the sender, so it can move into a
    /// spawned task.
    ///
    /// # Errors
    ///
    /// If the channel is closed, or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future, or the reservation, passes the room on and drops the sender.
    ///
    /// # Spawn producers only as fast as their results are taken
    ///
    /// ```
    /// use anysem::channel;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded(1);
    ///     tokio::spawn(async move {
    ///         for n in 1..=2 {
    ///             let room = sender.clone().reserve_owned().await.unwrap();
    ///             tokio::spawn(async move { room.send(n * 10).is_ok() });
    ///         }
    ///     });
    ///     assert_eq!((receiver.recv().await, receiver.recv().await), (Some(10), Some(20)));
    /// }
    /// ```
    pub async fn reserve_owned(self) -> Result<OwnedReservation<T>, SendError<()>> {
        let room = Arc::clone(&self.0.room).acquire_owned().await;
        let room = room.map_err(|_| SendError(()))?;
        Ok(OwnedReservation { room, sender: self })
    }

    /// Like [`try_reserve`](Self::try_reserve), but the reservation owns the sender.
    ///
    /// # Errors
    ///
    /// Gives the sender back if the channel is full or closed.
    ///
    /// # Get the sender back from a full channel
    ///
    /// ```
    /// let (sender, _receiver) = anysem::channel::bounded(1);
    /// let sender = sender.try_reserve_owned().unwrap().send("fits").unwrap();
    /// let sender = sender.try_reserve_owned().unwrap_err().into_inner();
    /// assert_eq!(sender.capacity(), 0);
    /// ```
    pub fn try_reserve_owned(self) -> Result<OwnedReservation<T>, TrySendError<Self>> {
        match Arc::clone(&self.0.room).try_acquire_owned() {
            Ok(room) => Ok(OwnedReservation { room, sender: self }),
            Err(cause) => Err(TrySendError::new(cause, self)),
        }
    }
}

/// Room for one value, from [`Sender::reserve`] or [`Sender::try_reserve`].
///
/// It outlasts a `close`: receivers get `None` only once it has been used or dropped.
///
/// # Build a value only if it fits
///
/// ```
/// let (sender, receiver) = anysem::channel::bounded(1);
/// if let Ok(room) = sender.try_reserve() {
///     room.send("costly".repeat(2)).unwrap();
/// }
/// assert_eq!(receiver.len(), 1);
/// ```
#[must_use = "dropping it gives the room back"]
pub struct Reservation<'a, T> {
    sender: &'a Sender<T>,
    room: Option<SemaphorePermit<'a>>,
}

impl<T> Reservation<'_, T> {
    /// Sends `value` without waiting, even after a `close`.
    ///
    /// # Errors
    ///
    /// Gives `value` back if every receiver has been dropped.
    pub fn send(mut self, value: T) -> Result<(), SendError<T>> {
        if let Some(room) = self.room.take() {
            room.forget();
        }
        self.sender.0.push(value)
    }
}

impl<T> Drop for Reservation<'_, T> {
    fn drop(&mut self) {
        let _end = self.sender.0.end_if_done();
        self.room = None;
    }
}

impl<T> fmt::Debug for Reservation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(self.sender).finish()
    }
}

/// Room for several values, one [`Reservation`] at a time. [`Sender::reserve_many`] has an example.
#[must_use = "dropping it gives the room back"]
pub struct Reservations<'a, T>(Reservation<'a, T>);

impl<'a, T> Iterator for Reservations<'a, T> {
    type Item = Reservation<'a, T>;

    fn next(&mut self) -> Option<Reservation<'a, T>> {
        let (sender, one) = (self.0.sender, self.0.room.as_mut()?.split(1)?);
        Some(Reservation {
            sender,
            room: Some(one),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.0.room.as_ref().map_or(0, SemaphorePermit::num_permits);
        (left, Some(left))
    }
}

impl<T> ExactSizeIterator for Reservations<'_, T> {}

impl<T> FusedIterator for Reservations<'_, T> {}

impl<T> fmt::Debug for Reservations<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservations")
            .field("len", &self.len())
            .field("sender", self.0.sender)
            .finish()
    }
}

/// A sender with room for one value, from [`Sender::reserve_owned`] or
/// [`Sender::try_reserve_owned`].
///
/// # Start a task only when its result has room
///
/// ```
/// use anysem::channel;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = channel::bounded(1);
///     let room = sender.reserve_owned().await.unwrap();
///     tokio::spawn(async move { room.send(6 * 7).is_ok() });
///     assert_eq!(receiver.recv().await, Some(42));
/// }
/// ```
#[must_use = "dropping it gives the room back"]
pub struct OwnedReservation<T> {
    /// Before `sender`, whose drop may end the channel.
    room: OwnedSemaphorePermit,
    sender: Sender<T>,
}

impl<T> OwnedReservation<T> {
    /// Sends `value` without waiting, even after a `close`, and returns the sender.
    ///
    /// # Errors
    ///
    /// Gives `value` back if every receiver has been dropped.
    pub fn send(self, value: T) -> Result<Sender<T>, SendError<T>> {
        self.room.forget();
        self.sender.0.push(value)?;
        Ok(self.sender)
    }

    /// Gives the room back unused, and returns the sender.
    pub fn release(self) -> Sender<T> {
        drop(self.room);
        drop(self.sender.0.end_if_done());
        self.sender
    }
}

impl<T> fmt::Debug for OwnedReservation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedReservation")
            .field(&self.sender)
            .finish()
    }
}
