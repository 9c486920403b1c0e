//! A fair, cancel-safe queue of values between any number of senders and receivers.
//!
//! Each value goes to one receiver. The channel closes when either side calls `close`, or when the
//! last sender or the last receiver is dropped. Values that were sent, or had room reserved, before
//! that can still be received. [`StaticChannel`] needs no allocator.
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

mod error;
mod shared;
mod static_channel;
mod waiter;

pub use error::{SendError, TryRecvError, TrySendError};
pub use static_channel::StaticChannel;

cfg_arc! {
    mod heap;
    mod poll_sender;
    mod receiver;
    mod reservation;
    mod sender;

    pub use heap::{bounded, channel, unbounded};
    pub use poll_sender::{PollSendError, PollSender};
    pub use receiver::Receiver;
    pub use reservation::{OwnedReservation, Reservation, Reservations};
    pub use sender::{Sender, UnboundedSender};
}
