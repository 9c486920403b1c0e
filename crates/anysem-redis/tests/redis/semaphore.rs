//! The semaphore on a healthy server.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anysem_redis::ErrorKind;
use futures_util::FutureExt;

use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn weights_are_counted_and_come_back_on_release_and_on_drop() {
    let server = Server::start();
    let semaphore = open(&server.url, 5, ENDLESS).await;
    let three = semaphore.acquire_many(3).await.unwrap();
    let counts = semaphore.counts().await.unwrap();
    assert_eq!(
        (counts.limit(), counts.held(), counts.available_permits()),
        (5, 3, 2)
    );
    assert!(semaphore.try_acquire_many(3).await.unwrap().is_none());

    let two = semaphore.try_acquire_many(2).await.unwrap().unwrap();
    assert_eq!((three.num_permits(), two.num_permits()), (3, 2));
    assert!(two.token() > three.token());
    three.release().await.unwrap();
    drop(two);
    assert!(semaphore.try_acquire_many(5).await.unwrap().is_some());
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn clients_are_served_in_order_of_arrival() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let mut permit = semaphore.acquire().await.unwrap();
    let mut waiters = Vec::new();
    for _ in 0..12 {
        waiters.push(Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await);
    }
    for waiter in waiters {
        let token = permit.token();
        drop(permit);
        permit = waiter.permit().await;
        assert!(permit.token() > token);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn nobody_overtakes_a_heavy_waiter_until_it_is_cancelled() {
    let server = Server::start();
    let semaphore = open(&server.url, 3, ENDLESS).await;
    let _held = semaphore.acquire().await.unwrap();
    let heavy = Waiter::queue(&semaphore, 3).await;
    let light = Waiter::queue(&semaphore, 1).await;
    assert!(semaphore.try_acquire().await.unwrap().is_none());
    assert_eq!(semaphore.counts().await.unwrap().available_permits(), 0);
    let _nothing = soon(semaphore.acquire_many(0)).await.unwrap();
    assert_eq!(usage(&semaphore).await, (1, 2));

    heavy.0.abort();
    let _light = light.permit().await;
    assert_eq!(usage(&semaphore).await, (2, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_acquire_dropped_at_any_point_keeps_nothing() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    for _ in 0..50 {
        drop(semaphore.acquire().now_or_never());
    }
    assert_eq!(usage(&semaphore).await, (0, 0));

    let held = semaphore.acquire().await.unwrap();
    let mut unpolled = Box::pin(semaphore.acquire());
    until(async || (&mut unpolled).now_or_never().is_none() && usage(&semaphore).await == (1, 1))
        .await;
    held.release().await.unwrap();
    assert_eq!(usage(&semaphore).await, (1, 0));
    drop(unpolled);
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_last_handle_returns_its_permit_and_then_disconnects() {
    let server = Server::start();
    let permit = open(&server.url, 1, ENDLESS).await.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await;
    drop(permit);
    drop(waiter.permit().await);
    until(async || {
        server
            .query::<Vec<String>>(&["PUBSUB", "CHANNELS"])
            .is_empty()
    })
    .await;
    let counts: String = server.query(&["HGET", "anysem:{s}:sem", "counts"]);
    assert_eq!(counts, "0 0 0");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_new_limit_serves_waiters_or_waits_for_holders() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let other = open(&server.url, 1, ENDLESS).await;
    let first = semaphore.acquire().await.unwrap();
    let waiter = Waiter::queue(&other, 1).await;
    semaphore.set_limit(2).await.unwrap();
    let second = waiter.permit().await;

    semaphore.set_limit(1).await.unwrap();
    let waiter = Waiter::queue(&other, 1).await;
    first.release().await.unwrap();
    assert_eq!(usage(&other).await, (1, 1));
    second.release().await.unwrap();
    drop(waiter.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_request_above_the_limit_fails_and_blocks_nobody() {
    let server = Server::start();
    let semaphore = open(&server.url, 3, ENDLESS).await;
    let error = soon(semaphore.acquire_many(4)).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"asked "s" for 4, but it gives at most 3 at once"#
    );
    let error = semaphore.try_acquire_many(u32::MAX).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooHeavy);

    let _held = semaphore.acquire().await.unwrap();
    let heavy = Waiter::queue(&semaphore, 3).await;
    let light = Waiter::queue(&semaphore, 1).await;
    semaphore.set_limit(2).await.unwrap();
    assert_eq!(
        heavy.outcome().await.unwrap_err().kind(),
        ErrorKind::TooHeavy
    );
    drop(light.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn limits_run_from_one_to_the_largest_weight() {
    let server = Server::start();
    let most = u32::MAX as usize;
    let semaphore = open(&server.url, most, ENDLESS).await;
    let _round = semaphore.acquire_many(4_000_000_000).await.unwrap();
    let _rest = semaphore.acquire_many(294_967_295).await.unwrap();
    assert_eq!(usage(&semaphore).await, (most, 0));

    let error = semaphore.set_limit(0).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "the limit must be from 1 to 4294967295, not 0"
    );
    let client = connect(&server.url, ENDLESS).await;
    let error = client.semaphore("t", 0).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn run_holds_a_permit_for_as_long_as_its_job() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    assert_eq!(semaphore.run(usage(&semaphore)).await.unwrap(), (1, 0));
    assert_eq!(usage(&semaphore).await, (0, 0));

    let own = semaphore.clone();
    let panicked = tokio::spawn(async move { own.run(async { panic!("on purpose") }).await });
    assert!(panicked.await.unwrap_err().is_panic());
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn permits_and_places_outlast_their_lease() {
    let server = Server::start();
    let semaphore = open(&server.url, 300, 2 * SHORT).await;
    let mut permits = Vec::new();
    // More than one renewal call carries.
    for _ in 0..300 {
        permits.push(semaphore.acquire().await.unwrap());
    }
    let first = Waiter::queue(&semaphore, 1).await;
    let _second = Waiter::queue(&open(&server.url, 300, ENDLESS).await, 1).await;
    tokio::time::sleep(SHORT * 5 / 2).await;
    assert_eq!(usage(&semaphore).await, (300, 2));
    assert!(!permits.iter().any(|permit| permit.is_lost()));
    permits.pop().unwrap().release().await.unwrap();
    drop(first.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_acquire_and_a_release_are_one_call_each() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let before = server.calls("evalsha");
    for _ in 0..10 {
        semaphore.acquire().await.unwrap().release().await.unwrap();
    }
    assert_eq!(server.calls("evalsha") - before, 20);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_release_wakes_only_those_that_it_serves() {
    let server = Server::start();
    let semaphore = open(&server.url, 2, ENDLESS).await;
    let permit = semaphore.acquire_many(2).await.unwrap();
    let served = Arc::new(AtomicUsize::new(0));
    for _ in 0..1000 {
        let (semaphore, served) = (semaphore.clone(), served.clone());
        let job = async move {
            served.fetch_add(1, Relaxed);
            pending::<()>().await;
        };
        tokio::spawn(async move { semaphore.run(job).await });
    }
    until(async || usage(&semaphore).await == (2, 1000)).await;

    let before = server.calls("evalsha");
    permit.release().await.unwrap();
    until(async || served.load(Relaxed) == 2).await;
    assert_eq!(
        (server.calls("publish"), server.calls("evalsha") - before),
        (2, 1)
    );
    assert_eq!(usage(&semaphore).await, (2, 998));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
#[cfg(feature = "smol")]
async fn smol_and_tokio_share_a_semaphore() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    let url = server.url.clone();
    // A plain thread, where the redis crate finds no tokio runtime.
    let on_smol = std::thread::spawn(move || {
        smol::block_on(async {
            let client = anysem_redis::Client::builder(anysem_smol::Smol)
                .lease(ENDLESS)
                .timeout(PATIENCE);
            let semaphore = client.connect(&url).await?.semaphore("s", 1).await?;
            semaphore.acquire().await.map(|permit| permit.token())
        })
    });
    until(async || usage(&semaphore).await == (1, 1)).await;
    let waiter = Waiter::queue(&semaphore, 1).await;
    drop(permit);
    assert!(waiter.permit().await.token() > on_smol.join().unwrap().unwrap());
}
