//! One Limiter for a fleet. anysem's own tests check the protocol on a virtual clock, and these check
//! that the script keeps it.

#![expect(
    unused_must_use,
    reason = "many slots are taken only to show that they can be"
)]

mod processes;
mod recovery;
mod settings;
mod sharing;

use std::time::Duration;

use anysem::limiter::Builder;
use anysem::{Error, Limiter, Rate, Slot};
use anysem_tokio::Tokio;
use tokio::task::JoinHandle;

use crate::support::*;

const STATE: &str = "anysem:{l}:lim";
const HOUR: Duration = Duration::from_secs(3600);

fn settings() -> Builder {
    Limiter::builder(Tokio)
}

fn hourly(tokens: u32) -> Rate {
    Rate::per(tokens, HOUR).unpaced()
}

/// The limiter "l", on a connection of its own.
async fn join(url: &str, lease: Duration, settings: Builder) -> Limiter {
    let client = connect(url, lease).await;
    client.limiter("l", settings).await.unwrap()
}

async fn pair(server: &Server, set: impl Fn(Builder) -> Builder) -> [Limiter; 2] {
    let first = join(&server.url, ENDLESS, set(settings())).await;
    [first, join(&server.url, ENDLESS, set(settings())).await]
}

async fn slot(limiter: &Limiter) -> Slot<'_> {
    soon(limiter.acquire()).await.unwrap()
}

/// Whether `ask` is still waiting once the server has had ample time to grant it.
async fn waits(ask: impl Future) -> bool {
    let patience = Duration::from_millis(400);
    tokio::time::timeout(patience, ask).await.is_err()
}

/// A job that has started, and ends only if it is stopped.
async fn endless_job(limiter: &Limiter) -> JoinHandle<Result<(), Error<()>>> {
    let (own, before) = (limiter.clone(), limiter.running());
    let job = tokio::spawn(async move { own.run_once(std::future::pending()).await });
    until(async || limiter.running() > before).await;
    job
}

/// What is left of a quota, as the server says in reply to a job that is charged none of it.
async fn available(limiter: &Limiter, quota: &str) -> u64 {
    drop(soon(limiter.acquire().charge(quota, 0)).await.unwrap());
    limiter.stats().available(quota).unwrap()
}
