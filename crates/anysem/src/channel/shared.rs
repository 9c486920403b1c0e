//! What every channel is: a buffer, between two semaphores that do all the waiting.
//!
//! A value stays in the buffer until the poll that returns it, and a waiter holds nothing but a
//! permit. That is why dropping a waiter loses nothing.
//!
//! A channel is *closed* once `room` is. It *ends*, and takes no more values, once all the room that
//! senders still held has been filled or given back.
//!
//! Until it ends, `values` has as many permits in existence as there are values or waiting
//! receivers, whichever is fewer. Further values are taken without one, so the two sides do not
//! contend for that semaphore while no receiver waits.

use core::borrow::Borrow;
use core::num::NonZeroUsize;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::task::Poll;
use core::{fmt, mem};

use anysem_core::{AcquireError, Semaphore, SemaphorePermit};

use super::{SendError, TrySendError};
use crate::Finally;
use crate::lock::Lock;

/// Where a channel keeps its values, oldest first.
pub(super) trait Queue {
    type Value;

    fn len(&self) -> usize;
    /// The channel has room for it.
    fn push(&mut self, value: Self::Value);
    fn pop(&mut self) -> Option<Self::Value>;
}

/// `S` is a semaphore, or an `Arc` of one.
pub(super) struct Shared<Q, S> {
    buffer: Lock<Buffer<Q>>,
    /// A permit for each value that is owed to a waiting receiver.
    pub(super) values: S,
    /// A permit for each free place. An unbounded channel does not count them.
    pub(super) room: S,
    pub(super) capacity: Option<NonZeroUsize>,
}

// No value is lent out, and a panic leaves the counts right.
impl<Q, S> UnwindSafe for Shared<Q, S> {}
impl<Q, S> RefUnwindSafe for Shared<Q, S> {}

struct Buffer<Q> {
    values: Q,
    /// How many receivers are in the queue.
    waiting: usize,
    has_ended: bool,
}

impl<Q: Queue> Buffer<Q> {
    fn has_spare_value(&self) -> bool {
        self.values.len() > self.waiting
    }

    /// Whether a receiver may take a value without a permit. After the end, none is owed.
    fn is_open_to_newcomers(&self) -> bool {
        self.has_spare_value() || self.has_ended
    }
}

impl<T, Q: Queue<Value = T>, S: Borrow<Semaphore>> Shared<Q, S> {
    const_unless_loom! {
        /// The queue is empty, `values` has no permits, and `room` has `capacity`, or 0 for no bound.
        pub(super) const fn new(queue: Q, values: S, room: S, capacity: usize) -> Self {
            let buffer = Buffer { values: queue, waiting: 0, has_ended: false };
            Self { buffer: Lock::new(buffer), values, room, capacity: NonZeroUsize::new(capacity) }
        }
    }

    pub(super) fn values(&self) -> &Semaphore {
        self.values.borrow()
    }

    pub(super) fn room(&self) -> &Semaphore {
        self.room.borrow()
    }

    pub(super) async fn send(&self, value: T) -> Result<(), SendError<T>> {
        let _end = self.end_if_done();
        self.send_into(self.room().acquire().await, value)
    }

    pub(super) fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        match self.room().try_acquire() {
            Ok(room) => Ok(self.send_into(Ok(room), value)?),
            Err(cause) => Err(TrySendError::new(cause, value)),
        }
    }

    pub(super) fn send_into(
        &self,
        room: Result<SemaphorePermit<'_>, AcquireError>,
        value: T,
    ) -> Result<(), SendError<T>> {
        match room.map(SemaphorePermit::forget) {
            Ok(()) => self.push(value),
            Err(_) => Err(SendError(value)),
        }
    }

    /// The caller has used up a permit of `room`, if the channel is bounded.
    pub(super) fn push(&self, value: T) -> Result<(), SendError<T>> {
        let _end = self.end_if_done();
        let is_owed = self.buffer.with(|buffer| {
            if buffer.has_ended {
                return Err(SendError(value));
            }
            buffer.values.push(value);
            Ok(!buffer.has_spare_value())
        })?;
        if is_owed {
            self.values().add_permits(1);
        }
        Ok(())
    }

    /// Takes a value that no waiting receiver is owed.
    pub(super) fn try_pop(&self) -> Poll<Option<T>> {
        let next = self.buffer.with(|buffer| {
            if buffer.is_open_to_newcomers() {
                Poll::Ready(buffer.values.pop())
            } else {
                Poll::Pending
            }
        });
        next.map(|value| value.inspect(|_| self.make_room(1)))
    }

    /// Returns whether a value is there for the newcomer. If so, the caller adds its permit.
    pub(super) fn add_waiter(&self) -> bool {
        self.buffer.with(|buffer| {
            let is_owed = buffer.has_spare_value();
            buffer.waiting += 1;
            is_owed
        })
    }

    /// The caller has used up a permit of `values`, or has seen it closed.
    pub(super) fn remove_waiter_and_pop(&self) -> Option<T> {
        let value = self.buffer.with(|buffer| {
            buffer.waiting -= 1;
            buffer.values.pop()
        });
        value.inspect(|_| self.make_room(1))
    }

    /// The caller has dropped its acquire of `values`.
    pub(super) fn remove_waiter(&self) {
        self.buffer.with(|buffer| {
            buffer.waiting -= 1;
            if buffer.has_spare_value() {
                // Under the lock, or a newcomer could take the permit; this wakes nobody. If the
                // sender has yet to add the permit, it is owed as debt.
                self.values().reduce_permits(1);
            }
        });
    }

    fn make_room(&self, places: usize) {
        if self.capacity.is_some() {
            let _end = self.end_if_done();
            self.room().add_permits(places);
        }
    }

    pub(super) fn close(&self) {
        // A waker that panics on one side must not strand the other.
        let _receivers = self.end_if_done();
        self.room().close();
    }

    /// A guard whose drop ends a closed channel in which no sender holds room. Whatever fills room
    /// or may give it back keeps one until it has done so.
    pub(super) fn end_if_done(&self) -> Finally<impl FnMut()> {
        Finally(|| {
            if self.is_closed() {
                self.end_if(|buffer| {
                    let accounted_for = buffer.values.len() + self.room().available_permits();
                    self.capacity.is_none_or(|all| accounted_for == all.get())
                });
            }
        })
    }

    fn end_if(&self, is_done: impl FnOnce(&Buffer<Q>) -> bool) {
        // The buffer first: a receiver that sees `values` closed relies on nothing more arriving.
        let ends_now =
            |buffer: &mut Buffer<Q>| is_done(buffer) && !mem::replace(&mut buffer.has_ended, true);
        if self.buffer.with(ends_now) {
            self.values().close();
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.room().is_closed()
    }

    pub(super) fn len(&self) -> usize {
        self.buffer.with(|buffer| buffer.values.len())
    }

    pub(super) fn waiting_receivers(&self) -> usize {
        self.buffer.with(|buffer| buffer.waiting)
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut end = f.debug_struct(name);
        end.field("len", &self.len());
        end.field("capacity", &self.capacity);
        for (name, count) in [
            ("waiting_senders", self.room().queued()),
            ("waiting_receivers", self.waiting_receivers()),
        ] {
            if count > 0 {
                end.field(name, &count);
            }
        }
        end.field("is_closed", &self.is_closed()).finish()
    }
}

cfg_arc! {
    impl<T, Q: Queue<Value = T> + Default, S: Borrow<Semaphore>> Shared<Q, S> {
        /// Takes up to `limit` values that no waiting receiver is owed, and returns how many.
        pub(super) fn pop_many(&self, into: &mut alloc::vec::Vec<T>, limit: usize) -> usize {
            let before = into.len();
            self.buffer.with(|buffer| {
                let next = || buffer.is_open_to_newcomers().then(|| buffer.values.pop())?;
                into.extend(core::iter::from_fn(next).take(limit));
            });
            let taken = into.len() - before;
            self.make_room(taken);
            taken
        }

        /// Ends the channel, whoever holds room.
        pub(super) fn end(&self) {
            self.end_if(|_| true);
        }

        pub(super) fn take_all(&self) -> Q {
            self.buffer.with(|buffer| mem::take(&mut buffer.values))
        }
    }
}
