//! One call of the inner service.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

pin_project! {
    /// Waits until `service` is ready, then calls it. It is tower's `Oneshot`, but its fields name
    /// no associated type.
    pub(super) struct Oneshot<S, Request, Fut> {
        unsent: Option<(S, Request)>,
        #[pin]
        response: Option<Fut>,
    }
}

impl<S, Request, Fut> Oneshot<S, Request, Fut> {
    pub(super) fn new(service: S, request: Request) -> Self {
        Self {
            unsent: Some((service, request)),
            response: None,
        }
    }
}

impl<S, Request, Fut, T, E> Future for Oneshot<S, Request, Fut>
where
    S: Service<Request, Error = E, Future = Fut>,
    Fut: Future<Output = Result<T, E>>,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some((service, _)) = this.unsent {
            ready!(service.poll_ready(cx))?;
        }
        if let Some((mut service, request)) = this.unsent.take() {
            this.response.set(Some(service.call(request)));
        }
        let response = this.response.as_pin_mut();
        response.expect("the inner service panicked").poll(cx)
    }
}
