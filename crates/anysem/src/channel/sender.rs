//! The sending side, bounded and unbounded.

use core::fmt;

use anysem_core::{SemaphorePermit, TryAcquireError};

use super::shared::Handle;
use super::{SendError, TrySendError};

/// The sending side of a [`bounded`](super::bounded) channel.
pub struct Sender<T>(pub(super) Handle<T>);

impl<T> Sender<T> {
    /// Waits for room, then sends `value`.
    ///
    /// # Fairness
    ///
    /// Waiting senders get room in the order they first polled.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is closed, or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped unfinished, nothing was sent and `value` is dropped with it. To
    /// keep the value, wait in [`reserve`](Self::reserve) instead.
    pub async fn send(&self, value: T) -> Result<(), SendError<T>> {
        match self.0.room.acquire().await {
            Ok(room) => self.reservation(room).send(value),
            Err(_) => Err(SendError(value)),
        }
    }

    /// Sends `value` if there is room now and no other sender is waiting for it.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is full or closed.
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        match self.0.room.try_acquire() {
            Ok(room) => (self.reservation(room).send(value))
                .map_err(|SendError(value)| TrySendError::Closed(value)),
            Err(TryAcquireError::NoPermits) => Err(TrySendError::Full(value)),
            Err(TryAcquireError::Closed) => Err(TrySendError::Closed(value)),
        }
    }

    /// Waits in line with [`send`](Self::send) for room for one value.
    ///
    /// # Errors
    ///
    /// If the channel is closed, or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future, or the reservation, passes the room on.
    pub async fn reserve(&self) -> Result<Reservation<'_, T>, SendError<()>> {
        let room = self.0.room.acquire().await.map_err(|_| SendError(()))?;
        Ok(self.reservation(room))
    }

    fn reservation<'a>(&'a self, room: SemaphorePermit<'a>) -> Reservation<'a, T> {
        Reservation { sender: self, room }
    }
}

/// Room for one value, from [`Sender::reserve`].
#[must_use = "dropping it gives the room back"]
pub struct Reservation<'a, T> {
    sender: &'a Sender<T>,
    room: SemaphorePermit<'a>,
}

impl<T> Reservation<'_, T> {
    /// Sends `value` without waiting.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel has closed meanwhile.
    pub fn send(self, value: T) -> Result<(), SendError<T>> {
        self.room.forget();
        self.sender.0.push(value)
    }
}

impl<T> fmt::Debug for Reservation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(self.sender).finish()
    }
}

/// The sending side of an [`unbounded`](super::unbounded) channel.
pub struct UnboundedSender<T>(pub(super) Handle<T>);

impl<T> UnboundedSender<T> {
    /// Sends `value` without waiting.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is closed.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.0.push(value)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Clone for UnboundedSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl_channel_end!(Sender, 0);
impl_channel_end!(UnboundedSender, 0);
