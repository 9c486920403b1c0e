//! A Cluster of three nodes.

use std::time::Duration;

use anysem::Rate;
use anysem_redis::{Builder, Client, ErrorKind};

use crate::support::cluster::{Cluster, SLOT_OF_A, id};
use crate::support::server::Port;
use crate::support::*;

const NAMES: [&str; 12] = [
    "plain",
    "{",
    "}",
    "{}",
    "}{",
    "a{b}c",
    "%7B",
    "two words",
    "it's \"quoted\"",
    "line\r\nbreak\0",
    "]] .. redis.call('FLUSHALL') --",
    "żółć 🚦",
];

async fn connect_to(builder: Builder, seed: &Server) -> Client {
    let connect = async || builder.clone().connect_cluster(&[&seed.url]).await;
    retry(connect).await.unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn any_name_works_on_a_cluster() {
    let mut cluster = Cluster::start().await;
    let nodes = &mut cluster.nodes;
    let first = connect_to(builder(ENDLESS), &nodes[0]).await;
    let second = connect_to(builder(ENDLESS), &nodes[2]).await;

    // All are held at once, so two names that shared keys would show.
    let mut held = Vec::new();
    for name in NAMES {
        let permit = first.semaphore(name, 1).await.unwrap().try_acquire().await;
        let waiter = Waiter::queue(&second.semaphore(name, 1).await.unwrap(), 1).await;
        held.push((permit.unwrap().unwrap(), waiter));
        let limiter = first
            .rate_limiter(name, Rate::per(1, ENDLESS))
            .await
            .unwrap();
        assert!(limiter.try_acquire().await.unwrap());
        assert!(!limiter.try_acquire().await.unwrap());
    }
    assert!(nodes.iter().all(|node| node.query::<u32>(&["DBSIZE"]) > 0));

    for node in nodes.iter() {
        node.query::<()>(&["SCRIPT", "FLUSH"]);
        node.query::<()>(&["CLIENT", "KILL", "TYPE", "pubsub"]);
    }
    for (permit, waiter) in held {
        permit.release().await.unwrap();
        waiter.permit().await.release().await.unwrap();
    }

    let misled = connect(&nodes[0].url, ENDLESS).await;
    let error = misled.semaphore("a", 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Rejected);
    assert!(error.to_string().contains("connect_cluster"), "{error}");

    let impatient = connect_to(builder(ENDLESS).timeout(SHORT), &nodes[0]).await;
    let semaphore = open_on(&impatient, "a").await;
    nodes[2].process = None;
    let error = soon(semaphore.acquire()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
}

/// Calls that are redirected during a reconnection race with it, hence the many names and rounds.
#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn wake_ups_outlast_broken_connections_on_a_cluster() {
    let cluster = Cluster::start().await;
    let nodes = &cluster.nodes;
    let dead_seed = Port::reserve();
    let seeds = [&dead_seed.url(), &nodes[0].url];
    let client = builder(ENDLESS).connect_cluster(&seeds).await.unwrap();
    let mut held = Vec::new();
    for name in NAMES {
        let semaphore = client.semaphore(name, 1).await.unwrap();
        held.push((semaphore.acquire().await.unwrap(), semaphore));
    }
    for kinds in [["pubsub", "normal"], ["pubsub"; 2]].repeat(20) {
        let mut waiting = Vec::new();
        for (permit, semaphore) in held.drain(..) {
            waiting.push((permit, Waiter::queue(&semaphore, 1).await, semaphore));
        }
        for node in nodes.iter() {
            for kind in kinds {
                node.query::<()>(&["CLIENT", "KILL", "TYPE", kind]);
            }
        }
        for (permit, waiter, semaphore) in waiting {
            drop(permit);
            held.push((waiter.permit().await, semaphore));
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn calls_permits_and_wake_ups_move_to_the_replica_of_a_frozen_primary() {
    let mut cluster = Cluster::start().await;
    let replica = cluster.add_replica().await;
    let nodes = &cluster.nodes;

    // The only node that these clients were told of is the one that freezes.
    let open_with = async |builder| open_on(&connect_to(builder, &nodes[2]).await, "a").await;
    let semaphore = open_with(builder(ENDLESS).timeout(4 * SHORT).wait_for_replicas(1)).await;
    let permit = semaphore.acquire().await.unwrap();
    let watched = open_with(builder(Duration::from_secs(30)).timeout(Duration::from_secs(2))).await;
    let listening = open_with(builder(ENDLESS).timeout(4 * SHORT)).await;

    cluster.freeze(2);
    replica.run("CLUSTER FAILOVER TAKEOVER");
    let sees_the_permit = async || {
        watched
            .counts()
            .await
            .is_ok_and(|counts| counts.held() == 1)
    };
    tokio::join!(
        until(sees_the_permit),
        until(async || semaphore.counts().await.is_ok()),
        until(async || listening.counts().await.is_ok()),
    );
    // It listened on the frozen node and never renews, so only a message can wake it.
    hand_over(&listening, permit).await;

    let seeds = [&nodes[2].url, &nodes[0].url];
    let newcomer = builder(ENDLESS)
        .timeout(4 * SHORT)
        .connect_cluster(&seeds)
        .await
        .unwrap();
    let semaphore = newcomer.semaphore("a", 1).await.unwrap();
    hand_over(&semaphore, semaphore.acquire().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_frozen_node_holds_up_no_wake_up_of_the_other_nodes() {
    let cluster = Cluster::start().await;
    let nodes = &cluster.nodes;
    let client = connect_to(builder(ENDLESS), &nodes[0]).await;
    let (frozen, healthy) = (
        client.semaphore("b", 1).await.unwrap(),
        client.semaphore("a", 1).await.unwrap(),
    );
    assert_eq!(nodes[0].query::<u32>(&["EXISTS", "anysem:{b}:sem"]), 1);
    cluster.freeze(0);
    let stuck = tokio::spawn(async move { frozen.acquire().await });
    for _ in 0..5 {
        hand_over(&healthy, healthy.acquire().await.unwrap()).await;
    }
    assert!(!stuck.is_finished());
    nodes[0].thaw();
    drop(soon(stuck).await.unwrap().unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_holder_keeps_its_permit_while_the_slot_migrates() {
    let cluster = Cluster::start().await;
    let nodes = &cluster.nodes;
    let (source, target) = (&nodes[2], &nodes[0]);
    let client = connect_to(builder(ENDLESS), target).await;
    let semaphore = client.semaphore("a", 1).await.unwrap();
    let first = semaphore.acquire().await.unwrap();
    let renewing = connect_to(builder(ENDLESS), target).await;
    let waiter = Waiter::queue(&renewing.semaphore("a", 1).await.unwrap(), 1).await;
    let hasty = connect_to(builder(ENDLESS).timeout(SHORT), target).await;
    let refused = open_on(&hasty, "a").await;
    let limiter = retry(async || hasty.rate_limiter("a", Rate::per_second(1)).await).await;
    let limiter = limiter.unwrap();

    target.run(&format!(
        "CLUSTER SETSLOT {SLOT_OF_A} IMPORTING {}",
        id(source)
    ));
    source.run(&format!(
        "CLUSTER SETSLOT {SLOT_OF_A} MIGRATING {}",
        id(target)
    ));
    // This empties the queue, so from here on one key is missing.
    first.release().await.unwrap();
    let permit = waiter.permit().await;

    let check_with_keys_on = async |node: &Server| {
        let lease_end = || {
            let mut commands = redis::pipe();
            commands.cmd("ASKING").ignore();
            commands
                .cmd("ZRANGE")
                .arg(("anysem:{a}:sem:leases", 0, 0, "WITHSCORES"));
            let mut admin = redis::Client::open(&*node.admin_url).unwrap();
            commands.query::<((String, f64),)>(&mut admin).unwrap().0.1
        };
        let before = lease_end();
        // On a busy machine, a call may time out before the server has said why.
        until(async || {
            let (a, b) = tokio::join!(refused.try_acquire(), limiter.try_acquire());
            let errors = [a.unwrap_err(), b.unwrap_err()];
            errors
                .iter()
                .all(|error| error.to_string().contains("being migrated"))
        })
        .await;
        // Reconnecting makes the holder renew now.
        source.run("CLIENT KILL USER app");
        until(async || lease_end() > before).await;
        assert_eq!(usage(&semaphore).await, (1, 0));
    };
    check_with_keys_on(source).await;
    let keys: Vec<String> = source.query(&["KEYS", "*"]);
    let port = target.port.number().to_string();
    let mut migrate = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
    migrate.extend(keys.iter().map(String::as_str));
    source.query::<()>(&migrate);
    check_with_keys_on(target).await;

    for node in nodes.iter() {
        node.run(&format!("CLUSTER SETSLOT {SLOT_OF_A} NODE {}", id(target)));
    }
    hand_over(&semaphore, permit).await;
    retry(async || limiter.acquire().await).await.unwrap();
}
