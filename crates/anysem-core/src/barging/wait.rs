//! A queued barging acquire: it waits for the turn, and then, as the head, for its permits.

use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use super::permit::Pointer;
use super::state::Turn;
use crate::AcquireError;
use crate::acquire::Acquiring;
use crate::engine::Engine;
use crate::permit::{Handle, Permit};

/// The priorities in the queue: a head that goes back to sleep keeps its place (B1).
const ARRIVAL: i8 = 0;
const HEAD: i8 = 1;

/// The way to the queue, whose one permit is the turn.
#[derive(Clone)]
struct TurnHandle<S>(S);

impl<S: Pointer> Handle for TurnHandle<S> {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.0.queue
    }
}

pub(super) struct Wait<S: Pointer> {
    /// Its place in the queue. Pinned, and dropped before `head`.
    acquire_turn: Acquiring<TurnHandle<S>>,
    head: Head<S>,
}

/// What a waiter has once it has come to the front.
struct Head<S: Pointer> {
    turn: Option<Permit<TurnHandle<S>>>,
    /// The count of overtakes at its last poll with the turn.
    overtakes: usize,
    /// Set while it sleeps on a turn that it has parked.
    parked_at: Option<S>,
}

impl<S: Pointer> Wait<S> {
    #[inline]
    pub(super) fn new(semaphore: &S) -> Self {
        Self {
            acquire_turn: Acquiring::new(TurnHandle(semaphore.clone()), 1, ARRIVAL),
            head: Head {
                turn: None,
                overtakes: 0,
                parked_at: None,
            },
        }
    }

    /// Takes `permits` once it can. It may keep the turn, which it passes on when it is dropped.
    #[inline]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        waker: &Waker,
        semaphore: &S,
        permits: usize,
    ) -> Poll<Result<(), AcquireError>> {
        // SAFETY: `acquire_turn` is never moved, and `Wait` has no `Drop` or `Unpin` of its own.
        let (mut acquire_turn, head) = unsafe {
            let this = self.get_unchecked_mut();
            (Pin::new_unchecked(&mut this.acquire_turn), &mut this.head)
        };
        let cx = &mut Context::from_waker(waker);
        if head.turn.is_none() {
            head.turn = Some(ready!(acquire_turn.as_mut().poll(cx))?);
            head.parked_at = None;
        } else if semaphore.is_closed() {
            return Poll::Ready(Err(AcquireError(())));
        }

        let state = &semaphore.state;
        if let Some(turn) = state.take_as_head(permits, semaphore.queue.queued() > 0) {
            head.forget_turn_if_parked(turn);
            return Poll::Ready(Ok(()));
        }

        // If it was overtaken just now, another release is likely soon, and to yield is cheaper than
        // to sleep and be woken. The bound on overtakes bounds these yields too.
        let overtakes = state.overtakes();
        if overtakes > head.overtakes {
            head.overtakes = overtakes;
            waker.wake_by_ref();
            return Poll::Pending;
        }

        // It has the only turn, so this acquire is pending unless the semaphore is closed.
        acquire_turn.set(Acquiring::new(TurnHandle(semaphore.clone()), 1, HEAD));
        let _ = acquire_turn.poll(cx)?;
        head.parked_at = Some(semaphore.clone());
        head.forget_turn_if_parked(state.park(permits));
        // If the permits have come meanwhile, this hands the turn straight back to `acquire_turn`.
        head.turn = None;
        Poll::Pending
    }
}

impl<S: Pointer> Head<S> {
    #[inline]
    fn forget_turn_if_parked(&mut self, turn: Turn) {
        if let Some(guard) = self.turn.take_if(|_| matches!(turn, Turn::Elsewhere)) {
            guard.forget();
        }
    }
}

impl<S: Pointer> Drop for Head<S> {
    #[inline]
    fn drop(&mut self) {
        // The turn was parked for this request, and the next may be smaller (B3).
        if let Some(semaphore) = &self.parked_at {
            semaphore.release(0);
        }
    }
}
