//! A server that is down, and a network that fails.

use std::future::pending;
use std::time::Duration;

use anysem_redis::{ErrorKind, Semaphore};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_broken_connection_costs_no_permit_and_no_place() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    let first = Waiter::queue(&semaphore, 1).await;
    let _second = Waiter::queue(&semaphore, 1).await;
    assert_eq!(
        server.query::<u32>(&["CLIENT", "KILL", "TYPE", "pubsub"]),
        1
    );
    permit.release().await.unwrap();
    drop(first.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_call_whose_reply_is_lost_takes_effect_once() {
    for (fault, lease) in [
        (Fault::CloseAtReply, ENDLESS),
        (Fault::StallAtReply, 2 * SHORT),
    ] {
        let server = Server::start();
        let proxy = Proxy::to(&server).await;
        let semaphore = open(&proxy.url, 2, lease).await;

        proxy.set(fault);
        let permit = semaphore.acquire().await.unwrap();
        assert_eq!(proxy.fault(), Fault::None);
        assert_eq!(usage(&semaphore).await, (1, 0));

        let _other = semaphore.acquire().await.unwrap();
        proxy.set(fault);
        permit.release().await.unwrap();
        assert_eq!(usage(&semaphore).await, (1, 0));
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_renewal_finds_a_grant_whose_wake_up_was_lost() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let permit = open(&server.url, 1, ENDLESS).await.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&proxy.url, 1, 2 * SHORT).await, 1).await;
    proxy.set(Fault::LoseWakeUp);
    permit.release().await.unwrap();
    let granted: u64 = server.query(&["HGET", "anysem:{s}:sem", "token"]);
    assert_eq!(waiter.permit().await.token(), granted);
    assert_eq!(proxy.fault(), Fault::None);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_waiter_whose_connection_goes_silent_gets_its_permit_unprompted() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let permit = open(&server.url, 1, ENDLESS).await.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&proxy.url, 1, 2 * SHORT).await, 1).await;
    proxy.set(Fault::StallAtReply);
    permit.release().await.unwrap();
    let _permit = waiter.permit().await;
    assert!(proxy.connections() > 1);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_holder_that_is_cut_off_gives_up_before_the_server_does() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let permit = open(&proxy.url, 1, SHORT).await.acquire().await.unwrap();
    let waiter = Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await;
    proxy.set(Fault::Silence);
    let _successor = waiter.permit().await;
    assert!(permit.is_lost());
    assert_eq!(permit.lost().await.kind(), ErrorKind::LeaseExpired);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn run_drops_its_job_when_the_lease_is_lost() {
    let mut server = Server::start();
    let semaphore = open(&server.url, 1, SHORT).await;
    let (alive, mut watch) = oneshot::channel::<()>();
    let job = async {
        let _alive = alive;
        server.process = None;
        pending::<()>().await;
    };
    let error = soon(semaphore.run(job)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LeaseExpired);
    assert_eq!(watch.try_recv(), Err(oneshot::error::TryRecvError::Closed));
}

/// A semaphore whose calls give up after `SHORT`.
async fn impatient(url: &str, lease: Duration) -> Semaphore {
    let client = retry(async || builder(lease).timeout(SHORT).connect(url).await).await;
    open_on(&client.unwrap(), "s").await
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn run_keeps_the_output_of_a_job_whose_release_fails() {
    let mut server = Server::start();
    let semaphore = impatient(&server.url, ENDLESS).await;
    let job = async {
        server.process = None;
        "done"
    };
    assert_eq!(soon(semaphore.run(job)).await.unwrap(), "done");
}

async fn assert_every_call_fails(semaphore: &Semaphore, waiter: Waiter) {
    let outcomes = tokio::join!(
        waiter.outcome(),
        soon(semaphore.acquire()),
        soon(semaphore.try_acquire()),
        soon(semaphore.run(async { unreachable!() })),
        soon(semaphore.counts()),
        soon(semaphore.set_limit(2)),
    );
    let (a, b, c, d, e, f) = outcomes;
    for error in [a.err(), b.err(), c.err(), d.err(), e.err(), f.err()] {
        assert_eq!(error.unwrap().kind(), ErrorKind::Unreachable);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn every_call_fails_while_the_server_is_down_and_works_again_after() {
    let mut server = Server::start();
    let semaphore = impatient(&server.url, SHORT).await;
    let _held = retry(async || semaphore.acquire().await).await.unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    server.process = None;
    assert_every_call_fails(&semaphore, waiter).await;
    server.launch(&[]);
    drop(retry(async || semaphore.acquire().await).await.unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_waiter_keeps_its_place_through_an_outage_longer_than_the_timeout() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let other = open(&server.url, 1, ENDLESS).await;
    let permit = other.acquire().await.unwrap();
    let semaphore = impatient(&proxy.url, ENDLESS).await;
    let first = Waiter::queue(&semaphore, 1).await;
    let _second = Waiter::queue(&other, 1).await;
    proxy.set(Fault::Silence);
    for _ in 0..2 {
        assert_eq!(
            semaphore.counts().await.unwrap_err().kind(),
            ErrorKind::Unreachable
        );
    }
    proxy.set(Fault::None);
    permit.release().await.unwrap();
    drop(first.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn every_call_fails_while_the_server_is_silent() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let _held = open(&server.url, 1, ENDLESS).await.acquire().await.unwrap();
    let semaphore = impatient(&proxy.url, SHORT).await;
    let waiter = Waiter::queue(&semaphore, 1).await;
    proxy.set(Fault::Silence);
    assert_every_call_fails(&semaphore, waiter).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_recovers_from_silence_at_any_lease_and_timeout() {
    let shortest = Duration::from_millis(100);
    let longest = Duration::from_secs(24 * 3600);
    let server = Server::start();
    let settings = [
        (shortest, SHORT),
        (shortest, Duration::MAX),
        (longest, SHORT),
    ];
    let scenarios = settings.map(async |(lease, timeout)| {
        let proxy = Proxy::to(&server).await;
        let client =
            retry(async || builder(lease).timeout(timeout).connect(&proxy.url).await).await;
        let semaphore = open_on(&client.unwrap(), "s").await;
        let before = proxy.connections();
        // The open connection stays silent for good, and so does the one that replaces it.
        proxy.set(Fault::Silence);
        let mend = async {
            until(async || proxy.connections() > before).await;
            // Slower than the shortest lease, so a quick dial cannot succeed.
            proxy.set(Fault::SlowStart(2 * shortest));
        };
        tokio::join!(mend, until(async || semaphore.counts().await.is_ok()));
    });
    join_all(scenarios).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_connection_is_made_even_if_that_takes_longer_than_the_lease() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    proxy.set(Fault::SlowStart(Duration::from_millis(300)));
    let semaphore = open(&proxy.url, 1, Duration::from_millis(100)).await;
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_call_succeeds_even_if_every_reply_takes_longer_than_the_lease() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    proxy.set(Fault::Latency(Duration::from_millis(150)));
    let semaphore = open(&proxy.url, 1, Duration::from_millis(100)).await;
    semaphore.set_limit(2).await.unwrap();
    assert_eq!(semaphore.counts().await.unwrap().limit(), 2);
}
