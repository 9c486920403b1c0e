//! A primary and its replica under Sentinel. One Sentinel decides, so that no vote can be split.

use std::net::TcpListener;

use anysem_redis::{ErrorKind, Semaphore};

use crate::support::server::{APP_PASSWORD, Port};
use crate::support::*;

const SERVICE: &str = "Main_1";

fn watch(primary: &Server) -> Server {
    let sentinel = Server::with_options(&["--sentinel"]);
    let port = primary.port.number();
    sentinel.run(&format!("SENTINEL MONITOR {SERVICE} 127.0.0.1 {port} 1"));
    sentinel
}

async fn open_through(sentinels: &[&str]) -> Semaphore {
    let primary = format!("redis://app:{APP_PASSWORD}@{SERVICE}/2");
    let builder = builder(ENDLESS).connect_sentinel(sentinels, &primary);
    builder.await.unwrap().semaphore("s", 1).await.unwrap()
}

async fn permits_and_places_survive(fail_over: impl AsyncFnOnce(&Server, &Server)) {
    let old = Server::start();
    let new = replica_of(&old).await;
    let sentinel = watch(&old);
    let (absent, mute) = (Port::reserve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mute_url = format!("redis://{}", mute.local_addr().unwrap());
    let semaphore = open_through(&[&mute_url, &absent.url(), &sentinel.url]).await;
    let permit = semaphore.acquire().await.unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    until(async || new.says("INFO keyspace", "db2:keys=3")).await;
    until(async || sentinel.says(&format!("SENTINEL REPLICAS {SERVICE}"), "\"ok\"")).await;

    fail_over(&old, &sentinel).await;
    // The replica is left alone until then, since its promotion closes its connections.
    let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
    until(async || sentinel.query::<(String, u16)>(&question).1 == new.port.number()).await;
    // The client moves by itself, although it makes no call that could fail.
    until(async || has_listener(&new)).await;
    assert_eq!(usage(&semaphore).await, (1, 1));
    let token = permit.token();
    permit.release().await.unwrap();
    assert!(waiter.permit().await.token() > token);
    assert!(new.says("ROLE", "master"));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_holder_keeps_its_permit_when_a_silent_primary_is_replaced() {
    permits_and_places_survive(async |primary, sentinel| {
        primary.freeze();
        sentinel.run(&format!(
            "SENTINEL SET {SERVICE} down-after-milliseconds 2000 failover-timeout 5000"
        ));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_holder_keeps_its_permit_when_a_healthy_primary_is_replaced() {
    permits_and_places_survive(async |_, sentinel| {
        let mut admin = redis::Client::open(&*sentinel.admin_url).unwrap();
        let mut command = redis::cmd("SENTINEL");
        command.arg("FAILOVER").arg(SERVICE);
        // It is refused until the Sentinel has heard from the replica lately.
        until(async || command.exec(&mut admin).is_ok()).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_goes_on_without_its_sentinels() {
    let primary = Server::start();
    let sentinel = watch(&primary);
    let semaphore = open_through(&[&sentinel.url]).await;
    let permit = semaphore.acquire().await.unwrap();
    drop(sentinel);
    primary.run("CLIENT KILL USER app");
    hand_over(&semaphore, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_unknown_name_and_the_wrong_way_to_connect_are_errors() {
    let primary = Server::start();
    let sentinel = watch(&primary);
    let unknown = builder(ENDLESS)
        .connect_sentinel(&[&sentinel.url], "redis://other")
        .await;
    let direct = builder(ENDLESS).connect(&sentinel.url).await;
    for (outcome, words) in [(unknown, "No such master"), (direct, "connect_sentinel")] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert!(error.to_string().contains(words), "{error}");
    }
}
