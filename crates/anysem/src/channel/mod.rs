//! A fair, cancel-safe queue of values between any number of senders and receivers.
//!
//! Each value goes to one receiver. The channel closes when either side calls `close`, or when the
//! last sender or the last receiver is dropped. Values sent before that can still be received.
//!
//! ```
//! use anysem::channel;
//!
//! # anysem_testkit::Executor::new().block_on(async {
//! let (sender, receiver) = channel::bounded(2);
//! sender.send("a").await.unwrap();
//! sender.send("b").await.unwrap();
//! drop(sender);
//!
//! assert_eq!(receiver.recv().await, Some("a"));
//! assert_eq!(receiver.recv().await, Some("b"));
//! assert_eq!(receiver.recv().await, None);
//! # });
//! ```

/// What every end of a channel can do, through the `Handle` in its field `$handle`.
macro_rules! impl_channel_end {
    ($end:ident, $handle:tt) => {
        impl<T> $end<T> {
            /// Refuses further values, those of waiting senders included. Receivers get what was
            /// already sent, and then `None`.
            pub fn close(&self) {
                self.$handle.close();
            }

            /// Whether the channel refuses further values. It may still hold some.
            pub fn is_closed(&self) -> bool {
                self.$handle.is_closed()
            }

            /// How many values have been sent and not yet received.
            pub fn len(&self) -> usize {
                self.$handle.len()
            }

            /// Whether every value sent has been received.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> core::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.$handle.describe(stringify!($end), f)
            }
        }
    };
}

mod error;
mod place;
mod receiver;
mod sender;
mod shared;

use anysem_core::Semaphore;

pub use error::{SendError, TryRecvError, TrySendError};
pub use receiver::Receiver;
pub use sender::{Reservation, Sender, UnboundedSender};

/// A channel that holds up to `capacity` values, and makes senders wait for room. Memory is taken
/// as it fills.
///
/// # Panics
///
/// If `capacity` is zero or above [`Semaphore::MAX_PERMITS`].
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(
        (1..=Semaphore::MAX_PERMITS).contains(&capacity),
        "a channel's capacity must be from 1 to `Semaphore::MAX_PERMITS`, not {capacity}"
    );
    let (sending, receiving) = shared::open(Some(capacity));
    (Sender(sending), Receiver::new(receiving))
}

/// A channel that grows as needed, so sending never waits.
pub fn unbounded<T>() -> (UnboundedSender<T>, Receiver<T>) {
    let (sending, receiving) = shared::open(None);
    (UnboundedSender(sending), Receiver::new(receiving))
}
