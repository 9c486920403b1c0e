//! A primary and its replica.

use anysem::Rate;
use anysem_redis::ErrorKind;

use crate::support::proxy::Proxy;
use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_follows_a_failover_behind_one_address() {
    let old = Server::start();
    let (new, proxy) = (replica_of(&old).await, Proxy::to(&old).await);
    let semaphore = open(&proxy.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    until(async || is_stored(&new, &permit)).await;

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
    assert!(is_stored(&replica, &permit));
    permit.release().await.unwrap();

    let permit = open(&primary.url, 1, ENDLESS)
        .await
        .acquire()
        .await
        .unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    replica.freeze();
    permit.release().await.unwrap();
    until(async || primary.says("INFO clients", "blocked_clients:1")).await;
    // Longer than a connection may stay silent.
    tokio::time::sleep(SHORT).await;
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
async fn a_confirmation_goes_on_when_its_primary_becomes_a_replica() {
    let old = Server::start();
    let (new, proxy) = (replica_of(&old).await, Proxy::to(&old).await);
    let client = builder(ENDLESS)
        .wait_for_replicas(1)
        .connect(&proxy.url)
        .await;
    let semaphore = open_on(&client.unwrap(), "s").await;
    until_caught_up(&old, &new).await;
    new.run("REPLICAOF NO ONE");
    let swap = async {
        until(async || old.says("INFO clients", "blocked_clients:1")).await;
        proxy.switch_to(&new);
        old.run(&format!("REPLICAOF 127.0.0.1 {}", new.port.number()));
    };
    let permit = tokio::join!(soon(semaphore.acquire()), swap).0.unwrap();
    assert!(is_stored(&new, &permit) && is_stored(&old, &permit));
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
