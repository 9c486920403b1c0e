//! An HTTP service under a [`Limiter`](crate::Limiter).

use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use http::{Extensions, HeaderMap, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::answer::{Protocol, Verdict, add_rate_limit_headers};
use super::body::{AtEnd, Reply, ResponseBody};
use super::callbacks::{OnResponse, PerRequest};
use super::limiter::{LimiterLayer, LimiterService};
use super::oneshot::Oneshot;
use crate::Error;
use crate::limiter::Feedback;
use crate::limiter::request::RequestJob;

impl<Opt, Fb> LimiterLayer<Opt, Fb> {
    /// Makes this a layer for an HTTP server: see [`HttpLimiterLayer`]. Call it after `per_request`
    /// and `feedback`.
    pub fn http(self) -> HttpLimiterLayer<Opt, Fb> {
        HttpLimiterLayer(self, Settings::default())
    }

    /// Short for `http().grpc()`: see [`HttpLimiterLayer::grpc`].
    pub fn grpc(self) -> HttpLimiterLayer<Opt, Fb> {
        self.http().grpc()
    }
}

#[derive(Clone, Default)]
struct Settings {
    protocol: Protocol,
    has_rate_limit_headers: bool,
    at_end: Option<Arc<AtEnd>>,
}

/// A [`LimiterLayer`] for HTTP servers, from [`LimiterLayer::http`]. It adds no error of its own, so
/// axum's `Router::layer` takes it as it is.
///
/// - It holds the slot until the response's [body](ResponseBody) has been sent or dropped. The
///   `attempt_timeout` and the `feedback` callback go by the response's head.
/// - A 5xx or 429 from the inner service is a failure. A 429 or 503 is also
///   [`overloaded`](Feedback::overloaded), unless a callback says otherwise.
/// - A `grpc-status` in the head or the trailers counts in the same way. `UNAVAILABLE`,
///   `RESOURCE_EXHAUSTED` and `DEADLINE_EXCEEDED` are overload, and `UNKNOWN`, `UNIMPLEMENTED`,
///   `INTERNAL` and `DATA_LOSS` are failures.
/// - It answers refusals itself, with an empty body and the [`Error`] in the response's extensions.
///
/// | Cause | Status | With [`grpc`](Self::grpc) | `Retry-After` |
/// | --- | --- | --- | --- |
/// | A rate, a quota, or a bound or pause of the request's key | 429 | `RESOURCE_EXHAUSTED` | Yes |
/// | No free slot, an open breaker, `pause_for` or `clear` | 503 | `UNAVAILABLE` | Yes |
/// | A weight or charge that can never fit | 429 | `RESOURCE_EXHAUSTED` | No |
/// | `pause`, `close` or `drain` | 503 | `UNAVAILABLE` | No |
/// | The attempt timed out | 504 | `DEADLINE_EXCEEDED` | No |
///
/// `Retry-After` is the time until any timed pause has ended and every rate has tokens for this
/// request, after the requests that are queued now. It is rounded up to whole seconds, and is at
/// least 1.
///
/// - With nothing queued it is exact. With a queue it is late if queued requests give up, and can be
///   early if they also wait for something else, or if their charges do not fill each period.
/// - It reserves nothing, so another client may take the tokens first.
/// - Nobody knows when a slot will be free. If only slots are missing, it is 1.
///
/// # Examples
///
/// Allow each tenant two requests a minute:
///
/// ```
/// use anysem::tower::LimiterLayer;
/// use anysem::{Limiter, Rate};
/// use anysem_tokio::Tokio;
/// use http::{Request, Response};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let limiter = Limiter::builder(Tokio)
///         .rate_per_key(Rate::per_minute(2))
///         .max_queue(0)
///         .build();
///     let layer = LimiterLayer::new(limiter)
///         .per_request(|request: &Request<()>, options| options.key(request.headers().get("tenant")))
///         .http();
///     let app = layer.layer(service_fn(async |_| Response::builder().body(String::from("hello"))));
///
///     let send = async |tenant| {
///         let request = Request::get("/").header("tenant", tenant).body(());
///         app.clone().oneshot(request.unwrap()).await.unwrap()
///     };
///     assert_eq!(send("acme").await.status(), 200);
///     assert_eq!(send("globex").await.status(), 200);
///     let refused = send("acme").await;
///     assert_eq!(refused.status(), 429);
///     assert_eq!(refused.headers()["retry-after"], "30");
/// }
/// ```
#[must_use = "a layer does nothing until it wraps a service"]
pub struct HttpLimiterLayer<Opt = (), Fb = ()>(LimiterLayer<Opt, Fb>, Settings);

impl<Opt, Fb> HttpLimiterLayer<Opt, Fb> {
    /// Tells each client about its quota, on replies and refusals alike.
    ///
    /// | Header | Value |
    /// | --- | --- |
    /// | `X-RateLimit-Limit` | The quota's tokens in a period |
    /// | `X-RateLimit-Remaining` | Those that it could spend now. Of a paced rate that is at most the burst. |
    /// | `X-RateLimit-Reset` | The seconds until there are enough for one more such request |
    ///
    /// They describe the period that has room for the fewest requests like this one, among the quotas
    /// of the request's key. The limiter's own quotas would show what other tenants use, so they
    /// count only as long as no job has had a key. With no such quota there are no headers.
    ///
    /// # Examples
    ///
    /// Show a client what is left of its hour:
    ///
    /// ```
    /// use anysem::tower::LimiterLayer;
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    /// use http::Response;
    /// use std::time::Duration;
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let hourly = Rate::per(60, Duration::from_secs(3600)).unpaced();
    ///     let limiter = Limiter::builder(Tokio).rate_per_key(hourly).max_queue(0).build();
    ///     let layer = LimiterLayer::new(limiter).http().rate_limit_headers();
    ///     let app = layer.layer(service_fn(async |()| Response::builder().body(String::new())));
    ///
    ///     let reply = app.oneshot(()).await.unwrap();
    ///     assert_eq!(reply.headers()["x-ratelimit-remaining"], "59");
    ///     assert_eq!(reply.headers()["x-ratelimit-reset"], "3600");
    /// }
    /// ```
    pub fn rate_limit_headers(mut self) -> Self {
        self.1.has_rate_limit_headers = true;
        self
    }

    /// Answers refusals as a gRPC server must: with a `grpc-status`, and with `grpc-retry-pushback-ms`
    /// in place of `Retry-After`. That is -1, "do not retry", for a request that can never fit.
    ///
    /// # Examples
    ///
    /// Make a layer for tonic's `Server::builder().layer(..)`:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem::tower::LimiterLayer;
    /// use anysem_tokio::Tokio;
    ///
    /// let layer = LimiterLayer::new(Limiter::builder(Tokio).limit(64).max_queue(500).build()).grpc();
    /// ```
    pub fn grpc(mut self) -> Self {
        self.1.protocol = Protocol::Grpc;
        self
    }

    /// Calls `give` when the inner service's body has ended, failed or been dropped, with the
    /// response's extensions and its trailers, if there were any. It adds to what the `feedback`
    /// callback said about the head.
    ///
    /// # Examples
    ///
    /// Settle for the tokens that a stream turns out to have had:
    ///
    /// ```
    /// use anysem::tower::LimiterLayer;
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    /// use std::sync::Arc;
    /// use std::sync::atomic::{AtomicU32, Ordering};
    ///
    /// /// The handler puts one into the response's extensions, and its stream counts on a clone.
    /// #[derive(Clone)]
    /// struct TokensSent(Arc<AtomicU32>);
    ///
    /// let limiter = Limiter::builder(Tokio).quota("tokens", Rate::per_minute(60_000).unpaced());
    /// let layer = LimiterLayer::new(limiter.build()).http().feedback_at_end(|extensions, _, feedback| {
    ///     if let Some(TokensSent(count)) = extensions.get() {
    ///         feedback.used("tokens", count.load(Ordering::Relaxed));
    ///     }
    /// });
    /// ```
    pub fn feedback_at_end(
        mut self,
        give: impl Fn(&Extensions, Option<&HeaderMap>, &mut Feedback) + Send + Sync + 'static,
    ) -> Self {
        self.1.at_end = Some(Arc::new(give));
        self
    }
}

impl<Opt, Fb> Clone for HttpLimiterLayer<Opt, Fb> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<Opt, Fb> fmt::Debug for HttpLimiterLayer<Opt, Fb> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpLimiterLayer").field(&self.0).finish()
    }
}

impl<S, Opt, Fb> Layer<S> for HttpLimiterLayer<Opt, Fb> {
    type Service = HttpLimiterService<S, Opt, Fb>;

    fn layer(&self, inner: S) -> HttpLimiterService<S, Opt, Fb> {
        HttpLimiterService(self.0.layer(inner), self.1.clone())
    }
}

/// The service of [`HttpLimiterLayer`]. Clones share the limiter.
pub struct HttpLimiterService<S, Opt = (), Fb = ()>(LimiterService<S, Opt, Fb>, Settings);

impl<S: Clone, Opt, Fb> Clone for HttpLimiterService<S, Opt, Fb> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<S: fmt::Debug, Opt, Fb> fmt::Debug for HttpLimiterService<S, Opt, Fb> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpLimiterService").field(&self.0).finish()
    }
}

impl<S, Opt, Fb, Request, B> Service<Request> for HttpLimiterService<S, Opt, Fb>
where
    S: Service<Request, Response = Response<B>> + Clone,
    B: Body,
    Opt: PerRequest<Request>,
    Fb: OnResponse<Response<B>, S::Error>,
{
    type Response = Response<ResponseBody<B>>;
    type Error = S::Error;
    type Future = HttpLimiterFuture<S, Request, S::Future, Fb>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (job, attempt, feedback) = self.0.prepare(request, self.1.at_end.is_some());
        HttpLimiterFuture {
            attempt: Some(attempt),
            job: Some(job),
            feedback,
            settings: self.1.clone(),
        }
    }
}

pin_project! {
    /// The future of [`HttpLimiterService`].
    #[must_use = "futures do nothing unless polled"]
    pub struct HttpLimiterFuture<S, Request, Fut, Fb = ()> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Oneshot<S, Request, Fut>>,
        job: Option<RequestJob>,
        feedback: Option<Arc<Fb>>,
        settings: Settings,
    }
}

opaque_debug!(HttpLimiterFuture<S, Request, Fut, Fb>);

impl<S, Request, Fut, Fb, B, E> Future for HttpLimiterFuture<S, Request, Fut, Fb>
where
    S: Service<Request, Error = E, Future = Fut>,
    Fut: Future<Output = Result<Response<B>, E>>,
    B: Body,
    Fb: OnResponse<Response<B>, E>,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const FINISHED: &str = "a limiter's future was polled after it finished";
        let this = self.project();
        let polled = ready!(this.job.as_mut().expect(FINISHED).poll(cx, this.attempt));
        let mut job = this.job.take().expect(FINISHED);
        let outcome = match polled {
            Ok(outcome) => outcome,
            Err(refusal) => return Poll::Ready(Ok(this.settings.answer(&job, refusal))),
        };
        if let Some(give) = this.feedback {
            job.give_feedback(&outcome, |outcome, it| Fb::call(give, outcome, it));
        }
        if outcome.is_err() {
            job.end(&outcome);
        }
        Poll::Ready(match outcome {
            Ok(response) => Ok(this.settings.pass_on(response, job)),
            Err(Error::Job(error)) => Err(error),
            Err(Error::LeaseLost) => Ok(this.settings.answer(&job, Error::LeaseLost)),
            Err(_) => Ok(this.settings.answer(&job, Error::TimedOut)),
        })
    }
}

impl Settings {
    fn answer<B>(&self, job: &RequestJob, error: Error) -> Response<ResponseBody<B>> {
        let standing = job.standing(true);
        let mut response = self.protocol.answer(error, &standing);
        if self.has_rate_limit_headers {
            add_rate_limit_headers(response.headers_mut(), &standing);
        }
        response
    }

    fn pass_on<B: Body>(
        &mut self,
        mut response: Response<B>,
        job: RequestJob,
    ) -> Response<ResponseBody<B>> {
        if self.has_rate_limit_headers {
            add_rate_limit_headers(response.headers_mut(), &job.standing(false));
        }
        let at_end = self
            .at_end
            .take()
            .map(|give| (give, response.extensions().clone()));
        let reply = Reply::new(job, Verdict::of_head(&response), at_end);
        response.map(|body| ResponseBody::new(body, reply))
    }
}
