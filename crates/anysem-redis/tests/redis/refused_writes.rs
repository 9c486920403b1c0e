//! A server that answers, but takes no writes for a while.

use anysem_redis::ErrorKind;

use crate::support::*;

/// When the holder's lease ends, on the server's clock.
fn lease_end(server: &Server) -> f64 {
    let query = ["ZRANGE", "anysem:{s}:sem:leases", "0", "0", "WITHSCORES"];
    server.query::<(String, f64)>(&query).1
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn holders_renew_and_release_on_a_full_server() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, 2 * SHORT).await;
    let permit = semaphore.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await;
    server.run("CONFIG SET maxmemory 1");
    let before = lease_end(&server);
    until(async || lease_end(&server) > before).await;
    permit.release().await.unwrap();
    waiter.permit().await.release().await.unwrap();
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_refused_renewal_is_tried_again_until_it_succeeds() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    server.refuse_writes();
    let (before, attempts) = (lease_end(&server), server.calls("time"));
    // A reconnection brings one renewal forward. No other is due, so the rest are its retries.
    server.run("CLIENT KILL USER app");
    until(async || server.calls("time") >= attempts + 6).await;
    assert_eq!(lease_end(&server), before);
    server.accept_writes();
    until(async || lease_end(&server) > before).await;
    permit.release().await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_lease_that_is_lost_to_refusals_names_them() {
    let server = Server::start();
    let permit = open(&server.url, 1, 2 * SHORT)
        .await
        .acquire()
        .await
        .unwrap();
    server.refuse_writes();
    let loss = soon(permit.lost()).await;
    assert_eq!(loss.kind(), ErrorKind::LeaseExpired);
    assert!(loss.to_string().contains("MISCONF"), "{loss}");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_refused_release_is_tried_again_in_the_background() {
    let server = Server::start();
    let permit = open(&server.url, 1, ENDLESS).await.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await;
    server.refuse_writes();
    let attempts = server.calls("time");
    assert_eq!(
        permit.release().await.unwrap_err().kind(),
        ErrorKind::Rejected
    );
    until(async || server.calls("time") >= attempts + 3).await;
    server.accept_writes();
    drop(waiter.permit().await);
}
