//! A primary and its replica.

use anysem::Rate;
use anysem_redis::ErrorKind;

use crate::support::proxy::Proxy;
use crate::support::*;

fn replicated_counts(replica: &Server) -> Option<String> {
    replica.query(&["HGET", "anysem:{s}:sem", "counts"])
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_follows_a_failover_behind_one_address() {
    let old = Server::start();
    let (new, proxy) = (replica_of(&old).await, Proxy::to(&old).await);
    let semaphore = open(&proxy.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    until(async || replicated_counts(&new).as_deref() == Some("1 1 0")).await;

    // The client's connection stays open, to what is now a replica.
    new.run("REPLICAOF NO ONE");
    old.run(&format!("REPLICAOF 127.0.0.1 {}", new.port.number()));
    proxy.switch_to(&new);
    hand_over(&semaphore, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_grant_waits_for_the_replica_even_if_another_client_made_it() {
    let primary = Server::start();
    let replica = replica_of(&primary).await;
    let client = builder(ENDLESS)
        .wait_for_replicas(1)
        .connect(&primary.url)
        .await
        .unwrap();
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();
    assert_eq!(replicated_counts(&replica).unwrap(), "1 1 0");
    permit.release().await.unwrap();

    let permit = open(&primary.url, 1, ENDLESS)
        .await
        .acquire()
        .await
        .unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    replica.freeze();
    let waits = primary.calls("wait");
    permit.release().await.unwrap();
    until(async || primary.calls("wait") >= waits + 3).await;
    assert_eq!(usage(&semaphore).await, (1, 0));
    assert!(!waiter.0.is_finished());
    replica.thaw();
    let token = waiter.permit().await.token();
    assert_eq!(
        replica.query::<u64>(&["HGET", "anysem:{s}:sem", "token"]),
        token
    );
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_grant_that_no_replica_confirms_is_an_error_and_is_returned() {
    let server = Server::start();
    let builder = builder(ENDLESS).timeout(SHORT).wait_for_replicas(1);
    let client = retry(async || builder.clone().connect(&server.url).await).await;
    let client = client.unwrap();
    let semaphore = open_on(&client, "s").await;
    let limiter = retry(async || client.rate_limiter("r", Rate::per_second(1)).await).await;
    let limiter = limiter.unwrap();
    let (a, b) = tokio::join!(
        retry(async || semaphore.acquire().await),
        retry(async || limiter.acquire().await),
    );
    for error in [a.unwrap_err(), b.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unconfirmed);
        assert!(
            error.to_string().contains("only 0 of 1 replicas"),
            "{error}"
        );
    }
    until(async || usage(&semaphore).await == (0, 0)).await;
}
