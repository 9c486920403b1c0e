//! A primary and its replica under Sentinel.

use std::net::TcpListener;

use anysem_redis::{Client, ErrorKind, Semaphore};
use tokio::runtime::{self, Runtime};

use crate::support::sentinel::*;
use crate::support::server::Port;
use crate::support::*;

/// With this lease it hardly polls, so it moves only for an event or a failure.
async fn connect_through(sentinels: &[&str]) -> Client {
    let client = builder(ENDLESS)
        .connect_sentinel(sentinels, &primary_url())
        .await;
    client.unwrap()
}

async fn open_through(sentinels: &[&str]) -> Semaphore {
    open_on(&connect_through(sentinels).await, "s").await
}

async fn permits_and_places_survive(fail_over: impl AsyncFnOnce(&Server, &Server)) {
    let old = Server::start();
    let new = replica_of(&old).await;
    let sentinel = watch(&old, 0);
    let (absent, mute) = (Port::reserve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mute_url = format!("redis://{}", mute.local_addr().unwrap());
    let semaphore = open_through(&[&mute_url, &absent.url(), &sentinel.url]).await;
    let permit = semaphore.acquire().await.unwrap();
    let waiter = Waiter::queue(&semaphore, 1).await;
    until_caught_up(&old, &new).await;
    until_it_knows_the_replica(&sentinel).await;

    fail_over(&old, &sentinel).await;
    // The replica is left alone until then, since its promotion closes its connections.
    until_it_names(&sentinel, &new).await;
    // The client moves by itself, although it makes no call that could fail.
    until(async || has_listener(&new)).await;
    until(async || usage(&semaphore).await == (1, 1)).await;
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
    permits_and_places_survive(async |_, sentinel| order_failover(sentinel).await).await;
}

#[test]
#[ignore = "needs redis-server: run .ci/redis"]
fn a_client_that_was_made_on_an_idle_runtime_hears_of_a_switch_before_the_old_primary_does() {
    let (old, busy) = (Server::start(), Runtime::new().unwrap());
    let new = busy.block_on(replica_of(&old));
    let sentinel = watch(&old, 0);
    let idle = runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let client = idle.block_on(connect_through(&[&sentinel.url]));
    busy.block_on(async {
        let semaphore = open_on(&client, "s").await;
        // A later call notices that nobody listens, and subscribes beside the idle connection.
        let subscriptions = || {
            let clients: String = sentinel.query(&["CLIENT", "LIST"]);
            clients.matches(" sub=2 ").count()
        };
        until(async || usage(&semaphore).await == (0, 0) && subscriptions() > 1).await;
        until_it_knows_the_replica(&sentinel).await;
        // So the Sentinel cannot demote it, which would close the client's connection.
        old.run("ACL SETUSER default -slaveof -replicaof -client");
        order_failover(&sentinel).await;
        until_it_names(&sentinel, &new).await;
        until(async || has_listener(&new)).await;
        assert!(old.says("ROLE", "master"));
    });
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn sentinels_that_were_set_up_anew_are_believed_only_once_the_primary_is_long_gone() {
    let (first, second) = (Server::start(), Server::start());
    let mut sentinel = watch(&first, 7);
    let client = builder(SHORT)
        .connect_sentinel(&[&sentinel.url], &primary_url())
        .await;
    let semaphore = open_on(&client.unwrap(), "s").await;
    set_up(&mut sentinel, &second, 0);
    first.run("CLIENT KILL USER app");
    tokio::time::sleep(SHORT * 3 / 2).await;
    let permit = semaphore.acquire().await.unwrap();
    assert!(!has_listener(&second));

    drop(first);
    let _next = soon(semaphore.acquire()).await.unwrap();
    assert!(permit.is_lost() && has_listener(&second));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_goes_on_without_its_sentinels() {
    let primary = Server::start();
    let sentinel = watch(&primary, 0);
    let semaphore = open_through(&[&sentinel.url]).await;
    let permit = semaphore.acquire().await.unwrap();
    drop(sentinel);
    primary.run("CLIENT KILL USER app");
    hand_over(&semaphore, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_unknown_name_a_missing_permission_and_the_wrong_way_to_connect_are_errors() {
    let primary = Server::start();
    let sentinel = watch(&primary, 0);
    let unknown = builder(ENDLESS)
        .connect_sentinel(&[&sentinel.url], "redis://other")
        .await;
    let direct = builder(ENDLESS).connect(&sentinel.url).await;
    sentinel.run("ACL SETUSER app -subscribe");
    let deaf = builder(ENDLESS)
        .connect_sentinel(&[&sentinel.url], &primary_url())
        .await;
    for (outcome, words) in [
        (unknown, "No such master"),
        (direct, "connect_sentinel"),
        (deaf, "+subscribe"),
    ] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert!(error.to_string().contains(words), "{error}");
    }
}
