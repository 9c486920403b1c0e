//! A channel on the heap, which its senders and receivers own together.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::borrow::Borrow;
use core::ops::Deref;
use core::panic::{RefUnwindSafe, UnwindSafe};

use anysem_core::Semaphore;

use super::shared::{Queue, Shared};
use super::waiter::Handle;
use super::{Receiver, Sender, UnboundedSender};
use crate::Finally;
use crate::lock::Lock;
use crate::shrink::shrink_if_sparse;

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
    let (sending, receiving) = open(capacity);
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
    let (sending, receiving) = open(0);
    (UnboundedSender(sending), Receiver::new(receiving))
}

/// A `capacity` of 0 is no bound.
fn open<T>(capacity: usize) -> (Endpoint<T>, Endpoint<T>) {
    let semaphore = |permits| Arc::new(Semaphore::new(permits).internal());
    let channel = Arc::new(Channel {
        shared: Shared::new(VecDeque::new(), semaphore(0), semaphore(capacity), capacity),
        closed: Semaphore::new(0).internal(),
        endpoints: Lock::new([0; 2]),
    });
    (
        Endpoint::new(&channel, Side::Sending),
        Endpoint::new(&channel, Side::Receiving),
    )
}

impl<T> Queue for VecDeque<T> {
    type Value = T;

    fn len(&self) -> usize {
        self.len()
    }

    fn push(&mut self, value: T) {
        self.push_back(value);
    }

    fn pop(&mut self) -> Option<T> {
        shrink_if_sparse(self);
        self.pop_front()
    }
}

pub(super) struct Channel<T> {
    shared: Shared<VecDeque<T>, Arc<Semaphore>>,
    /// Never has a permit, so an acquire ends only when the channel closes.
    closed: Semaphore,
    /// How many endpoints each [`Side`] has.
    endpoints: Lock<[usize; 2]>,
}

// As for `Shared`.
impl<T> UnwindSafe for Channel<T> {}
impl<T> RefUnwindSafe for Channel<T> {}

impl<T> Handle for Arc<Channel<T>> {
    type Queue = VecDeque<T>;

    fn shared(&self) -> &Shared<VecDeque<T>, impl Borrow<Semaphore>> {
        &self.shared
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Sending,
    Receiving,
}

/// A counted reference from one side. The last of either side closes and ends the channel.
pub(super) struct Endpoint<T> {
    pub(super) channel: Arc<Channel<T>>,
    side: Side,
}

impl<T> Endpoint<T> {
    fn new(channel: &Arc<Channel<T>>, side: Side) -> Self {
        channel.endpoints.with(|counts| counts[side as usize] += 1);
        Self {
            channel: Arc::clone(channel),
            side,
        }
    }

    pub(super) fn close(&self) {
        let _even_if_a_waker_panics = Finally(|| self.channel.closed.close());
        self.channel.shared.close();
    }

    pub(super) async fn wait_closed(&self) {
        let _closed = self.channel.closed.acquire().await;
    }
}

impl<T> Clone for Endpoint<T> {
    fn clone(&self) -> Self {
        Self::new(&self.channel, self.side)
    }
}

impl<T> Deref for Endpoint<T> {
    type Target = Shared<VecDeque<T>, Arc<Semaphore>>;

    fn deref(&self) -> &Self::Target {
        &self.channel.shared
    }
}

impl<T> Drop for Endpoint<T> {
    fn drop(&mut self) {
        // An owned reservation and a `PollSender` give their room back just before this.
        let _end = self.channel.shared.end_if_done();
        let was_last = self.channel.endpoints.with(|counts| {
            counts[self.side as usize] -= 1;
            counts[self.side as usize] == 0
        });
        if !was_last {
            return;
        }
        let _even_if_a_waker_panics = Finally(|| {
            if self.side == Side::Receiving {
                // Nobody can receive these now, and one may hold the sender of an awaited reply.
                drop(self.take_all());
            }
        });
        let _whoever_holds_room = Finally(|| self.end());
        self.close();
    }
}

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

pub(super) use impl_channel_end;
