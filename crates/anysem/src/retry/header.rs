//! Reading HTTP's Retry-After header (RFC 9110, section 10.2.3).

use core::time::Duration;
use std::time::SystemTime;

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

/// How long a reply's `Retry-After` header asks you to wait, whether it gives seconds or a date.
///
/// It is `None` if there is no such header or it cannot be read, and zero for a date in the past. A
/// date is compared with the reply's own `Date` if it has one, so the two clocks need not agree.
///
/// # Examples
///
/// Hold back a host for as long as it asks:
///
/// ```
/// use anysem::{Limiter, retry_after};
/// use anysem_tokio::Tokio;
/// use http::Response;
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let api = Limiter::builder(Tokio).build();
///     let get = async |_| Response::builder().status(429).header("retry-after", "25").body(());
///     let _reply = api
///         .run(get)
///         .feedback(|outcome, feedback| {
///             if let Some(wait) = outcome.as_ref().ok().and_then(|it| retry_after(it.headers())) {
///                 feedback.throttled(wait);
///             }
///         })
///         .await;
///     assert!(api.try_acquire().is_none());
/// }
/// ```
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let sent_at = || headers.get(DATE).and_then(date);
    let wait = |value| {
        seconds(value).or_else(|| {
            let wait = date(value)?.duration_since(sent_at().unwrap_or_else(SystemTime::now));
            Some(wait.unwrap_or_default())
        })
    };
    // A proxy may have added its own.
    headers.get_all(RETRY_AFTER).iter().filter_map(wait).max()
}

fn seconds(value: &HeaderValue) -> Option<Duration> {
    let digits = value.to_str().ok()?.trim();
    let is_number = !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
    is_number.then(|| digits.parse().map_or(Duration::MAX, Duration::from_secs))
}

fn date(value: &HeaderValue) -> Option<SystemTime> {
    httpdate::parse_http_date(value.to_str().ok()?).ok()
}
