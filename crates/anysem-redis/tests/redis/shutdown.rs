//! The end of a client, and the end of its runtime.

use std::future::pending;

use anysem::Rate;
use anysem_redis::ErrorKind;
use futures_util::future::join_all;
use tokio::runtime::Runtime;

use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

fn stored_counts(server: &Server, key: &str) -> String {
    server.query(&["HGET", key, "counts"])
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn shutdown_returns_every_permit_and_place_and_disconnects() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let semaphore = client.semaphore("s", 301).await.unwrap();
    // More than one call can return.
    let permits = join_all((0..300).map(|_| semaphore.acquire())).await;
    let own = semaphore.clone();
    let job = tokio::spawn(async move { own.run(pending::<()>()).await });
    until(async || usage(&semaphore).await == (301, 0)).await;
    let waiter = Waiter::queue(&semaphore, 1).await;
    let limiter = client
        .rate_limiter("r", Rate::per(1, ENDLESS))
        .await
        .unwrap();
    limiter.acquire().await.unwrap();
    let own = limiter.clone();
    let start = tokio::spawn(async move { own.acquire().await });
    until(async || limiter.queued().await.unwrap() == 1).await;

    client.clone().shutdown().await.unwrap();
    for key in ["anysem:{s}:sem", "anysem:{r}:rate"] {
        assert_eq!(stored_counts(&server, key), "0 0 0");
    }
    let loss = soon(job).await.unwrap().unwrap_err();
    assert_eq!(
        loss.to_string(),
        "the lease was lost: the client was shut down"
    );
    for permit in permits {
        let loss = permit.unwrap().release().await.unwrap_err();
        assert_eq!(loss.kind(), ErrorKind::LeaseRevoked);
    }
    for error in [
        waiter.outcome().await.err(),
        soon(start).await.unwrap().err(),
        semaphore.try_acquire().await.err(),
        client.semaphore("t", 1).await.err(),
    ] {
        assert_eq!(error.unwrap().kind(), ErrorKind::Closed);
    }
    client.shutdown().await.unwrap();
    until(async || !has_listener(&server)).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_acquire_that_arrives_after_the_shutdown_takes_nothing() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let builder = builder(ENDLESS).timeout(2 * SHORT);
    let client = builder.connect(&proxy.url).await.unwrap();
    let semaphore = client.semaphore("s", 1).await.unwrap();
    proxy.set(Fault::DelayCall);
    let acquire = tokio::spawn(async move { semaphore.acquire().await });
    until(async || proxy.fault() == Fault::None).await;
    client.shutdown().await.unwrap();
    assert_eq!(
        soon(acquire).await.unwrap().unwrap_err().kind(),
        ErrorKind::Closed
    );
    proxy.deliver_delayed_call().await;
    assert_eq!(stored_counts(&server, "anysem:{s}:sem"), "0 0 0");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_shutdown_that_cannot_return_a_permit_says_so() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let permit = client
        .semaphore("s", 1)
        .await
        .unwrap()
        .acquire()
        .await
        .unwrap();
    server.refuse_writes();
    assert_eq!(
        soon(client.shutdown()).await.unwrap_err().kind(),
        ErrorKind::Rejected
    );
    assert!(permit.is_lost());
}

#[test]
#[ignore = "needs redis-server: run .ci/redis"]
fn a_handle_that_outlives_its_runtime_says_so() {
    let server = Server::start();
    let (client, semaphore, permit) = Runtime::new().unwrap().block_on(async {
        let client = connect(&server.url, ENDLESS).await;
        let semaphore = client.semaphore("s", 1).await.unwrap();
        let permit = semaphore.acquire().await.unwrap();
        (client, semaphore, permit)
    });
    Runtime::new().unwrap().block_on(async {
        let error = semaphore.acquire().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Closed);
        assert_eq!(
            error.to_string(),
            r#"the runtime that opened "s" has shut down: open it again"#
        );
        hand_over(&client.semaphore("s", 1).await.unwrap(), permit).await;
    });
}
