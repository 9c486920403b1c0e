//! An HTTP service under a [`Limiter`](crate::Limiter).

use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::callbacks::{OnResponse, PerRequest};
use super::oneshot::Oneshot;
use super::{LimiterLayer, LimiterService, ResponseBody};
use crate::Error;
use crate::limiter::request::RequestJob;

impl<Opt, Fb> LimiterLayer<Opt, Fb> {
    /// Makes this a layer for an HTTP server: see [`HttpLimiterLayer`]. Call it last.
    pub fn http(self) -> HttpLimiterLayer<Opt, Fb> {
        HttpLimiterLayer(self)
    }
}

/// A [`LimiterLayer`] for HTTP servers, from [`LimiterLayer::http`]. It adds no error of its own, so
/// axum's `Router::layer` takes it as it is.
///
/// - It holds the slot until the response's body ends or is dropped. The `attempt_timeout` and the
///   `feedback` callback go by the response's head.
/// - It reports a 429 or 503 from the inner service as
///   [`overloaded`](crate::limiter::Feedback::overloaded), unless the callback says otherwise.
/// - It answers refusals itself, with an empty body and the [`Error`] in the response's extensions.
///
/// | Cause | Status | `Retry-After` |
/// | --- | --- | --- |
/// | A rate, a quota, or a bound for the request's key | 429 | Yes |
/// | No free slot, `pause_for` or `clear` | 503 | Yes |
/// | A weight or charge that can never fit | 429 | No |
/// | `pause`, `close` or `drain` | 503 | No |
/// | The `attempt_timeout` | 504 | No |
///
/// `Retry-After` is the time until a `pause_for` has ended and every rate has tokens for this
/// request, after the requests that are queued now. It is rounded up to whole seconds, and is at
/// least 1. It cannot foresee other clients' requests, or when a slot will be free.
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
pub struct HttpLimiterLayer<Opt = (), Fb = ()>(LimiterLayer<Opt, Fb>);

impl<Opt, Fb> Clone for HttpLimiterLayer<Opt, Fb> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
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
        HttpLimiterService(self.0.layer(inner))
    }
}

/// The service of [`HttpLimiterLayer`]. Clones share the limiter.
pub struct HttpLimiterService<S, Opt = (), Fb = ()>(LimiterService<S, Opt, Fb>);

impl<S: Clone, Opt, Fb> Clone for HttpLimiterService<S, Opt, Fb> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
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
        let (job, attempt, feedback) = self.0.prepare(request);
        HttpLimiterFuture {
            attempt: Some(attempt),
            job: Some(job),
            feedback,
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
            Err(refusal) => return Poll::Ready(Ok(refuse(&job, refusal))),
        };

        let status = outcome.as_ref().ok().map(Response::status);
        let is_overloaded = matches!(
            status,
            Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
        );
        if is_overloaded || this.feedback.is_some() {
            job.give_feedback(&outcome, |outcome, feedback| {
                if is_overloaded {
                    feedback.overloaded();
                }
                if let Some(give) = this.feedback {
                    Fb::call(give, outcome, feedback);
                }
            });
        }
        if outcome.is_err() {
            job.end(&outcome);
        }
        Poll::Ready(match outcome {
            Ok(response) => {
                let has_failed = is_overloaded || response.status().is_server_error();
                Ok(response.map(|body| ResponseBody::new(body, job, has_failed)))
            }
            Err(Error::Job(error)) => Err(error),
            Err(_) => Ok(answer(StatusCode::GATEWAY_TIMEOUT, Error::TimedOut)),
        })
    }
}

fn refuse<B>(job: &RequestJob, refusal: Error) -> Response<ResponseBody<B>> {
    let (is_over_allowance, retry_after) = match refusal {
        Error::TooHeavy | Error::TooCostly => (true, None),
        Error::Closed => (false, None),
        Error::Cleared | Error::BreakerOpen => (false, job.explain_refusal().1),
        _ => job.explain_refusal(),
    };
    let status = match is_over_allowance {
        true => StatusCode::TOO_MANY_REQUESTS,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut response = answer(status, refusal);
    if let Some(wait) = retry_after {
        (response.headers_mut()).insert(RETRY_AFTER, whole_seconds(wait).into());
    }
    response
}

fn answer<B>(status: StatusCode, error: Error) -> Response<ResponseBody<B>> {
    let mut response = Response::new(ResponseBody::default());
    *response.status_mut() = status;
    response.extensions_mut().insert(error);
    response
}

/// Never 0, which would invite the client to spin.
fn whole_seconds(wait: Duration) -> u64 {
    let rounded_up = (wait.as_secs()).saturating_add((wait.subsec_nanos() > 0).into());
    rounded_up.max(1)
}
