//! A server that forgets, fails over, fills up or cannot be reached.

use std::pin::pin;

use anysem_redis::Client;

use super::*;
use crate::support::cluster::{Cluster, SLOT_OF_A, id};
use crate::support::proxy::{Fault, Proxy};
use crate::support::sentinel::*;

/// A running job, a changed limit, and the tokens that were spent all come through `loss`.
async fn everything_survives(clients: [Client; 2], loss: impl AsyncFnOnce()) {
    let bounds = || settings().limit(5).quota("tokens", hourly(100));
    // On a Cluster, the last primary serves this name.
    let holder = clients[0].limiter("a", bounds()).await.unwrap();
    let other = clients[1].limiter("a", bounds()).await.unwrap();
    holder.set_limit(1);
    holder.acquire().charge("tokens", 30).await.unwrap();
    let job = endless_job(&holder).await;
    let mut next = pin!(other.acquire().charge("tokens", 0));
    assert!(waits(&mut next).await);

    loss().await;
    // Longer than any pause.
    assert!(tokio::time::timeout(2 * LEASE, &mut next).await.is_err());
    assert!(!job.is_finished());
    job.abort();
    soon(next).await.unwrap();
    // A start that the server had not heard of may count twice.
    assert!((68..=69).contains(&available(&other, "tokens").await));
    assert_eq!(other.limit(), 1);
}

/// It outlasts an ordered failover on a busy machine.
const LEASE: Duration = Duration::from_secs(6);

async fn two_clients(server: &Server) -> [Client; 2] {
    [
        connect(&server.url, LEASE).await,
        connect(&server.url, LEASE).await,
    ]
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_restart() {
    let mut server = Server::start();
    everything_survives(two_clients(&server).await, async || server.launch(&[])).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_flush() {
    let server = Server::start();
    everything_survives(two_clients(&server).await, async || server.run("FLUSHALL")).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_newcomer_after_a_flush_changes_no_keys_hash_and_hides_no_start() {
    let server = Server::start();
    let bounds = || settings().limit_per_key(1).quota("tokens", hourly(100));
    // It calls only when it is made to, so the newcomer is first.
    let old = join(&server.url, ENDLESS, bounds()).await;
    let _held = old.acquire().key("k").charge("tokens", 30).await.unwrap();
    let ledgers = || server.query::<Vec<String>>(&["KEYS", &format!("{STATE}:key:*")]);
    let ledger = ledgers().remove(0);

    server.run("FLUSHALL");
    let new = join(&server.url, ENDLESS, bounds()).await;
    new.acquire().charge("tokens", 20).await.unwrap();
    old.cancel_pause_for();
    until(async || new.stats().available("tokens") == Some(50)).await;
    for limiter in [&old, &new] {
        server.run(&format!("DEL {ledger}"));
        limiter.pause_key_for("k", HOUR);
        until(async || ledgers().contains(&ledger)).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_restart_from_an_old_snapshot() {
    let mut server = Server::start();
    let clients = two_clients(&server).await;
    let bounds = settings().limit(5).quota("tokens", hourly(100));
    let early = clients[0].limiter("a", bounds).await.unwrap();
    let released_since = early.acquire().charge("tokens", 0).await.unwrap();
    server.run("SAVE");
    drop(released_since);
    everything_survives(clients, async || server.launch(&[])).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_failover_under_sentinel() {
    let old = Server::start();
    let new = replica_of(&old).await;
    let sentinel = watch(&old, 0);
    until_it_knows_the_replica(&sentinel).await;
    let connect = async || {
        let client = builder(LEASE)
            .connect_sentinel(&[&*sentinel.url], &primary_url())
            .await;
        client.unwrap()
    };
    everything_survives([connect().await, connect().await], async || {
        order_failover(&sentinel).await;
        until_it_names(&sentinel, &new).await;
    })
    .await;
    assert!(new.says("ROLE", "master") && has_listener(&new));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_failover_in_a_cluster() {
    let mut cluster = Cluster::start().await;
    let replica = cluster.add_replica().await;
    let seed = [&*cluster.nodes[0].url];
    let connect = async || builder(LEASE).connect_cluster(&seed).await.unwrap();
    let clients = [connect().await, connect().await];
    let keyed = clients[0]
        .limiter("b", settings().rate_per_key(hourly(1)))
        .await
        .unwrap();
    for key in 0..10 {
        soon(keyed.acquire().key(key)).await.unwrap();
    }
    everything_survives(clients, async || {
        replica.run("CLUSTER FAILOVER");
        until(async || replica.says("ROLE", "master")).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_the_migration_of_its_slot() {
    let cluster = Cluster::start().await;
    let [target, _, source] = &cluster.nodes;
    let seed = [&*source.url];
    let connect = async || builder(LEASE).connect_cluster(&seed).await.unwrap();
    everything_survives([connect().await, connect().await], async || {
        let set_slot = |node: &Server, state, other| {
            node.run(&format!(
                "CLUSTER SETSLOT {SLOT_OF_A} {state} {}",
                id(other)
            ));
        };
        set_slot(target, "IMPORTING", source);
        set_slot(source, "MIGRATING", target);
        for key in source.query::<Vec<String>>(&["KEYS", "*"]) {
            tokio::time::sleep(LEASE / 10).await;
            let port = target.port.number();
            source.run(&format!("MIGRATE 127.0.0.1 {port} {key} 0 60000"));
        }
        for node in &cluster.nodes {
            set_slot(node, "NODE", target);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_full_server_goes_on() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it.limit(1)).await;
    let held = slot(&first).await;
    server.run("CONFIG SET maxmemory 1");
    drop(held);
    slot(&second).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_grant_waits_for_the_replicas() {
    let server = Server::start();
    let client = builder(ENDLESS)
        .wait_for_replicas(1)
        .connect(&server.url)
        .await;
    let limiter = client
        .unwrap()
        .limiter("l", settings().limit(1))
        .await
        .unwrap();
    let mut ask = pin!(limiter.acquire());
    assert!(waits(&mut ask).await);
    let _replica = replica_of(&server).await;
    soon(ask).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn without_the_server_jobs_stop_and_wait_or_use_their_share_and_it_heals() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = builder(SHORT).timeout(Duration::from_secs(1));
    let client = retry(async || client.clone().connect(&proxy.url).await)
        .await
        .unwrap();
    let open = async |settings: Builder| {
        let limiter = retry(async || client.limiter("l", settings.clone()).await).await;
        limiter.unwrap()
    };
    let strict = open(settings().limit(4)).await;
    let lenient = open(settings().limit(4).when_unreachable(0.5)).await;
    let job = endless_job(&strict).await;

    proxy.set(Fault::Silence);
    assert_eq!(soon(job).await.unwrap(), Err(Error::LeaseLost));
    let mut waiting = pin!(strict.acquire().weight(4));
    let share = [slot(&lenient).await, slot(&lenient).await];
    assert!(waits(lenient.acquire()).await && waits(&mut waiting).await);
    assert!(strict.stats().is_unreachable);

    drop(share);
    proxy.set(Fault::None);
    soon(waiting).await.unwrap();
    until(async || !lenient.stats().is_unreachable).await;
}
