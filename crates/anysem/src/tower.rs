//! A [tower](https://docs.rs/tower) layer that limits requests in flight, on any executor.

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

/// Puts every service it wraps, and every clone of those, under one [`Pool`].
///
/// ```
/// use anysem::tower::ConcurrencyLimitLayer;
/// use tower_layer::Layer;
///
/// # let (search, checkout) = ((), ());
/// let layer = ConcurrencyLimitLayer::new(64);
/// // 64 requests in flight for the two together.
/// let (search, checkout) = (layer.layer(search), layer.layer(checkout));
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
/// `poll_ready` waits for a slot, so that load shedding and balancing see the back-pressure. The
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

/// A clone shares the limit, but not a slot or a place in line.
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
