//! The barging acquire future: it overtakes if it may, and queues otherwise.

use core::fmt;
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
    Ok(Permit::new(PermitHandle(semaphore), permits, false).traced(Trace::here(), None))
}

/// The one future behind the borrowed and the owned acquire.
pub(super) struct Barging<S: Pointer> {
    /// `None` once finished.
    semaphore: Option<S>,
    permits: usize,
    /// `Some` once it has had to queue. Pinned.
    wait: Option<Wait>,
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
            wait: None,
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
        // SAFETY: a `Wait` is only ever pinned, and never moved out.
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
        let wait = self.wait.get_or_insert_with(|| Wait::new(self.permits));
        let waker = self
            .trace
            .waiting(&semaphore.queue.resource, self.permits, 0, cx.waker());
        // SAFETY: the caller vouches for the pin. An unfinished future is cancelled by its drop.
        let result = ready!(unsafe { Pin::new_unchecked(wait).poll(semaphore, &waker) });
        if result.is_err() {
            self.trace.clear();
            self.cancel();
        }
        Poll::Ready(result.map(|()| self.finish(cx.waker())))
    }

    /// Guards the permits that it has taken.
    #[inline]
    fn finish(&mut self, waker: &Waker) -> Permit<PermitHandle<S>> {
        let semaphore = self.semaphore.take().expect(FINISHED);
        Permit::new(PermitHandle(semaphore), self.permits, false)
            .traced(self.trace.take(), Some(waker))
    }

    #[inline]
    fn cancel(&mut self) {
        if let (Some(semaphore), Some(wait)) = (self.semaphore.take(), &self.wait) {
            // SAFETY: this is the wait's semaphore, and without it the future is finished.
            unsafe { wait.cancel(&semaphore) };
        }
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
        self.cancel();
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
