//! The callbacks of a layer. Each is a closure, or `()` until it is set. Users cannot name the traits.

use crate::Error;
use crate::limiter::{Feedback, RequestOptions};

/// The callback of [`per_request`](super::LimiterLayer::per_request).
#[diagnostic::on_unimplemented(
    note = "the callback of `per_request` must take `&{Request}` and `RequestOptions`"
)]
pub trait PerRequest<Request> {
    /// Calls it.
    fn call(&self, request: &Request, options: RequestOptions) -> RequestOptions;
}

impl<Request> PerRequest<Request> for () {
    fn call(&self, _: &Request, options: RequestOptions) -> RequestOptions {
        options
    }
}

impl<Request, F: Fn(&Request, RequestOptions) -> RequestOptions> PerRequest<Request> for F {
    fn call(&self, request: &Request, options: RequestOptions) -> RequestOptions {
        self(request, options)
    }
}

/// The callback of [`feedback`](super::LimiterLayer::feedback).
#[diagnostic::on_unimplemented(
    note = "the callback of `feedback` must take `&Result<{T}, Error<{E}>>` and `&mut Feedback`"
)]
pub trait OnResponse<T, E> {
    /// Calls it.
    fn call(&self, outcome: &Result<T, Error<E>>, feedback: &mut Feedback);
}

impl<T, E> OnResponse<T, E> for () {
    fn call(&self, _: &Result<T, Error<E>>, _: &mut Feedback) {}
}

impl<T, E, F: Fn(&Result<T, Error<E>>, &mut Feedback)> OnResponse<T, E> for F {
    fn call(&self, outcome: &Result<T, Error<E>>, feedback: &mut Feedback) {
        self(outcome, feedback);
    }
}
