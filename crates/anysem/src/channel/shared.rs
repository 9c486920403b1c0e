//! The buffer, between two semaphores that do all the waiting.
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

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::ops::Deref;
use core::task::Poll;
use core::{fmt, mem};

use anysem_core::Semaphore;

use super::SendError;
use crate::Finally;
use crate::lock::Lock;
use crate::shrink::shrink_if_sparse;

pub(super) struct Shared<T> {
    buffer: Lock<Buffer<T>>,
    /// A permit for each value that is owed to a waiting receiver.
    pub(super) values: Arc<Semaphore>,
    /// A permit for each free place. An unbounded channel does not count them.
    pub(super) room: Arc<Semaphore>,
    /// Never has a permit, so an acquire ends only when the channel closes.
    closed: Semaphore,
    pub(super) capacity: Option<usize>,
}

struct Buffer<T> {
    values: VecDeque<T>,
    /// How many receivers are in the queue.
    waiting: usize,
    has_ended: bool,
    /// How many endpoints each [`Side`] has.
    endpoints: [usize; 2],
}

impl<T> Buffer<T> {
    fn has_spare_value(&self) -> bool {
        self.values.len() > self.waiting
    }

    fn pop(&mut self) -> Option<T> {
        shrink_if_sparse(&mut self.values);
        self.values.pop_front()
    }
}

pub(super) fn open<T>(capacity: Option<usize>) -> (Endpoint<T>, Endpoint<T>) {
    let shared = Arc::new(Shared {
        buffer: Lock::new(Buffer {
            values: VecDeque::new(),
            waiting: 0,
            has_ended: false,
            endpoints: [0; 2],
        }),
        values: Arc::new(Semaphore::new(0).internal()),
        room: Arc::new(Semaphore::new(capacity.unwrap_or(0)).internal()),
        closed: Semaphore::new(0).internal(),
        capacity,
    });
    (
        Endpoint::new(&shared, Side::Sending),
        Endpoint::new(&shared, Side::Receiving),
    )
}

impl<T> Shared<T> {
    /// The caller has used up a permit of `room`, if the channel is bounded.
    pub(super) fn push(&self, value: T) -> Result<(), SendError<T>> {
        let _end = self.end_if_done();
        let is_owed = self.buffer.with(|buffer| {
            if buffer.has_ended {
                return Err(SendError(value));
            }
            buffer.values.push_back(value);
            Ok(!buffer.has_spare_value())
        })?;
        if is_owed {
            self.values.add_permits(1);
        }
        Ok(())
    }

    /// Takes a value that no waiting receiver is owed. After the end, none is owed.
    pub(super) fn try_pop(&self) -> Poll<Option<T>> {
        let next = self.buffer.with(|buffer| {
            if buffer.has_spare_value() || buffer.has_ended {
                Poll::Ready(buffer.pop())
            } else {
                Poll::Pending
            }
        });
        next.map(|value| value.inspect(|_| self.make_room()))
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
            buffer.pop()
        });
        value.inspect(|_| self.make_room())
    }

    /// The caller has dropped its acquire of `values`.
    pub(super) fn remove_waiter(&self) {
        self.buffer.with(|buffer| {
            buffer.waiting -= 1;
            if buffer.has_spare_value() {
                // Under the lock, or a newcomer could take the permit; this wakes nobody. If the
                // sender has yet to add the permit, it is owed as debt.
                self.values.reduce_permits(1);
            }
        });
    }

    fn make_room(&self) {
        if self.capacity.is_some() {
            let _end = self.end_if_done();
            self.room.add_permits(1);
        }
    }

    pub(super) fn close(&self) {
        // A waker that panics on one side must not strand the other.
        let _watchers = Finally(|| self.closed.close());
        let _receivers = self.end_if_done();
        self.room.close();
    }

    /// A guard whose drop ends a closed channel in which no sender holds room. Whatever fills room
    /// or may give it back keeps one until it has done so.
    pub(super) fn end_if_done(&self) -> Finally<impl FnMut()> {
        Finally(|| {
            if self.is_closed() {
                self.end_if(|buffer| {
                    let accounted_for = buffer.values.len() + self.room.available_permits();
                    self.capacity.is_none_or(|all| accounted_for == all)
                });
            }
        })
    }

    fn end_if(&self, is_done: impl FnOnce(&Buffer<T>) -> bool) {
        // The buffer first: a receiver that sees `values` closed relies on nothing more arriving.
        let ends_now =
            |buffer: &mut Buffer<T>| is_done(buffer) && !mem::replace(&mut buffer.has_ended, true);
        if self.buffer.with(ends_now) {
            self.values.close();
        }
    }

    pub(super) async fn wait_closed(&self) {
        let _closed = self.closed.acquire().await;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.room.is_closed()
    }

    pub(super) fn len(&self) -> usize {
        self.buffer.with(|buffer| buffer.values.len())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Sending,
    Receiving,
}

/// A counted reference from one side. The last of either side closes and ends the channel.
pub(super) struct Endpoint<T> {
    pub(super) shared: Arc<Shared<T>>,
    side: Side,
}

impl<T> Endpoint<T> {
    fn new(shared: &Arc<Shared<T>>, side: Side) -> Self {
        shared
            .buffer
            .with(|buffer| buffer.endpoints[side as usize] += 1);
        Self {
            shared: Arc::clone(shared),
            side,
        }
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut end = f.debug_struct(name);
        end.field("len", &self.len());
        end.field("capacity", &self.capacity);
        let receivers = self.buffer.with(|buffer| buffer.waiting);
        for (name, count) in [
            ("waiting_senders", self.room.queued()),
            ("waiting_receivers", receivers),
        ] {
            if count > 0 {
                end.field(name, &count);
            }
        }
        end.field("is_closed", &self.is_closed()).finish()
    }
}

impl<T> Clone for Endpoint<T> {
    fn clone(&self) -> Self {
        Self::new(&self.shared, self.side)
    }
}

impl<T> Deref for Endpoint<T> {
    type Target = Shared<T>;

    fn deref(&self) -> &Shared<T> {
        &self.shared
    }
}

impl<T> Drop for Endpoint<T> {
    fn drop(&mut self) {
        // An owned reservation and a `PollSender` give their room back just before this.
        let _end = self.shared.end_if_done();
        let was_last = self.buffer.with(|buffer| {
            let endpoints = &mut buffer.endpoints[self.side as usize];
            *endpoints -= 1;
            *endpoints == 0
        });
        if !was_last {
            return;
        }
        let _even_if_a_waker_panics = Finally(|| {
            if self.side == Side::Receiving {
                // Nobody can receive these now, and one may hold the sender of an awaited reply.
                drop(self.buffer.with(|buffer| mem::take(&mut buffer.values)));
            }
        });
        let _whoever_holds_room = Finally(|| self.end_if(|_| true));
        self.close();
    }
}
