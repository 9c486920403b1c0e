//! The barging acquire: overtake if that is allowed, or else wait for the turn and then for permits.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::permit::{PermitHandle, Pointer};
use super::state::{MAX_PERMITS, Turn};
use super::{BargingPermit, BargingSemaphore};
use crate::acquire::{Acquiring, FINISHED, acquire_future};
use crate::engine::Engine;
use crate::permit::{Handle, Permit};
use crate::unwind::Finally;
use crate::{AcquireError, TryAcquireError};

/// The way to the queue, whose one permit is the turn.
#[derive(Clone)]
struct TurnHandle<S>(S);

impl<S: Pointer> Handle for TurnHandle<S> {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.0.queue
    }
}

/// The priorities in the queue: a head that goes back to sleep keeps its place (B1).
const ARRIVAL: i8 = 0;
const HEAD: i8 = 1;

#[inline]
#[track_caller]
fn check_request(permits: usize) {
    assert!(
        permits <= MAX_PERMITS,
        "cannot request more than MAX_PERMITS permits"
    );
}

#[inline]
#[track_caller]
pub(super) fn try_acquire<S: Pointer>(
    semaphore: S,
    permits: usize,
) -> Result<Permit<PermitHandle<S>>, TryAcquireError> {
    check_request(permits);
    semaphore.take_as_arrival(permits)?;
    Ok(PermitHandle::guard(semaphore, permits))
}

/// The one future behind the borrowed and the owned acquire.
pub(super) struct Barging<S: Pointer> {
    /// `None` once finished.
    semaphore: Option<S>,
    permits: usize,
    /// Whether it has had the turn and gone back to sleep.
    is_head: bool,
    /// Its wait for the turn, once it has had to queue. Pinned.
    wait: Option<Acquiring<TurnHandle<S>>>,
}

impl<S: Pointer> Barging<S> {
    #[inline]
    #[track_caller]
    pub(super) fn new(semaphore: S, permits: usize) -> Self {
        check_request(permits);
        Self {
            semaphore: Some(semaphore),
            permits,
            is_head: false,
            wait: None,
        }
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.semaphore.is_none()
    }

    #[inline]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<PermitHandle<S>>, AcquireError>> {
        if self.wait.is_some() || self.semaphore().take_as_arrival(self.permits).is_err() {
            return self.poll_queue(cx);
        }
        Poll::Ready(Ok(self.finish()))
    }

    /// Joins the queue if need be, and takes the permits when it has the turn and they are free.
    #[inline(never)]
    fn poll_queue(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<PermitHandle<S>>, AcquireError>> {
        let is_first_poll = self.wait.is_none();
        if is_first_poll {
            self.as_mut().start_wait(ARRIVAL);
        }
        let turn = ready!(self.as_mut().poll_wait(cx))?;

        let BargingSemaphore { state, queue, .. } = self.semaphore();
        if let Some(whereabouts) = state.take_as_head(self.permits, queue.queued() > 0) {
            // The guard comes first, because passing the turn on runs a waker, which may panic.
            let permit = self.finish();
            let_go(turn, whereabouts);
            return Poll::Ready(Ok(permit));
        }

        // It has the only turn, so this wait is pending unless the semaphore is closed. If the
        // permits have come meanwhile, letting go of the turn hands it straight back to this wait.
        self.as_mut().start_wait(HEAD);
        let _ = self.as_mut().poll_wait(cx)?;
        let_go(
            turn,
            self.semaphore().state.park(self.permits, is_first_poll),
        );
        Poll::Pending
    }

    #[inline]
    fn start_wait(mut self: Pin<&mut Self>, priority: i8) {
        let handle = TurnHandle(self.semaphore.clone().expect(FINISHED));
        let (_, is_head, mut wait) = self.as_mut().project();
        *is_head = priority == HEAD;
        wait.set(Some(Acquiring::new(handle, 1, priority)));
    }

    /// An error finishes this future.
    #[inline]
    fn poll_wait(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<TurnHandle<S>>, AcquireError>> {
        let (semaphore, _, wait) = self.project();
        let polled = wait.as_pin_mut().expect("it has queued").poll(cx);
        if let Poll::Ready(Err(_)) = polled {
            *semaphore = None;
        }
        polled
    }

    /// Guards the permits that it has taken.
    #[inline]
    fn finish(self: Pin<&mut Self>) -> Permit<PermitHandle<S>> {
        let permits = self.permits;
        let (semaphore, ..) = self.project();
        PermitHandle::guard(semaphore.take().expect(FINISHED), permits)
    }

    #[inline]
    fn semaphore(&self) -> &BargingSemaphore {
        self.semaphore.as_deref().expect(FINISHED)
    }

    #[inline]
    #[allow(clippy::type_complexity, reason = "these are the fields")]
    fn project(
        self: Pin<&mut Self>,
    ) -> (
        &mut Option<S>,
        &mut bool,
        Pin<&mut Option<Acquiring<TurnHandle<S>>>>,
    ) {
        // SAFETY: `wait` is reached mutably only here and in `drop`, which drops it in place. It is
        // not `Unpin`, so neither is this future.
        unsafe {
            let this = self.get_unchecked_mut();
            let wait = Pin::new_unchecked(&mut this.wait);
            (&mut this.semaphore, &mut this.is_head, wait)
        }
    }

    pub(super) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("permits", &self.permits)
            .finish_non_exhaustive()
    }
}

/// Passes the turn on, unless the word has it now.
#[inline]
fn let_go<S: Pointer>(turn: Permit<TurnHandle<S>>, whereabouts: Turn) {
    match whereabouts {
        Turn::WithCaller => drop(turn),
        Turn::Elsewhere => turn.forget(),
    }
}

impl<S: Pointer> Drop for Barging<S> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(semaphore), true) = (&self.semaphore, self.is_head) {
            // The turn was parked for this request, and the next may be smaller (B3).
            let _after_leaving = Finally(|| semaphore.release(0));
            self.wait = None;
        }
    }
}

/// The future of [`BargingSemaphore::acquire`] and
/// [`acquire_many`](BargingSemaphore::acquire_many). It arrives when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct BargingAcquire<'a>(pub(super) Barging<&'a BargingSemaphore>);

acquire_future!(
    ['a] BargingAcquire<'a> => Result<BargingPermit<'a>, AcquireError>,
    |result| result.map(BargingPermit)
);
