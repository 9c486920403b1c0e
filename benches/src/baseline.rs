//! The semaphore that anyone would write first: a `parking_lot` mutex around a queue.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

pub(crate) struct Semaphore(Mutex<State>);

struct State {
    permits: usize,
    next_ticket: u64,
    /// A ticket that is no longer here has been granted.
    queue: VecDeque<(u64, Waker)>,
}

impl State {
    fn place_of(&self, ticket: u64) -> Option<usize> {
        if self.queue.front().is_none_or(|(first, _)| ticket < *first) {
            return None;
        }
        self.queue
            .binary_search_by_key(&ticket, |(ticket, _)| *ticket)
            .ok()
    }
}

impl Semaphore {
    pub(crate) fn new(permits: usize) -> Self {
        Self(Mutex::new(State {
            permits,
            next_ticket: 0,
            queue: VecDeque::new(),
        }))
    }

    pub(crate) fn acquire(&self) -> Acquire<'_> {
        Acquire {
            semaphore: self,
            ticket: None,
        }
    }
}

pub(crate) struct Acquire<'a> {
    semaphore: &'a Semaphore,
    ticket: Option<u64>,
}

impl<'a> Future for Acquire<'a> {
    type Output = Permit<'a>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Permit<'a>> {
        let mut state = self.semaphore.0.lock();
        match self.ticket.map(|ticket| state.place_of(ticket)) {
            None if state.permits > 0 => state.permits -= 1,
            None => {
                let ticket = state.next_ticket;
                state.next_ticket += 1;
                state.queue.push_back((ticket, cx.waker().clone()));
                self.ticket = Some(ticket);
                return Poll::Pending;
            }
            Some(Some(place)) => {
                state.queue[place].1.clone_from(cx.waker());
                return Poll::Pending;
            }
            Some(None) => self.ticket = None,
        }
        Poll::Ready(Permit(self.semaphore))
    }
}

impl Drop for Acquire<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let mut state = self.semaphore.0.lock();
        let removed = state
            .place_of(ticket)
            .and_then(|place| state.queue.remove(place));
        drop(state);
        if removed.is_none() {
            drop(Permit(self.semaphore));
        }
    }
}

pub(crate) struct Permit<'a>(&'a Semaphore);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        let Some((_, waker)) = state.queue.pop_front() else {
            state.permits += 1;
            return;
        };
        drop(state);
        waker.wake();
    }
}
