//! A client of an API that meters requests and tokens: with feedback and without, and then through
//! an outage, with a breaker and without.
//!
//! `cargo run --example metered`
//!
//! With a Redis URL, it runs three worker processes instead, with one limiter and with one each.
//!
//! `cargo run --example metered -- redis://127.0.0.1:6379`

mod api;
mod client;
mod fleet;
mod server;

use std::time::Duration;

use anysem::Breaker;
use anysem::limiter::Builder;
use tokio::time::{sleep, timeout};

use api::Api;
use server::{REQUESTS, Server, TOKENS, Usage};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const LASTS: Duration = Duration::from_secs(6);
const OUTAGE: Duration = Duration::from_secs(3);
const BATCH: u32 = 600;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, api_address, redis_url @ ..] = &arguments[..] {
        require(flag == "--worker", "give one Redis URL, or nothing")?;
        return fleet::work(api_address, redis_url.first().map(String::as_str)).await;
    }
    println!("The server allows {REQUESTS} requests and {TOKENS} tokens in any second.");
    println!("It also bans the client for a second, once.");
    if let [redis_url] = &arguments[..] {
        return fleet::compare(redis_url).await;
    }
    compare_feedback().await?;
    compare_breakers().await
}

async fn compare_feedback() -> Result<(), BoxError> {
    println!("\nThe client runs for {LASTS:?}, and has more prompts than that time allows.");
    let measure = async |gives_feedback| {
        let server = Server::start().await?;
        let (limiter, api) = (client::settings().build(), Api::new(server.address));
        let _ = timeout(
            LASTS,
            client::send(&limiter, &api, u32::MAX, gives_feedback),
        )
        .await;
        Ok::<_, BoxError>(server.usage())
    };
    let (without, with) = tokio::try_join!(measure(false), measure(true))?;

    println!("                  replies  token quota used outside bans  429s");
    for (title, usage) in [("Without feedback", without), ("With feedback", with)] {
        let Usage {
            replies, refusals, ..
        } = usage;
        let percent = 100.0 * usage.part_of_quota;
        println!("{title:<16}{replies:>9}{percent:>30.0}%{refusals:>6}");
    }
    require(
        with.part_of_quota >= 2.0 * without.part_of_quota,
        "feedback did not double the use of the quota",
    )?;
    require(
        (1..without.refusals).contains(&with.refusals),
        "feedback did not hold requests back during the ban",
    )
}

async fn compare_breakers() -> Result<(), BoxError> {
    println!("\nThe server goes down for {OUTAGE:?} during a batch of {BATCH} prompts.");
    let measure = async |settings: Builder| {
        let server = Server::start().await?;
        let (limiter, api) = (settings.build(), Api::new(server.address));
        let outage = async {
            sleep(Duration::from_millis(200)).await;
            server.go_down_for(OUTAGE);
        };
        let (lost, ()) = tokio::join!(client::send(&limiter, &api, BATCH, true), outage);
        Ok::<_, BoxError>((lost, server.usage().failures))
    };
    let holding = client::settings().breaker(Breaker::hold(Duration::from_secs(600)));
    let (without, with) = tokio::try_join!(measure(client::settings()), measure(holding))?;

    println!("                   prompts lost  503s");
    for (title, (lost, failures)) in [("Without a breaker", without), ("With a breaker", with)] {
        println!("{title:<17}{lost:>14}{failures:>6}");
    }
    require(without.0 > 0, "the outage was too short to lose anything")?;
    require(with.0 == 0, "the breaker lost a prompt")
}

fn require(holds: bool, otherwise: &str) -> Result<(), BoxError> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
