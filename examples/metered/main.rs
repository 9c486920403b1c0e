//! A client of an API that meters requests and tokens, with feedback and without.
//!
//! `cargo run --example metered`

mod api;
mod server;

use std::time::Duration;

use anysem::{Error, Limiter, Rate, Retry};
use anysem_tokio::Tokio;
use futures_util::future::try_join_all;

use api::{Api, ApiError};
use server::{REQUESTS, Server, TOKENS, Usage};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const LASTS: Duration = Duration::from_secs(6);
/// Four times what a reply costs on average.
const ESTIMATE: u32 = 1_000;

async fn client(api: &Api, gives_feedback: bool) -> Result<Vec<u32>, Error<ApiError>> {
    // A little over the server's second, because requests take unequal times to get there.
    let period = Duration::from_millis(1050);
    let limiter = &Limiter::builder(Tokio)
        .limit(8)
        .quota("requests", Rate::per(REQUESTS, period))
        .quota("tokens", Rate::per(TOKENS, period).unpaced())
        .retry(Retry::new())
        .build();
    let calls = (0..2_000).map(|prompt| {
        (limiter.run(move |_| api.complete(prompt)))
            .charge("tokens", ESTIMATE)
            .retry_after(|error| error.job()?.retry_after())
            .feedback(move |outcome, feedback| match outcome {
                Ok(tokens) if gives_feedback => feedback.used("tokens", *tokens),
                Err(Error::Job(ApiError::Banned(wait))) if gives_feedback => {
                    feedback.used("tokens", 0);
                    limiter.pause_for(*wait);
                }
                _ => {}
            })
    });
    try_join_all(calls).await
}

/// Runs the client against a server of its own. It has more prompts than the time allows.
async fn measure(gives_feedback: bool) -> Result<Usage, BoxError> {
    let server = Server::start().await?;
    let api = Api::new(server.address);
    if let Ok(ended) = tokio::time::timeout(LASTS, client(&api, gives_feedback)).await {
        ended?;
    }
    Ok(server.usage())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("The server allows {REQUESTS} requests and {TOKENS} tokens in any second.");
    println!("It also bans the client for a second, once. The client runs for {LASTS:?}.\n");
    let (without, with) = tokio::try_join!(measure(false), measure(true))?;

    println!("                  replies  token quota used outside bans  429s");
    for (title, usage) in [("Without feedback", without), ("With feedback", with)] {
        let (replies, percent) = (usage.replies, 100.0 * usage.part_of_quota);
        println!(
            "{title:<16}{replies:>9}{percent:>30.0}%{:>6}",
            usage.refusals
        );
    }

    if with.part_of_quota < 2.0 * without.part_of_quota {
        return Err("feedback did not double the use of the quota".into());
    }
    if with.refusals == 0 || with.refusals >= without.refusals {
        return Err("feedback did not hold requests back during the ban".into());
    }
    Ok(())
}
