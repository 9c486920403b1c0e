//! A Cluster of three nodes.

use anysem::Rate;
use anysem_redis::ErrorKind;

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

/// The nodes, and the ports on which they talk to each other.
async fn start_cluster() -> ([Server; 3], [Port; 3]) {
    let buses = [(); 3].map(|()| Port::reserve());
    let nodes = buses.each_ref().map(|bus| {
        let bus = bus.number().to_string();
        Server::with_options(&["--cluster-enabled", "yes", "--cluster-port", &bus])
    });
    let (port, bus) = (
        nodes[0].port.number().to_string(),
        buses[0].number().to_string(),
    );
    let slots = [("0", "5460"), ("5461", "10922"), ("10923", "16383")];
    for (node, (first, last)) in nodes.iter().zip(slots) {
        node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
    }
    for node in &nodes[1..] {
        node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
    }
    let is_ready = |node: &Server| {
        let info: String = node.query(&["CLUSTER", "INFO"]);
        let peers: String = node.query(&["CLUSTER", "NODES"]);
        info.contains("cluster_state:ok") && peers.matches(" connected ").count() == 3
    };
    until(async || nodes.iter().all(is_ready)).await;
    (nodes, buses)
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn any_name_works_on_a_cluster() {
    let (mut nodes, _buses) = start_cluster().await;
    let first = builder(ENDLESS)
        .connect_cluster(&[&nodes[0].url])
        .await
        .unwrap();
    let second = builder(ENDLESS)
        .connect_cluster(&[&nodes[2].url])
        .await
        .unwrap();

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

    for node in &nodes {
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

    let impatient = builder(ENDLESS).timeout(SHORT);
    let client = impatient.connect_cluster(&[&nodes[0].url]).await.unwrap();
    let semaphore = client.semaphore("a", 1).await.unwrap();
    // "a" hashes to slot 15495.
    nodes[2].process = None;
    let error = soon(semaphore.acquire()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
}

/// Calls that are redirected during a reconnection race with it, hence the many names and rounds.
#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn wake_ups_outlast_broken_connections_on_a_cluster() {
    let (nodes, _buses) = start_cluster().await;
    let dead_seed = Port::reserve();
    let seeds = [&dead_seed.url(), &nodes[0].url];
    let client = builder(ENDLESS).connect_cluster(&seeds).await.unwrap();
    let mut lines = Vec::new();
    for name in NAMES {
        let semaphore = client.semaphore(name, 1).await.unwrap();
        lines.push((semaphore.acquire().await.unwrap(), semaphore));
    }
    for kinds in [["pubsub", "normal"], ["pubsub"; 2]].repeat(20) {
        let mut waiting = Vec::new();
        for (permit, semaphore) in lines.drain(..) {
            waiting.push((permit, Waiter::queue(&semaphore, 1).await, semaphore));
        }
        for node in &nodes {
            for kind in kinds {
                node.query::<()>(&["CLIENT", "KILL", "TYPE", kind]);
            }
        }
        for (permit, waiter, semaphore) in waiting {
            drop(permit);
            lines.push((waiter.permit().await, semaphore));
        }
    }
}
