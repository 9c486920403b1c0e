//! The client: a limiter that keeps to the API's quotas, and a batch of calls through it.

use std::time::Duration;

use anysem::limiter::Builder;
use anysem::{Error, Limiter, Rate, Retry};
use anysem_tokio::Tokio;

use crate::api::{Api, ApiError};
use crate::server::{REQUESTS, TOKENS};

/// Four times what a reply costs on average.
const ESTIMATE: u32 = 1_000;

pub(crate) fn settings() -> Builder {
    // A little over the server's second, because requests take unequal times to get there.
    let period = Duration::from_millis(1050);
    Limiter::builder(Tokio)
        .limit(8)
        .quota("requests", Rate::per(REQUESTS, period))
        .quota("tokens", Rate::per(TOKENS, period).unpaced())
        .retry(Retry::new())
        .retry_budget(0.2)
}

/// Sends so many prompts, and returns how many of them were lost.
pub(crate) async fn send(
    limiter: &Limiter,
    api: &Api,
    prompts: u32,
    gives_feedback: bool,
) -> usize {
    let replies = limiter
        .map(0..prompts, |prompt, _attempt| api.complete(prompt))
        .charge("tokens", ESTIMATE)
        .retry_after(|error| error.job()?.retry_after())
        .feedback(|outcome, feedback| match outcome {
            _ if !gives_feedback => {}
            Ok(tokens) => feedback.used("tokens", *tokens),
            Err(Error::Job(error)) => {
                feedback.used("tokens", 0);
                if let ApiError::Banned(wait) = error {
                    feedback.throttled(*wait);
                }
            }
            Err(_) => {}
        })
        .await;
    replies.iter().filter(|reply| reply.is_err()).count()
}
