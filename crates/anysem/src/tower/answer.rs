//! What the HTTP layer says to clients, and what it makes of the inner service's replies.

use alloc::string::ToString;
use core::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::Error;
use crate::limiter::request::Standing;
use crate::rate::time::SECOND;

const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

const DEADLINE_EXCEEDED: u16 = 4;
const RESOURCE_EXHAUSTED: u16 = 8;
const UNAVAILABLE: u16 = 14;

/// How the inner service fared. A client's own mistake, such as a 404, is no failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Success,
    Failure,
    Overload,
}

impl Verdict {
    #[inline]
    pub(super) fn of_head<B>(response: &Response<B>) -> Self {
        match response.status() {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Self::Overload,
            status if status.is_server_error() => Self::Failure,
            _ => Self::of_grpc_status(response.headers()),
        }
    }

    pub(super) fn of_grpc_status(headers: &HeaderMap) -> Self {
        let number = |value: &HeaderValue| value.to_str().ok()?.trim().parse().ok();
        match headers.get(GRPC_STATUS).map_or(Some(0), number) {
            Some(DEADLINE_EXCEEDED | RESOURCE_EXHAUSTED | UNAVAILABLE) => Self::Overload,
            // OK, and those that stand for a 4xx.
            Some(0 | 1 | 3 | 5..=7 | 9..=11 | 16) => Self::Success,
            _ => Self::Failure,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) enum Protocol {
    #[default]
    Http,
    Grpc,
}

impl Protocol {
    /// The answer to a refusal or a timeout.
    pub(super) fn answer<B: Default>(self, error: Error, standing: &Standing) -> Response<B> {
        let never_fits = matches!(error, Error::TooHeavy | Error::TooCostly);
        let has_waited = matches!(error, Error::QueueFull | Error::QueueTimedOut);
        let (status, grpc_status) = match error {
            Error::TimedOut => (StatusCode::GATEWAY_TIMEOUT, DEADLINE_EXCEEDED),
            _ if never_fits || (has_waited && standing.is_over_allowance) => {
                (StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED)
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE),
        };
        let may_retry = !never_fits && !matches!(error, Error::TimedOut | Error::Closed);
        // Never 0, which would invite the client to spin.
        let at_least = |wait: Duration| {
            if wait.is_zero() {
                Duration::from_secs(1)
            } else {
                wait
            }
        };
        let wait = standing.retry_after.filter(|_| may_retry).map(at_least);

        let mut response = Response::<B>::default();
        response.extensions_mut().insert(error);
        let headers = response.headers_mut();
        match self {
            Self::Http => {
                let seconds = wait.map(|it| it.as_nanos().div_ceil(SECOND.into()) as u64);
                headers.extend(seconds.map(|it| (RETRY_AFTER, it.into())));
                *response.status_mut() = status;
            }
            Self::Grpc => {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
                headers.insert(GRPC_STATUS, grpc_status.into());
                headers
                    .extend(HeaderValue::try_from(error.to_string()).map(|it| (GRPC_MESSAGE, it)));
                // Clients read it as an `i32`, and a negative one means "do not retry".
                let pushback = wait.map(|it| {
                    it.as_nanos()
                        .div_ceil(1_000_000)
                        .try_into()
                        .unwrap_or(i32::MAX)
                });
                headers.extend(
                    pushback
                        .or(never_fits.then_some(-1))
                        .map(|it| (GRPC_PUSHBACK, it.into())),
                );
            }
        }
        response
    }
}

pub(super) fn add_rate_limit_headers(headers: &mut HeaderMap, standing: &Standing) {
    if let Some(left) = standing.tightest {
        headers.insert(LIMIT, left.rate.tokens().max(left.rate.burst_size()).into());
        headers.insert(REMAINING, left.tokens.into());
        headers.insert(RESET, left.more_in.div_ceil(SECOND).into());
    }
}
