//! A limit on requests in flight, as back-pressure in `poll_ready`.

use alloc::sync::Arc;
use core::future::{self, Ready};
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::pool::AcquireOwned;
use crate::pool::run::Guarded;
use crate::{Pool, Slot};

/// Puts every service it wraps, and every clone of those, under one [`Pool`]. It behaves like tower's
/// `GlobalConcurrencyLimitLayer`, not like tower's layer of the same name.
///
/// Requests wait in `poll_ready`, in order and without bound. To refuse them, use a
/// [`LimiterLayer`](super::LimiterLayer) with `max_queue`. **Do not put `load_shed` around this
/// layer:** a clone that was shed keeps its place in the queue, is later given a slot, and holds it
/// for as long as it is idle.
///
/// # Examples
///
/// Allow 64 requests in flight for two services together:
///
/// ```
/// use anysem::tower::ConcurrencyLimitLayer;
/// use tower::{Layer, ServiceExt, service_fn};
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let layer = ConcurrencyLimitLayer::new(64);
///     let search = layer.layer(service_fn(async |word: &str| Ok::<_, String>(word.len())));
///     let checkout = layer.layer(service_fn(async |cents: u32| Ok::<_, String>(cents > 0)));
///
///     assert_eq!(search.oneshot("tea").await, Ok(3));
///     assert_eq!(checkout.oneshot(250).await, Ok(true));
/// }
/// ```
#[derive(Clone, Debug)]
pub struct ConcurrencyLimitLayer(Arc<Pool>);

impl ConcurrencyLimitLayer {
    /// Allows `limit` requests in flight.
    ///
    /// # Panics
    ///
    /// If `limit` is 0 or above [`Pool::MAX_LIMIT`].
    #[track_caller]
    pub fn new(limit: usize) -> Self {
        Self::with_pool(Arc::new(Pool::new(limit)))
    }

    /// Uses a pool that you keep, to resize, pause, drain or share with other work.
    ///
    /// # Examples
    ///
    /// Lower the limit of a running server:
    ///
    /// ```
    /// use anysem::Pool;
    /// use anysem::tower::ConcurrencyLimitLayer;
    /// use std::sync::Arc;
    ///
    /// let pool = Arc::new(Pool::new(64));
    /// let layer = ConcurrencyLimitLayer::with_pool(Arc::clone(&pool));
    ///
    /// // Later, while it serves:
    /// pool.set_limit(16);
    /// ```
    pub fn with_pool(pool: Arc<Pool>) -> Self {
        Self(pool)
    }
}

impl<S> Layer<S> for ConcurrencyLimitLayer {
    type Service = ConcurrencyLimit<S>;

    fn layer(&self, inner: S) -> ConcurrencyLimit<S> {
        ConcurrencyLimit::new(inner, &self.0)
    }
}

/// The service of [`ConcurrencyLimitLayer`].
///
/// `poll_ready` waits for a slot, so that a load balancer sees the back-pressure. The
/// slot passes to the response future, and is freed when that ends or is dropped: a streamed body
/// is not covered. A service that is polled for readiness and never called keeps its slot until it
/// is dropped.
///
/// # Panics
///
/// `call` panics unless `poll_ready` has returned `Ready(Ok(()))` since the last call.
#[derive(Debug)]
pub struct ConcurrencyLimit<S> {
    inner: S,
    pool: Arc<Pool>,
    acquire: AcquireOwned,
    slot: Option<Slot<'static>>,
}

impl<S> ConcurrencyLimit<S> {
    fn new(inner: S, pool: &Arc<Pool>) -> Self {
        Self {
            inner,
            pool: Arc::clone(pool),
            acquire: Arc::clone(pool).acquire_owned(),
            slot: None,
        }
    }
}

/// A clone shares the limit, but not a slot or a place in the queue.
impl<S: Clone> Clone for ConcurrencyLimit<S> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), &self.pool)
    }
}

impl<S: Service<Request>, Request> Service<Request> for ConcurrencyLimit<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        if self.slot.is_none() {
            self.slot = Some(ready!(self.acquire.poll_slot(cx)));
        }
        let readiness = ready!(self.inner.poll_ready(cx));
        Poll::Ready(readiness.inspect_err(|_| self.slot = None))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let slot = self
            .slot
            .take()
            .expect("`call` before `poll_ready` was ready");
        ResponseFuture {
            inner: Guarded::new(future::ready(slot), self.inner.call(request)),
        }
    }
}

pin_project! {
    /// The future of [`ConcurrencyLimit`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<Fut> {
        #[pin]
        inner: Guarded<Ready<Slot<'static>>, Slot<'static>, Fut>,
    }
}

opaque_debug!(ResponseFuture<Fut>);

impl<Fut: Future> Future for ResponseFuture<Fut> {
    type Output = Fut::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        self.project().inner.poll(cx)
    }
}
