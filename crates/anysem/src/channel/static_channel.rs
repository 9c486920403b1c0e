//! A channel that holds its values inline.

use core::fmt;
use core::task::Poll;

use anysem_core::{Semaphore, SemaphorePermit};
use arraydeque::ArrayDeque;

use super::shared::{Queue, Shared};
use super::waiter::Waiter;
use super::{SendError, TryRecvError, TrySendError};

/// A channel for up to `N` values that needs no allocator. Senders and receivers share it by
/// reference, so it is closed only by [`close`](Self::close).
///
/// On bare metal, an interrupt may make any call. Each value is moved in and out with interrupts
/// masked, so keep values small.
///
/// # Fairness
///
/// Waiting senders are served in the order they first polled, and so are waiting receivers. Any
/// number of them may wait. The `try_*` calls never pass a waiter.
///
/// # Pass samples from an interrupt to a task
///
/// ```
/// use anysem::channel::StaticChannel;
///
/// static SAMPLES: StaticChannel<u16, 8> = StaticChannel::new();
///
/// fn on_adc_interrupt(sample: u16) {
///     _ = SAMPLES.try_send(sample); // dropped if the task has fallen behind
/// }
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     on_adc_interrupt(512);
///     assert_eq!(SAMPLES.recv().await, Some(512));
/// }
/// ```
pub struct StaticChannel<T, const N: usize>(Shared<ArrayDeque<T, N>, Semaphore>);

impl<T, const N: usize> Queue for ArrayDeque<T, N> {
    type Value = T;

    fn len(&self) -> usize {
        self.len()
    }

    fn push(&mut self, value: T) {
        assert!(self.push_back(value).is_ok(), "the sender had room");
    }

    fn pop(&mut self) -> Option<T> {
        self.pop_front()
    }
}

impl<T, const N: usize> StaticChannel<T, N> {
    const_unless_loom! {
        /// An empty channel. It does not compile unless `N` is from 1 to [`Semaphore::MAX_PERMITS`]:
        ///
        /// ```compile_fail,E0080
        /// let no_room = anysem::channel::StaticChannel::<u8, 0>::new();
        /// ```
        pub const fn new() -> Self {
            const {
                assert!(
                    N >= 1 && N <= Semaphore::MAX_PERMITS,
                    "a channel's capacity must be from 1 to `Semaphore::MAX_PERMITS`"
                );
            }
            let values = Semaphore::new(0).internal();
            let room = Semaphore::new(N).internal();
            Self(Shared::new(ArrayDeque::new(), values, room, N))
        }
    }

    /// Waits for room, then sends `value`.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is closed, or closes during the wait.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped unfinished, nothing was sent and `value` is dropped with it.
    pub fn send(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        self.0.send(value)
    }

    /// Sends `value` if there is room now and no other sender is waiting for it.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the channel is full or closed.
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(value)
    }

    /// Waits for the next value. Gives `None` once the channel is closed and empty.
    ///
    /// # Cancel safety
    ///
    /// A value leaves the channel only in the poll that returns it. If the future is dropped, the
    /// next receive gets the value.
    pub async fn recv(&self) -> Option<T> {
        if let Poll::Ready(next) = self.0.try_pop() {
            return next;
        }
        let waiter = Waiter::new(&&self.0);
        let permit = self.0.values.acquire().await;
        waiter.pop(permit.map(SemaphorePermit::forget))
    }

    /// Takes the next value, if there is one that no waiting receiver is owed.
    ///
    /// # Errors
    ///
    /// If there is none, saying whether more may come.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        TryRecvError::unless_ready(self.0.try_pop())
    }

    /// Refuses further values, those of waiting senders included, for good. Receivers get all that
    /// was sent, and then `None`.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether the channel is closed. It may still hold values.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// How many values have been sent and not yet received.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether every value sent has been received.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T, const N: usize> Default for StaticChannel<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for StaticChannel<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("StaticChannel", f)
    }
}

#[cfg(feature = "defmt")]
impl<T, const N: usize> defmt::Format for StaticChannel<T, N> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "StaticChannel {{ len: {=usize}, waiting_senders: {=usize}, \
             waiting_receivers: {=usize}, closed: {=bool} }}",
            self.len(),
            self.0.room().queued(),
            self.0.waiting_receivers(),
            self.is_closed()
        );
    }
}
