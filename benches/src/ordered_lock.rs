//! What strict order costs by itself: a reader-writer lock with no atomics and no cancellation.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};

const WRITER: usize = usize::MAX;

/// Stands for the one lock of the thread that uses it, so it serves only on one thread.
#[derive(Default)]
pub(crate) struct OrderedLock;

struct State {
    free: usize,
    waiting: VecDeque<(usize, Waker)>,
}

thread_local! {
    static STATE: RefCell<State> = const {
        RefCell::new(State { free: WRITER, waiting: VecDeque::new() })
    };
}

pub(crate) struct Guard(usize);

impl OrderedLock {
    #[inline]
    pub(crate) fn read(&self) -> impl Future<Output = Guard> + Send {
        take(1)
    }

    #[inline]
    pub(crate) fn write(&self) -> impl Future<Output = Guard> + Send {
        take(WRITER)
    }
}

/// The races poll a waiting task only once it is woken, so a second poll means a grant.
#[inline]
fn take(weight: usize) -> impl Future<Output = Guard> + Send {
    let mut queued = false;
    poll_fn(move |cx| {
        if queued {
            return Poll::Ready(Guard(weight));
        }
        STATE.with_borrow_mut(|state| {
            if state.waiting.is_empty() && state.free >= weight {
                state.free -= weight;
                return Poll::Ready(Guard(weight));
            }
            state.waiting.push_back((weight, cx.waker().clone()));
            queued = true;
            Poll::Pending
        })
    })
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        STATE.with_borrow_mut(|state| {
            state.free += self.0;
            while (state.waiting.front()).is_some_and(|head| head.0 <= state.free) {
                let (weight, waker) = state.waiting.pop_front().unwrap();
                state.free -= weight;
                waker.wake();
            }
        });
    }
}
