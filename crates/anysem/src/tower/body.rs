//! A response's body that holds its request's slots.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::Error;
use crate::limiter::request::RequestJob;

pin_project! {
    /// The body of a response from [`HttpLimiterService`](super::HttpLimiterService). It frees the
    /// request's slots when it ends, fails or is dropped. That of a refusal is empty.
    pub struct ResponseBody<B> {
        // Before `slots`, so that it is dropped before they are freed.
        #[pin]
        inner: Option<B>,
        slots: Option<Slots>,
    }
}

opaque_debug!(ResponseBody<B>);

/// Ends its job when it is dropped.
///
/// A drop is not a cancellation here. A server drops a body without reading to its end after a
/// `HEAD` request, or once it has sent `Content-Length` bytes.
struct Slots {
    job: RequestJob,
    has_failed: bool,
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.job.end(match self.has_failed {
            true => &Err(Error::Job(())),
            false => &Ok(()),
        });
    }
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(inner: B, job: RequestJob, has_failed: bool) -> Self {
        Self {
            slots: Some(Slots { job, has_failed }).filter(|_| !inner.is_end_stream()),
            inner: Some(inner),
        }
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self {
            inner: None,
            slots: None,
        }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(mut inner) = this.inner.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let frame = ready!(inner.as_mut().poll_frame(cx));
        let has_ended = match &frame {
            Some(Ok(frame)) => frame.is_trailers() || inner.is_end_stream(),
            Some(Err(_)) | None => true,
        };
        if let Some(mut slots) = this.slots.take_if(|_| has_ended) {
            slots.has_failed |= matches!(frame, Some(Err(_)));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        (self.inner.as_ref()).map_or(SizeHint::with_exact(0), B::size_hint)
    }
}
