//! The shared rate limit.

use std::time::{Duration, Instant};

use anysem::Rate;
use anysem_redis::{Error, ErrorKind, RateLimiter};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

async fn open_rate(url: &str, rate: Rate) -> RateLimiter {
    let client = connect(url, ENDLESS).await;
    client.rate_limiter("r", rate).await.unwrap()
}

/// Starts an acquire and returns once the server has queued it.
async fn queue(limiter: &RateLimiter, cost: u32) -> JoinHandle<Result<(), Error>> {
    let (before, own) = (limiter.queued().await.unwrap(), limiter.clone());
    let task = tokio::spawn(async move { own.acquire_many(cost).await });
    until(async || limiter.queued().await.unwrap() > before).await;
    task
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn greedy_clients_together_keep_to_the_rate() {
    let server = Server::start();
    let rate = Rate::per(5, Duration::from_millis(200));
    let mut limiters = Vec::new();
    for _ in 0..3 {
        limiters.push(open_rate(&server.url, rate).await);
    }
    let (start, before) = (Instant::now(), server.calls("evalsha"));
    let acquires = limiters.iter().cycle().take(30).map(async |limiter| {
        limiter.acquire().await.unwrap();
        start.elapsed()
    });
    let mut times = soon(join_all(acquires)).await;
    times.sort();
    for (index, time) in (0..).zip(times) {
        assert!(
            time >= rate.period() * index / 5,
            "start {index} came after {time:?}"
        );
    }
    // Entering, coming back when told to, and leaving, with some to spare: nobody polls.
    assert!(server.calls("evalsha") - before <= 30 * 5);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_costly_waiter_goes_first_and_a_new_rate_reaches_it() {
    let server = Server::start();
    let slow = Rate::per(5, 100 * ENDLESS);
    let (limiter, other) = (
        open_rate(&server.url, slow).await,
        open_rate(&server.url, slow).await,
    );
    limiter.acquire().await.unwrap();
    let costly = queue(&other, 5).await;
    let cheap = queue(&limiter, 1).await;
    assert!(!limiter.try_acquire().await.unwrap());
    soon(limiter.acquire_many(0)).await.unwrap();

    limiter.set_rate(slow.burst(6)).await.unwrap();
    soon(costly).await.unwrap().unwrap();
    assert_eq!(limiter.queued().await.unwrap(), 1);
    limiter.set_rate(Rate::per_second(100)).await.unwrap();
    soon(cheap).await.unwrap().unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_cancelled_waiter_spends_nothing_and_lets_the_next_go() {
    let server = Server::start();
    let limiter = open_rate(&server.url, Rate::per(1, ENDLESS).burst(3)).await;
    limiter.acquire().await.unwrap();
    let costly = queue(&limiter, 3).await;
    let cheap = queue(&limiter, 2).await;
    costly.abort();
    soon(cheap).await.unwrap().unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_cost_that_can_never_fit_and_another_rate_are_errors() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let limiter = client
        .rate_limiter("r", Rate::per_minute(5).burst(2))
        .await
        .unwrap();
    assert_eq!(
        soon(limiter.acquire_many(7)).await.unwrap_err().kind(),
        ErrorKind::TooCostly
    );

    let error = client
        .rate_limiter("r", Rate::per_second(5))
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        r#""r" is in use with a rate of 5 in 60 s (burst 2), but was opened with a rate of 5 in 1 s (burst 1)"#
    );
    let adopted = client
        .adopt_rate_limiter("r", Rate::per_second(5))
        .await
        .unwrap();
    assert!(adopted.try_acquire_many(6).await.unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn extreme_rates_work() {
    let server = Server::start();
    let limiter = open_rate(&server.url, Rate::per(1, Duration::MAX).burst(u32::MAX)).await;
    assert!(limiter.try_acquire_many(u32::MAX).await.unwrap());
    let waiter = queue(&limiter, u32::MAX).await;
    limiter
        .set_rate(Rate::per(u32::MAX, Duration::from_nanos(1)))
        .await
        .unwrap();
    soon(waiter).await.unwrap().unwrap();
    soon(limiter.acquire()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_start_whose_reply_is_lost_is_counted_once() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let limiter = open_rate(&proxy.url, Rate::per(1, ENDLESS).burst(2)).await;
    proxy.set(Fault::CloseAtReply);
    for expected in [true, true, false] {
        assert_eq!(limiter.try_acquire().await.unwrap(), expected);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_unpaced_rate_gives_its_whole_allowance_at_once_and_no_more() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let rate = Rate::per(5, ENDLESS);
    let limiter = client.rate_limiter("r", rate.unpaced()).await.unwrap();
    for expected in [true, true, true, true, true, false] {
        assert_eq!(limiter.try_acquire().await.unwrap(), expected);
    }
    let error = limiter.try_acquire_many(6).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooCostly);
    let error = client.rate_limiter("r", rate.burst(5)).await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains("in use with a rate of 5 in 3600 s (unpaced)"),
        "{error}"
    );
}
