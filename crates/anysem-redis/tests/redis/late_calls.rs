//! A call that gets no reply is sent again. Whichever copy arrives last must change nothing.

use std::collections::BTreeMap;

use anysem::Rate;
use anysem_redis::Client;

use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

/// The client sends a call again after `SHORT`.
async fn set_up() -> (Server, Proxy, Client) {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = builder(ENDLESS).timeout(2 * SHORT).connect(&proxy.url);
    let client = client.await.unwrap();
    (server, proxy, client)
}

async fn assert_late_copy_changes_nothing(server: &Server, proxy: &Proxy, key: &str) {
    let state = || {
        let mut fields: BTreeMap<String, String> = server.query(&["HGETALL", key]);
        // A renewal changes these.
        assert!(fields.remove("expires").is_some() && fields.remove("notes").is_some());
        fields
    };
    let before = state();
    let reply = proxy.deliver_delayed_call().await;
    assert!(reply.starts_with("-ANYSEMSUPERSEDED"), "{reply}");
    assert_eq!(state(), before);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_acquire_does_not_take_a_released_permit_again() {
    let (server, proxy, client) = set_up().await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    proxy.set(Fault::DelayCall);
    semaphore.acquire().await.unwrap().release().await.unwrap();
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{s}:sem").await;
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_acquire_does_not_queue_a_cancelled_waiter() {
    let (server, proxy, client) = set_up().await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let _held = semaphore.acquire().await.unwrap();
    proxy.set(Fault::DelayCall);
    tokio::select! {
        _ = semaphore.acquire() => panic!("the acquire did not wait"),
        () = until(async || proxy.fault() == Fault::None) => {}
    }
    until(async || semaphore.counts().await.is_ok()).await;
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{s}:sem").await;
    assert_eq!(usage(&semaphore).await, (1, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_release_does_not_free_the_next_permit() {
    let (server, proxy, client) = set_up().await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();
    proxy.set(Fault::DelayCall);
    permit.release().await.unwrap();
    let _next = semaphore.acquire().await.unwrap();
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{s}:sem").await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_renewal_does_not_bring_a_released_permit_back() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = builder(6 * SHORT).timeout(2 * SHORT).connect(&proxy.url);
    let semaphore = client.await.unwrap().semaphore("s", 1).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();
    proxy.set(Fault::DelayCall);
    until(async || proxy.fault() == Fault::None).await;
    until(async || server.says("HKEYS anysem:{s}:sem", "seen:")).await;
    permit.release().await.unwrap();
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{s}:sem").await;
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_limit_does_not_replace_a_newer_one() {
    let (server, proxy, client) = set_up().await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    proxy.set(Fault::DelayCall);
    semaphore.set_limit(2).await.unwrap();
    let other = open(&server.url, 2, ENDLESS).await;
    other.set_limit(3).await.unwrap();
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{s}:sem").await;
    assert_eq!(semaphore.counts().await.unwrap().limit(), 3);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_limit_that_is_sent_twice_does_not_replace_one_set_in_between() {
    let (server, proxy, client) = set_up().await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let other = open(&server.url, 1, ENDLESS).await;
    proxy.set(Fault::StallAtReply);
    let in_between = async {
        until(async || other.counts().await.unwrap().limit() == 2).await;
        other.set_limit(3).await
    };
    tokio::try_join!(semaphore.set_limit(2), in_between).unwrap();
    assert_eq!(semaphore.counts().await.unwrap().limit(), 3);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_start_is_not_counted_again() {
    let (server, proxy, client) = set_up().await;
    let rate = Rate::per(2, ENDLESS).unpaced();
    let limiter = client.rate_limiter("r", rate).await.unwrap();
    proxy.set(Fault::DelayCall);
    assert!(limiter.try_acquire().await.unwrap());
    assert_eq!(limiter.queued().await.unwrap(), 0);
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{r}:rate").await;
    assert!(limiter.try_acquire().await.unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_late_rate_does_not_replace_a_newer_one() {
    let (server, proxy, client) = set_up().await;
    let limiter = client.rate_limiter("r", Rate::per_second(1)).await.unwrap();
    proxy.set(Fault::DelayCall);
    limiter.set_rate(Rate::per_second(2)).await.unwrap();
    limiter.set_rate(Rate::per_second(3)).await.unwrap();
    assert_late_copy_changes_nothing(&server, &proxy, "anysem:{r}:rate").await;
    client.rate_limiter("r", Rate::per_second(3)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_change_is_recorded_and_clears_away_the_records_that_have_expired() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let state = "anysem:{s}:sem";
    server.query::<()>(&[
        "HSET",
        state,
        "seen:old",
        "1 0 5",
        "seen:recent",
        "1 0 7000000000000",
    ]);
    semaphore.set_limit(2).await.unwrap();
    let mut records: Vec<String> = server.query(&["HKEYS", state]);
    records.retain(|field| field.starts_with("seen:"));
    assert!(
        records.len() == 2 && records.contains(&"seen:recent".into()),
        "{records:?}"
    );
    assert!(!records.contains(&"seen:old".into()));
}
