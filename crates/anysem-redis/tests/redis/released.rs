//! This client beside the released ones, as in a rolling upgrade. Each runs its own scripts.

use anysem::Rate;
use anysem_redis::ErrorKind;

use crate::support::proxy::{Fault, Proxy};
use crate::support::worker::Worker;
use crate::support::*;

/// What tests/released/peer.rs opens as "r".
const RATE: Rate = Rate::per(1, ENDLESS).burst(4);

macro_rules! beside_each_release {
    ($($test:ident),+) => {$(
        mod $test {
            #[tokio::test]
            #[ignore = "needs redis-server: run .ci/redis"]
            async fn with_5fa72d1() {
                super::$test("5fa72d1").await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server: run .ci/redis"]
            async fn with_d50db3f() {
                super::$test("d50db3f").await;
            }
        }
    )+};
}

beside_each_release!(
    a_limit_is_shared,
    a_rate_is_shared,
    a_pause_is_respected,
    a_permit_and_a_new_limit_are_kept
);

async fn a_limit_is_shared(commit: &str) {
    let server = Server::start();
    let mut released = Worker::released(commit, &server.url, 1);
    let first = released.acquire().await;
    let client = connect(&server.url, ENDLESS).await;
    assert_eq!(
        client.semaphore("s", 2).await.unwrap_err().kind(),
        ErrorKind::Mismatch
    );
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    // After a reconnection, this client leaves a field that the released one does not know.
    server.run("CLIENT KILL USER app");
    until(async || server.says("HKEYS anysem:{s}:sem", "seen:")).await;

    assert_eq!(released.ask("release").await, "Ok(())");
    let second = waiter.permit().await;
    released.tell("acquire");
    until(async || usage(&semaphore).await == (1, 1)).await;
    let second_token = second.token();
    second.release().await.unwrap();
    let third: u64 = released.answer().await.parse().unwrap();
    assert!(first < second_token && second_token < third);

    let waiter = Waiter::queue(&semaphore, 1).await;
    assert_eq!(released.ask("set_limit 2").await, "Ok(())");
    let _fourth = waiter.permit().await;
    semaphore.set_limit(7).await.unwrap();
    assert_eq!(
        released.ask("counts").await,
        "Counts { limit: 7, held: 2, queued: 0 }"
    );
    client.shutdown().await.unwrap();
    assert_eq!(
        released.ask("counts").await,
        "Counts { limit: 7, held: 1, queued: 0 }"
    );
}

async fn a_rate_is_shared(commit: &str) {
    let server = Server::start();
    let limiter = connect(&server.url, ENDLESS)
        .await
        .rate_limiter("r", RATE)
        .await
        .unwrap();
    let mut released = Worker::released(commit, &server.url, 1);
    for expected in [true, true, false] {
        assert_eq!(limiter.try_acquire().await.unwrap(), expected);
        assert_eq!(released.ask("try_start").await, format!("Ok({expected})"));
    }

    // A larger burst leaves room for one more start, so each one's change serves the other's waiter.
    released.tell("start");
    until(async || limiter.queued().await.unwrap() == 1).await;
    limiter.set_rate(RATE.burst(5)).await.unwrap();
    assert_eq!(released.answer().await, "Ok(())");
    let change = async {
        until(async || limiter.queued().await.unwrap() == 1).await;
        assert_eq!(released.ask("set_burst 6").await, "Ok(())");
    };
    tokio::join!(soon(limiter.acquire()), change).0.unwrap();
    assert!(!limiter.try_acquire().await.unwrap());
}

/// Here this client creates the name.
async fn a_pause_is_respected(commit: &str) {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let permit = open(&proxy.url, 1, ENDLESS).await.acquire().await.unwrap();
    let witness = open(&server.url, 1, ENDLESS).await;
    let mut released = Worker::released(commit, &server.url, 1);
    assert_eq!(
        released.ask("counts").await,
        "Counts { limit: 1, held: 1, queued: 0 }"
    );

    proxy.set(Fault::Silence);
    server.run("FLUSHALL");
    assert_eq!(usage(&witness).await, (1, 0));
    released.tell("acquire");
    until(async || usage(&witness).await == (1, 1)).await;
    proxy.set(Fault::None);
    let token = permit.token();
    server.run("CLIENT KILL USER app");
    until(async || is_stored(&server, &permit)).await;
    permit.release().await.unwrap();
    assert!(released.answer().await.parse::<u64>().unwrap() > token);
}

/// The released client can put nothing back, so what the snapshot has of it must stay.
async fn a_permit_and_a_new_limit_are_kept(commit: &str) {
    let mut server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let mut released = Worker::released(commit, &server.url, 1);
    released.acquire().await;
    server.run("SAVE");
    assert_eq!(released.ask("set_limit 2").await, "Ok(())");
    assert_eq!(semaphore.counts().await.unwrap().limit(), 2);

    server.launch(&[]);
    let _second = soon(semaphore.acquire()).await.unwrap();
    assert_eq!(usage(&semaphore).await, (2, 0));
    assert_eq!(released.ask("release").await, "Ok(())");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_second_release_shares_an_unpaced_rate() {
    let server = Server::start();
    let mut released = Worker::released("d50db3f", &server.url, 1);
    assert_eq!(released.ask("set_unpaced 4").await, "Ok(())");
    let client = connect(&server.url, ENDLESS).await;
    let limiter = client
        .rate_limiter("r", Rate::per(4, ENDLESS).unpaced())
        .await
        .unwrap();
    for (tokens, turns) in [(4, &[true, true, false][..]), (6, &[true, false])] {
        limiter
            .set_rate(Rate::per(tokens, ENDLESS).unpaced())
            .await
            .unwrap();
        for expected in turns {
            assert_eq!(released.ask("try_start").await, format!("Ok({expected})"));
            assert_eq!(limiter.try_acquire().await.unwrap(), *expected);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_first_release_refuses_an_unpaced_rate_and_leaves_it_alone() {
    let server = Server::start();
    let mut released = Worker::released("5fa72d1", &server.url, 1);
    assert_eq!(released.ask("try_start").await, "Ok(true)");
    let limiter = connect(&server.url, ENDLESS)
        .await
        .rate_limiter("r", RATE)
        .await
        .unwrap();
    limiter
        .set_rate(Rate::per(2, ENDLESS).unpaced())
        .await
        .unwrap();
    for order in ["try_start", "start", "set_burst 9", "adopt"] {
        assert_eq!(released.ask(order).await, "Err(UnknownLayout)");
    }
    assert!(limiter.try_acquire().await.unwrap());
    assert!(!limiter.try_acquire().await.unwrap());

    // The starts under the unpaced rate count against the paced one.
    limiter.set_rate(RATE).await.unwrap();
    for expected in ["Ok(true)", "Ok(true)", "Ok(false)"] {
        assert_eq!(released.ask("try_start").await, expected);
    }
}
