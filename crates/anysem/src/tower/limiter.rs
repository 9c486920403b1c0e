//! A service under a [`Limiter`].

use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::callbacks::{OnResponse, PerRequest};
use super::oneshot::Oneshot;
use crate::limiter::request::RequestJob;
use crate::limiter::{Feedback, RequestOptions};
use crate::{Error, Limiter};

/// Runs each request of the services that it wraps as a job of one [`Limiter`].
///
/// Every policy of the limiter applies except `retry`, because a request cannot be sent twice. The
/// slot is held until the inner service's future ends or is dropped.
///
/// `poll_ready` is always ready and reserves nothing. A request waits in the future that `call`
/// returns. Once it has its slot, that future waits for a clone of the inner service to be ready,
/// and calls it. So an idle clone holds no slot and no place in the queue.
///
/// # Examples
///
/// Run two queries at a time, and refuse those that find 100 others waiting:
///
/// ```
/// use anysem::tower::LimiterLayer;
/// use anysem::{Error, Limiter};
/// use anysem_tokio::Tokio;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let limiter = Limiter::builder(Tokio).limit(2).max_queue(100).build();
///     let search = ServiceBuilder::new()
///         .layer(LimiterLayer::new(limiter.clone()))
///         .service_fn(async |word: &str| Ok::<_, String>(word.len()));
///     assert_eq!(search.clone().oneshot("tea").await, Ok(3));
///
///     limiter.close();
///     assert_eq!(search.oneshot("tea").await, Err(Error::Closed));
/// }
/// ```
///
/// # Errors
///
/// The service's error is an [`Error`]: a refusal, a timeout, or [`Error::Job`] with the inner
/// service's own error, whether that came from its `poll_ready` or from its future.
///
/// # Cancel safety
///
/// Dropping a request's future frees its slots, or gives up its place.
#[must_use = "a layer does nothing until it wraps a service"]
pub struct LimiterLayer<Opt = (), Fb = ()> {
    limiter: Limiter,
    // Servers clone their services for each request, so a clone must not copy what a closure holds.
    per_request: Option<Arc<Opt>>,
    feedback: Option<Arc<Fb>>,
}

impl LimiterLayer {
    /// Uses `limiter`. Keep a clone of it to read its stats, change its limits or shut it down.
    pub fn new(limiter: Limiter) -> Self {
        Self {
            limiter,
            per_request: None,
            feedback: None,
        }
    }
}

impl<Opt, Fb> LimiterLayer<Opt, Fb> {
    /// Calls `set` for each request, to choose its key, limits, charges and other
    /// options. A second call replaces the first.
    ///
    /// Some [options](RequestOptions) panic on a bad value, such as a weight of 0. Check any value
    /// that a client sent.
    ///
    /// # Examples
    ///
    /// Share a service among tenants, and charge each request by its size:
    ///
    /// ```
    /// use anysem::tower::LimiterLayer;
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// struct Export {
    ///     tenant: String,
    ///     rows: u32,
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let rows = Rate::per_minute(10_000).unpaced();
    ///     let limiter = Limiter::builder(Tokio).limit(8).quota("rows", rows).build();
    ///     let service = LimiterLayer::new(limiter.clone())
    ///         .per_request(|export: &Export, options| {
    ///             options.key(&export.tenant).charge("rows", export.rows)
    ///         })
    ///         .layer(service_fn(async |_: Export| Ok::<_, String>(())));
    ///
    ///     service.oneshot(Export { tenant: "acme".into(), rows: 4_000 }).await.unwrap();
    ///     assert_eq!(limiter.stats().available("rows"), Some(6_000));
    /// }
    /// ```
    pub fn per_request<New, Request>(self, set: New) -> LimiterLayer<New, Fb>
    where
        New: Fn(&Request, RequestOptions) -> RequestOptions,
    {
        LimiterLayer {
            limiter: self.limiter,
            per_request: Some(Arc::new(set)),
            feedback: self.feedback,
        }
    }

    /// Calls `give` when the inner service has answered, failed or timed out, as
    /// [`Run::feedback`](crate::limiter::Run::feedback) does. It is not called for a refusal. A second
    /// call replaces the first.
    ///
    /// # Examples
    ///
    /// Lower an adaptive limit when the database says that it is busy:
    ///
    /// ```
    /// use anysem::tower::LimiterLayer;
    /// use anysem::{Error, Limiter};
    /// use anysem_tokio::Tokio;
    ///
    /// struct Rows;
    /// struct Busy;
    ///
    /// let limiter = Limiter::builder(Tokio).adaptive_limit(1..=100).build();
    /// let layer = LimiterLayer::new(limiter).feedback(|outcome: &Result<Rows, _>, feedback| {
    ///     if let Err(Error::Job(Busy)) = outcome {
    ///         feedback.overloaded();
    ///     }
    /// });
    /// ```
    pub fn feedback<New, T, E>(self, give: New) -> LimiterLayer<Opt, New>
    where
        New: Fn(&Result<T, Error<E>>, &mut Feedback),
    {
        LimiterLayer {
            limiter: self.limiter,
            per_request: self.per_request,
            feedback: Some(Arc::new(give)),
        }
    }
}

impl<Opt, Fb> Clone for LimiterLayer<Opt, Fb> {
    fn clone(&self) -> Self {
        Self {
            limiter: self.limiter.clone(),
            per_request: self.per_request.clone(),
            feedback: self.feedback.clone(),
        }
    }
}

impl<Opt, Fb> fmt::Debug for LimiterLayer<Opt, Fb> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterLayer")
            .field("limiter", &self.limiter)
            .finish_non_exhaustive()
    }
}

impl<S, Opt, Fb> Layer<S> for LimiterLayer<Opt, Fb> {
    type Service = LimiterService<S, Opt, Fb>;

    fn layer(&self, inner: S) -> LimiterService<S, Opt, Fb> {
        LimiterService {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service of [`LimiterLayer`]. Clones share the limiter.
pub struct LimiterService<S, Opt = (), Fb = ()> {
    inner: S,
    layer: LimiterLayer<Opt, Fb>,
}

impl<S: Clone, Opt, Fb> Clone for LimiterService<S, Opt, Fb> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S: fmt::Debug, Opt, Fb> fmt::Debug for LimiterService<S, Opt, Fb> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterService")
            .field("inner", &self.inner)
            .field("limiter", &self.layer.limiter)
            .finish_non_exhaustive()
    }
}

impl<S, Opt, Fb> LimiterService<S, Opt, Fb> {
    /// The job, the attempt and the `feedback` callback of one request.
    #[inline]
    pub(super) fn prepare<Request, Fut>(
        &self,
        request: Request,
        has_later_feedback: bool,
    ) -> (RequestJob, Oneshot<S, Request, Fut>, Option<Arc<Fb>>)
    where
        S: Clone,
        Opt: PerRequest<Request>,
    {
        let mut options = RequestOptions::new(
            &self.layer.limiter,
            has_later_feedback || self.layer.feedback.is_some(),
        );
        if let Some(set) = &self.layer.per_request {
            options = Opt::call(set, &request, options);
        }
        let attempt = Oneshot::new(self.inner.clone(), request);
        (options.into_job(), attempt, self.layer.feedback.clone())
    }
}

impl<S, Opt, Fb, Request> Service<Request> for LimiterService<S, Opt, Fb>
where
    S: Service<Request> + Clone,
    Opt: PerRequest<Request>,
    Fb: OnResponse<S::Response, S::Error>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = LimiterFuture<S, Request, S::Future, Fb>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        let (job, attempt, feedback) = self.prepare(request, false);
        LimiterFuture {
            attempt: Some(attempt),
            job,
            feedback,
        }
    }
}

pin_project! {
    /// The future of [`LimiterService`].
    #[must_use = "futures do nothing unless polled"]
    pub struct LimiterFuture<S, Request, Fut, Fb = ()> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Oneshot<S, Request, Fut>>,
        job: RequestJob,
        feedback: Option<Arc<Fb>>,
    }
}

opaque_debug!(LimiterFuture<S, Request, Fut, Fb>);

impl<S, Request, Fut, Fb, T, E> Future for LimiterFuture<S, Request, Fut, Fb>
where
    S: Service<Request, Error = E, Future = Fut>,
    Fut: Future<Output = Result<T, E>>,
    Fb: OnResponse<T, E>,
{
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let outcome = ready!(this.job.poll(cx, this.attempt)).map_err(Error::for_job)?;
        if let Some(give) = this.feedback {
            this.job
                .give_feedback(&outcome, |outcome, it| Fb::call(give, outcome, it));
        }
        this.job.end(&outcome);
        Poll::Ready(outcome)
    }
}
