//! The barging acquire future: it overtakes if it may, and queues otherwise.

use core::fmt;
use core::mem::ManuallyDrop;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use super::permit::{PermitHandle, Pointer};
use super::state::MAX_PERMITS;
use super::wait::Wait;
use super::{BargingPermit, BargingSemaphore};
use crate::acquire::{FINISHED, acquire_future};
use crate::diagnostics::Trace;
use crate::permit::Permit;
use crate::{AcquireError, TryAcquireError};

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
    Ok(PermitHandle::guard(semaphore, permits, Trace::here(), None))
}

/// The one future behind the borrowed and the owned acquire.
pub(super) struct Barging<S: Pointer> {
    /// `None` once finished.
    semaphore: Option<S>,
    permits: usize,
    /// `Some` while queued. Pinned. Only `leave_queue` drops it, so that `drop` can be inlined.
    wait: ManuallyDrop<Option<Wait<S>>>,
    trace: Trace,
}

impl<S: Pointer> Barging<S> {
    #[inline]
    #[track_caller]
    pub(super) fn new(semaphore: S, permits: usize) -> Self {
        check_request(permits);
        Self {
            semaphore: Some(semaphore),
            permits,
            wait: ManuallyDrop::new(None),
            trace: Trace::here(),
        }
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.semaphore.is_none()
    }

    #[inline(always)]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<PermitHandle<S>>, AcquireError>> {
        // SAFETY: `wait` is only ever pinned or overwritten in place, and `drop` empties it.
        let this = unsafe { self.get_unchecked_mut() };
        let semaphore = this.semaphore.as_ref().expect(FINISHED);
        if this.wait.is_none() && semaphore.take_as_arrival(this.permits).is_ok() {
            return Poll::Ready(Ok(this.finish(cx.waker())));
        }
        // SAFETY: as above.
        unsafe { this.poll_queue(cx) }
    }

    /// # Safety
    ///
    /// `self` is pinned.
    #[inline(never)]
    unsafe fn poll_queue(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<PermitHandle<S>>, AcquireError>> {
        let semaphore = self.semaphore.as_ref().expect(FINISHED);
        let wait = self.wait.get_or_insert_with(|| Wait::new(semaphore));
        // SAFETY: the caller vouches for it.
        let wait = unsafe { Pin::new_unchecked(wait) };
        let waker = (self.trace).waiting(&semaphore.resource, self.permits, 0, cx.waker());
        let result = ready!(wait.poll(&waker, semaphore, self.permits));
        // The guard comes first, because leaving may wake the next waiter, whose waker may panic.
        let permit = result.map(|()| self.finish(cx.waker()));
        self.semaphore = None;
        self.leave_queue();
        Poll::Ready(permit)
    }

    /// Guards the permits that it has taken.
    #[inline]
    fn finish(&mut self, waker: &Waker) -> Permit<PermitHandle<S>> {
        let semaphore = self.semaphore.take().expect(FINISHED);
        PermitHandle::guard(semaphore, self.permits, self.trace.take(), Some(waker))
    }

    #[inline(never)]
    fn leave_queue(&mut self) {
        *self.wait = None;
    }

    pub(super) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("permits", &self.permits)
            .finish_non_exhaustive()
    }
}

impl<S: Pointer> Drop for Barging<S> {
    #[inline]
    fn drop(&mut self) {
        if self.wait.is_some() {
            self.leave_queue();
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
