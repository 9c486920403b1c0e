//! A fair, cancel-safe queue of values between any number of senders and receivers.
//!
//! Each value goes to one receiver. The channel closes when either side calls `close`, or when the
//! last sender or the last receiver is dropped. Values that were sent, or had room reserved, before
//! that can still be received.
//!
//! # Hand jobs to a worker, and slow the producer down
//!
//! ```
//! use anysem::channel;
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() {
//!     let (sender, receiver) = channel::bounded(8);
//!     let worker = tokio::spawn(async move {
//!         let mut sum = 0;
//!         while let Some(number) = receiver.recv().await {
//!             sum += number;
//!         }
//!         sum
//!     });
//!
//!     for number in 1..=100 {
//!         sender.send(number).await.unwrap(); // waits while 8 are buffered
//!     }
//!     drop(sender); // closes the channel, which ends the worker's loop
//!     assert_eq!(worker.await.unwrap(), 5050);
//! }
//! ```

/// What every end of a channel can do, through the `Endpoint` in its field `$endpoint`.
macro_rules! impl_channel_end {
    ($end:ident, $endpoint:tt) => {
        impl<T> $end<T> {
            /// Refuses further values, those of waiting senders included. Room that is already
            /// reserved can still be used. Receivers get all that was sent, and then `None`.
            ///
            /// # Shut down without losing a value
            ///
            /// ```
            /// let (sender, receiver) = anysem::channel::unbounded();
            /// sender.send("accepted").unwrap();
            /// receiver.close();
            /// assert!(sender.send("too late").is_err());
            /// assert_eq!(receiver.try_recv(), Ok("accepted"));
            /// ```
            pub fn close(&self) {
                self.$endpoint.close();
            }

            /// Whether the channel is closed. It may still hold values and reservations.
            pub fn is_closed(&self) -> bool {
                self.$endpoint.is_closed()
            }

            /// How many values have been sent and not yet received.
            pub fn len(&self) -> usize {
                self.$endpoint.len()
            }

            /// Whether every value sent has been received.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> core::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.$endpoint.describe(stringify!($end), f)
            }
        }
    };
}

mod error;
mod poll_sender;
mod receiver;
mod reservation;
mod sender;
mod shared;
mod waiter;

use anysem_core::Semaphore;

pub use error::{PollSendError, SendError, TryRecvError, TrySendError};
pub use poll_sender::PollSender;
pub use receiver::Receiver;
pub use reservation::{OwnedReservation, Reservation};
pub use sender::{Sender, UnboundedSender};

/// A channel that holds up to `capacity` values, and makes senders wait for room. Memory is taken
/// as it fills, and given back as it empties.
///
/// # Panics
///
/// If `capacity` is zero or above [`Semaphore::MAX_PERMITS`].
///
/// # Refuse values once the buffer is full
///
/// ```
/// let (sender, _receiver) = anysem::channel::bounded(1);
/// assert!(sender.try_send("fits").is_ok());
/// assert!(sender.try_send("does not").is_err());
/// ```
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(
        (1..=Semaphore::MAX_PERMITS).contains(&capacity),
        "a channel's capacity must be from 1 to `Semaphore::MAX_PERMITS`, not {capacity}"
    );
    let (sending, receiving) = shared::open(Some(capacity));
    (Sender(sending), Receiver::new(receiving))
}

/// [`bounded`] under tokio's name, so that `use anysem::channel as mpsc` ports a program.
///
/// # Panics
///
/// If `capacity` is zero or above [`Semaphore::MAX_PERMITS`].
///
/// # Port a program from tokio's `mpsc`
///
/// ```
/// use anysem::channel as mpsc; // was: use tokio::sync::mpsc;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = mpsc::channel(8);
///     sender.send("job").await.unwrap();
///     assert_eq!(receiver.recv().await, Some("job"));
/// }
/// ```
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    bounded(capacity)
}

/// A channel that grows as needed, so sending never waits.
///
/// # Send from code that cannot wait
///
/// ```
/// let (sender, receiver) = anysem::channel::unbounded();
/// sender.send("event").unwrap();
/// assert_eq!(receiver.try_recv(), Ok("event"));
/// ```
pub fn unbounded<T>() -> (UnboundedSender<T>, Receiver<T>) {
    let (sending, receiving) = shared::open(None);
    (UnboundedSender(sending), Receiver::new(receiving))
}
