//! Sends 1,000 real requests to a server that refuses crowds: all at once, through a `Pool`, and
//! through a `Limiter` while the server misbehaves. Then lets an adaptive limit follow a server
//! whose capacity changes.
//!
//! `cargo run --release --example fetch`

mod client;
mod run;
mod server;
mod timeline;

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use anysem::{Limiter, Pool, Retry};
use anysem_tokio::Tokio;
use futures_util::future::join_all;

use client::FetchError;
use run::Run;
use server::Mood;
use timeline::Reading;

type BoxError = Box<dyn std::error::Error>;

const PAGES: u32 = 1000;
const LIMIT: usize = 5;
const JOBS_IN_TIMELINE: usize = 15;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!(
        "{PAGES} requests to a server that answers 429 above {} in flight.",
        server::CAPACITY
    );
    all_at_once().await?;
    through_a_pool().await?;
    against_an_unreliable_server().await?;
    against_a_changing_server().await
}

async fn all_at_once() -> Result<(), BoxError> {
    let run = Run::start("All at once", Mood::Steady, PAGES).await?;
    run.finish(&join_all((0..PAGES).map(|page| run.fetch(page))).await);
    Ok(())
}

async fn through_a_pool() -> Result<(), BoxError> {
    let run = &Run::start(&format!("Through Pool::new({LIMIT})"), Mood::Steady, PAGES).await?;

    let pool = Pool::new(LIMIT);
    let jobs = pool.map(0..PAGES, |page| async move {
        let began = Instant::now();
        (run.fetch(page).await, began..Instant::now())
    });
    let (results, spans): (Vec<_>, Vec<_>) = jobs.await.into_iter().unzip();

    let summary = run.finish(&results);
    require(summary.too_many_requests == 0, "the pooled run saw a 429")?;
    require(summary.peak <= LIMIT, "the pooled run passed its limit")?;
    require(
        summary.successes == PAGES as usize,
        "the pooled run lost a result",
    )?;
    timeline::print(&spans[..JOBS_IN_TIMELINE]);
    Ok(())
}

async fn against_an_unreliable_server() -> Result<(), BoxError> {
    let title = "Through a Limiter with retry and timeout, while the server fails and stalls";
    let run = Run::start(title, Mood::Unreliable, PAGES).await?;
    let (after_error, after_timeout, after_pause) = (Cell::new(0), Cell::new(0), Cell::new(0));

    let api = Limiter::builder(Tokio)
        .limit(LIMIT)
        .attempt_timeout(Duration::from_millis(250))
        .retry(
            Retry::new()
                .retries(10)
                .first_delay(Duration::from_millis(20)),
        )
        .build();
    let results = api
        .map(0..PAGES, |page, _attempt| run.fetch(page))
        .retry_if(|error| error.job().is_none_or(FetchError::is_transient))
        .retry_after(|error| error.job()?.retry_after())
        .on_retry(|error, _attempt, _delay| {
            let count = match error.job() {
                None => &after_timeout,
                Some(reply) if reply.retry_after().is_some() => &after_pause,
                Some(_) => &after_error,
            };
            count.set(count.get() + 1);
        })
        .await;

    let summary = run.finish(&results);
    let missing = (0..PAGES).filter(|page| server::is_missing(*page)).count();
    println!(
        "  retried {} errors, {} timeouts and {} Retry-Afters; {} got 404 and were not retried",
        after_error.get(),
        after_timeout.get(),
        after_pause.get(),
        summary.not_found
    );
    if summary.peak > LIMIT {
        println!("  (the server counts a timed-out request until it notices the hang-up)");
    }
    require(
        summary.successes + missing == PAGES as usize,
        "a passing fault lost a page",
    )?;
    require(
        summary.not_found == missing,
        "a missing page did not get exactly one 404",
    )
}

async fn against_a_changing_server() -> Result<(), BoxError> {
    let title =
        "Through adaptive_limit(1..=64), to a server that queues and whose capacity changes";
    let pages = server::STAGES.iter().map(|(_, pages)| pages).sum();
    let run = Run::start(title, Mood::Changing, pages).await?;

    let api = Limiter::builder(Tokio).adaptive_limit(1..=64).build();
    let mut results = pin!(api.map(0..pages, |page, _attempt| run.fetch(page)));
    let mut readings = Vec::new();
    let results = loop {
        readings.push(Reading {
            limit: api.limit(),
            workers: run.server.workers.limit(),
        });
        if let Ok(results) = tokio::time::timeout(timeline::INTERVAL, &mut results).await {
            break results;
        }
    };

    let summary = run.finish(&results);
    timeline::print_limits(&readings);
    // The limit's path depends on real time, so the `adaptive` benchmark checks that instead.
    require(
        summary.successes == pages as usize,
        "the adaptive run lost a result",
    )
}

fn require(holds: bool, otherwise: &str) -> Result<(), BoxError> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
