//! A response's body that holds its request's slots.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use bytes::{Buf, Bytes};
use http::{Extensions, HeaderMap};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::answer::Verdict;
use crate::Error;
use crate::limiter::Feedback;
use crate::limiter::request::RequestJob;
use crate::lock::Lock;

/// Data up to this size fits the buffers of any connection, and counts as written once it is
/// handed over. So a cache may keep it without keeping the slots.
const SMALL: usize = 16 * 1024;

pub(super) type AtEnd = dyn Fn(&Extensions, Option<&HeaderMap>, &mut Feedback) + Send + Sync;

pin_project! {
    /// The body of a response from [`HttpLimiterService`](super::HttpLimiterService). That of a
    /// refusal is empty.
    ///
    /// The request's slots are freed once the body has ended, failed or been dropped, and the server
    /// has written or dropped its data. Frames of up to 16 KiB count as written when they are taken.
    /// Code that stores the larger frames must copy them, as `BodyExt::collect` and `to_bytes` do.
    pub struct ResponseBody<B> {
        // Before `reply`, so that it is dropped before the slots are freed.
        #[pin]
        inner: Option<B>,
        // The second half of a large frame.
        rest: Option<Bytes>,
        reply: Option<Reply>,
    }
}

opaque_debug!(ResponseBody<B>);

/// A request whose body is under way.
pub(super) struct Reply {
    slots: Option<Slots>,
    /// Where they go when the body ends, if large frames are still about.
    keeper: Option<Keeper>,
    at_end: Option<(Arc<AtEnd>, Extensions)>,
    trailers: Option<HeaderMap>,
}

type Keeper = Arc<Lock<Option<Slots>>>;

/// Ends its job when it is dropped.
///
/// A drop is not a cancellation here. A server drops a body without reading to its end after a
/// `HEAD` request, or once it has sent `Content-Length` bytes.
struct Slots {
    job: RequestJob,
    verdict: Verdict,
    /// The time that the body has waited for its reader, and since when it does now.
    reader_wait: Duration,
    waits_since: Option<Duration>,
}

struct LargeFrame {
    data: Bytes,
    _keeper: Keeper,
}

impl AsRef<[u8]> for LargeFrame {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Slots {
    #[inline]
    fn stop_waiting(&mut self) {
        if let Some(since) = self.waits_since.take() {
            let now = self.job.time_for_latency().unwrap_or(since);
            self.reader_wait += now.saturating_sub(since);
        }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.stop_waiting();
        self.job.set_reader_wait(self.reader_wait);
        if self.verdict == Verdict::Overload {
            self.job.presume_overload();
        }
        self.job.end(match self.verdict {
            Verdict::Success => &Ok(()),
            _ => &Err(Error::Job(())),
        });
    }
}

impl Reply {
    pub(super) fn new(
        job: RequestJob,
        verdict: Verdict,
        at_end: Option<(Arc<AtEnd>, Extensions)>,
    ) -> Self {
        Self {
            slots: Some(Slots {
                waits_since: job.time_for_latency(),
                reader_wait: Duration::ZERO,
                job,
                verdict,
            }),
            keeper: None,
            at_end,
            trailers: None,
        }
    }

    fn slots(&mut self) -> &mut Slots {
        self.slots.as_mut().expect("only its drop takes them")
    }

    /// Returns the first half of large data, and the second. Whoever collects the two must copy them.
    fn lend(&mut self, data: Bytes) -> (Bytes, Option<Bytes>) {
        if data.len() <= SMALL {
            return (data, None);
        }
        let _keeper = Arc::clone(self.keeper.get_or_insert_with(|| Arc::new(Lock::new(None))));
        let mut data = Bytes::from_owner(LargeFrame { data, _keeper });
        (data.split_to(data.len() / 2), Some(data))
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let mut slots = self.slots.take();
        if let (Some(slots), Some((give, extensions))) = (&mut slots, &self.at_end) {
            slots
                .job
                .add_feedback(|feedback| give(extensions, self.trailers.as_ref(), feedback));
        }
        if let Some(keeper) = &self.keeper {
            keeper.with(|kept| *kept = slots);
        }
    }
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(inner: B, reply: Reply) -> Self {
        Self {
            reply: Some(reply).filter(|_| !inner.is_end_stream()),
            inner: Some(inner),
            rest: None,
        }
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self {
            inner: None,
            rest: None,
            reply: None,
        }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        if let Some(rest) = this.rest.take() {
            return Poll::Ready(Some(Ok(Frame::data(rest))));
        }
        let (Some(mut inner), Some(reply)) = (this.inner.as_pin_mut(), this.reply.as_mut()) else {
            return Poll::Ready(None);
        };
        reply.slots().stop_waiting();
        let frame = core::task::ready!(inner.as_mut().poll_frame(cx));
        let (verdict, has_ended) = match frame
            .as_ref()
            .map(|it| it.as_ref().map(Frame::trailers_ref))
        {
            Some(Ok(None)) => (Verdict::Success, inner.is_end_stream()),
            Some(Ok(Some(trailers))) => {
                reply.trailers = reply.at_end.is_some().then(|| trailers.clone());
                (Verdict::of_grpc_status(trailers), true)
            }
            Some(Err(_)) => (Verdict::Failure, true),
            None => (Verdict::Success, true),
        };
        let slots = reply.slots();
        (slots.verdict, slots.waits_since) =
            (slots.verdict.max(verdict), slots.job.time_for_latency());
        let lend = |mut data: B::Data| {
            let first;
            (first, *this.rest) = reply.lend(data.copy_to_bytes(data.remaining()));
            first
        };
        let frame = frame.map(|frame| frame.map(|frame| frame.map_data(lend)));
        this.reply.take_if(|_| has_ended);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_none() && self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let inner = self
            .inner
            .as_ref()
            .map_or(SizeHint::with_exact(0), B::size_hint);
        let rest = self.rest.as_ref().map_or(0, Bytes::len) as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(inner.lower().saturating_add(rest));
        inner
            .upper()
            .inspect(|upper| hint.set_upper(upper.saturating_add(rest)));
        hint
    }
}
