//! The sending side, bounded and unbounded.

use super::heap::{Endpoint, impl_channel_end};
use super::{SendError, TrySendError};

/// The sending side of a [`bounded`](super::bounded) channel. Clone it for each producer.
///
/// # Collect results from several tasks
///
/// ```
/// use anysem::channel;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = channel::bounded(2);
///     for id in 1..=3 {
///         let sender = sender.clone();
///         tokio::spawn(async move { sender.send(id * 10).await });
///     }
///     drop(sender);
///
///     let mut total = 0;
///     while let Some(result) = receiver.recv().await {
///         total += result;
///     }
///     assert_eq!(total, 60);
/// }
/// ```
pub struct Sender<T>(pub(super) Endpoint<T>);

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
    ///
    /// # Get a value back from a closed channel
    ///
    /// ```
    /// use anysem::channel::{self, SendError};
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded(1);
    ///     assert_eq!(sender.send("first").await, Ok(()));
    ///     drop(receiver);
    ///     assert_eq!(sender.send("second").await, Err(SendError("second")));
    /// }
    /// ```
    pub fn send(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        self.0.send(value)
    }

    /// Sends `value` if there is room now and no other sender is waiting for it.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is full or closed.
    ///
    /// # Drop samples when the consumer falls behind
    ///
    /// ```
    /// use anysem::channel;
    ///
    /// let (sender, _receiver) = channel::bounded(2);
    /// let dropped = (0..5).filter(|&sample| sender.try_send(sample).is_err()).count();
    /// assert_eq!(dropped, 3);
    /// ```
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(value)
    }

    /// Like [`send`](Self::send), for a thread that is not async. It parks the thread, so do not call
    /// it in a task.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is closed, or closes during the wait.
    ///
    /// # Feed a task from a thread
    ///
    /// ```
    /// use anysem::channel;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded(1);
    ///     std::thread::spawn(move || sender.blocking_send("from a thread"));
    ///     assert_eq!(receiver.recv().await, Some("from a thread"));
    /// }
    /// ```
    #[cfg(feature = "std")]
    pub fn blocking_send(&self, value: T) -> Result<(), SendError<T>> {
        let _end = self.0.end_if_done();
        self.0.send_into(self.0.room.blocking_acquire(), value)
    }

    /// How many more values could be sent now. Reserved room, and room that a waiting sender has
    /// been given, does not count.
    ///
    /// # See how far the consumer is behind
    ///
    /// ```
    /// let (sender, _receiver) = anysem::channel::bounded(8);
    /// sender.try_send("job").unwrap();
    /// assert_eq!((sender.capacity(), sender.max_capacity()), (7, 8));
    /// ```
    pub fn capacity(&self) -> usize {
        self.0.room.available_permits()
    }

    /// The capacity that the channel was made with.
    pub fn max_capacity(&self) -> usize {
        let capacity = self.0.capacity;
        capacity.expect("a `Sender`'s channel is bounded").get()
    }

    /// Waits until the channel is closed, for example because the last receiver was dropped.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future affects nothing else.
    ///
    /// # Stop working when nobody wants the result
    ///
    /// ```
    /// use anysem::channel;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let (sender, receiver) = channel::bounded::<u32>(1);
    ///     let producer = tokio::spawn(async move {
    ///         tokio::select! {
    ///             result = std::future::pending() => sender.send(result).await.is_ok(),
    ///             () = sender.closed() => false,
    ///         }
    ///     });
    ///     drop(receiver);
    ///     assert!(!producer.await.unwrap());
    /// }
    /// ```
    pub async fn closed(&self) {
        self.0.wait_closed().await;
    }
}

/// The sending side of an [`unbounded`](super::unbounded) channel.
///
/// # Report from a callback
///
/// ```
/// let (sender, receiver) = anysem::channel::unbounded();
/// ["a", "b"].into_iter().for_each(|name| sender.send(name).unwrap());
/// assert_eq!(receiver.len(), 2);
/// ```
pub struct UnboundedSender<T>(pub(super) Endpoint<T>);

impl<T> UnboundedSender<T> {
    /// Sends `value` without waiting.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is closed.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        if self.is_closed() {
            return Err(SendError(value));
        }
        self.0.push(value)
    }

    /// Waits until the channel is closed, for example because the last receiver was dropped.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future affects nothing else.
    pub async fn closed(&self) {
        self.0.wait_closed().await;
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
