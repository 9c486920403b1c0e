//! Ordinary operations, with the client's default settings and the servers'. Some of these sit out
//! a failover, so this module's name makes them start first.

use std::sync::Arc;
use std::time::Duration;

use anysem_redis::{Builder, Client, ErrorKind, Semaphore};
use anysem_tokio::Tokio;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::oneshot;

use crate::support::cluster::{Cluster, SLOT_OF_A};
use crate::support::proxy::{Fault, Proxy, distant};
use crate::support::traffic::Traffic;
use crate::support::*;

fn defaults() -> Builder {
    Client::builder(Tokio)
}

/// Also gives the addresses that it has been about to dial. It dials none but loopback.
fn recording_dials() -> (Builder, Arc<Mutex<Vec<String>>>) {
    let dials = Arc::<Mutex<Vec<String>>>::default();
    let own = dials.clone();
    let builder = defaults().connection_info(move |server| {
        let address = server.addr().to_string();
        own.lock().push(address.clone());
        let refusal = || std::io::Error::other("not loopback").into();
        address
            .starts_with("127.0.0.1:")
            .then_some(server)
            .ok_or_else(refusal)
    });
    (builder, dials)
}

async fn on_server(url: &str) -> Semaphore {
    open_on(&defaults().connect(url).await.unwrap(), "s").await
}

async fn on_cluster(builder: Builder, seed: &Server) -> Semaphore {
    open_on(&builder.connect_cluster(&[&seed.url]).await.unwrap(), "a").await
}

async fn through(sentinels: &[&str]) -> Semaphore {
    let primary = sentinel::primary_url();
    let client = defaults().connect_sentinel(sentinels, &primary).await;
    open_on(&client.unwrap(), "s").await
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_server_that_may_evict_gives_no_second_permit() {
    // With no bound on its memory, it evicts nothing so far.
    let server = Server::with_options(&["--maxmemory-policy", "volatile-lru"]);
    let (semaphore, other) = (on_server(&server.url).await, on_server(&server.url).await);
    let newcomer = defaults().connect(&server.url).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();

    server.run("CONFIG SET maxmemory 4mb");
    let (mut keys, value) = (0.., "x".repeat(200_000));
    until(async || {
        let key = format!("cache:{}", keys.next().unwrap());
        server.query::<()>(&["SET", &key, &value, "EX", "3600"]);
        server.query::<u32>(&["EXISTS", "anysem:{s}:sem"]) == 0
    })
    .await;
    for error in [
        newcomer.semaphore("s", 1).await.unwrap_err(),
        defaults().connect(&server.url).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Rejected);
        let advice = "set maxmemory-policy to noeviction";
        assert!(error.to_string().contains(advice), "{error}");
    }
    assert!(other.try_acquire().await.unwrap().is_none());
    hand_over(&other, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_waiter_is_not_given_a_held_permit_after_an_empty_restart() {
    let mut server = Server::start();
    let proxy = Proxy::to(&server).await;
    let permit = on_server(&proxy.url).await.acquire().await.unwrap();
    let other = on_server(&server.url).await;
    let waiter = Waiter::queue(&other, 1).await;

    // The waiter is back first.
    proxy.set(Fault::SlowStart(Duration::from_secs(1)));
    server.launch(&[]);
    until(async || is_stored(&server, &permit)).await;
    until(async || !server.says("HKEYS anysem:{s}:sem", "pause")).await;
    assert_eq!(usage(&other).await, (1, 1));
    assert!(!waiter.0.is_finished());
    permit.release().await.unwrap();
    drop(waiter.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_failover_of_a_healthy_primary_keeps_the_limit_and_the_work_going() {
    let old = Server::start();
    let new = replica_of(&old).await;
    let sentinel = sentinel::watch(&old, 0);
    let urls = [&*sentinel.url];
    let clients = join_all((0..4).map(|_| through(&urls))).await;
    sentinel::until_it_knows_the_replica(&sentinel).await;
    let mut traffic = Traffic::start(&clients, 1);
    traffic.flows().await;

    sentinel::order_failover(&sentinel).await;
    sentinel::until_it_names(&sentinel, &new).await;
    until(async || old.says("ROLE", "slave")).await;
    traffic.flows().await;
    assert_eq!(traffic.lost_leases(), 0);
    let gap = traffic.longest_gap();
    assert!(gap < Duration::from_secs(3), "no start for {gap:?}");
}

/// The third client only asks once `primary` is gone.
async fn all_outlast_the_end_of(primary: &mut Server, replica: &Server, clients: &[Semaphore]) {
    let permit = clients[0].acquire().await.unwrap();
    let first = Waiter::queue(&clients[1], 1).await;
    let second = Waiter::queue(&clients[0], 1).await;
    until_caught_up(primary, replica).await;

    primary.process = None;
    let latecomer = clients[2].clone();
    let third = Waiter(tokio::spawn(async move { latecomer.acquire().await }));
    until(async || replica.says("ROLE", "master")).await;
    until(async || usage(&clients[1]).await == (1, 3)).await;
    permit.release().await.unwrap();
    for waiter in [first, second, third] {
        waiter.permit().await.release().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn holders_and_waiters_outlast_a_killed_primary_on_a_cluster() {
    let mut cluster = Cluster::start().await;
    let replica = cluster.add_replica().await;
    let clients = join_all((0..3).map(|_| on_cluster(defaults(), &cluster.nodes[2]))).await;
    all_outlast_the_end_of(&mut cluster.nodes[2], &replica, &clients).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn holders_and_waiters_outlast_a_killed_primary_under_sentinel() {
    let mut primary = Server::start();
    let replica = replica_of(&primary).await;
    let sentinel = sentinel::watch(&primary, 0);
    sentinel::until_it_knows_the_replica(&sentinel).await;
    let urls = [&*sentinel.url];
    let clients = join_all((0..3).map(|_| through(&urls))).await;
    all_outlast_the_end_of(&mut primary, &replica, &clients).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_stays_with_the_newest_epoch_when_its_sentinel_goes_away() {
    let (deposed, current) = (Server::start(), Server::start());
    let (outdated, informed) = (sentinel::watch(&deposed, 0), sentinel::watch(&current, 1));
    let semaphore = through(&[&outdated.url, &informed.url]).await;
    until(async || has_listener(&current)).await;
    let permit = semaphore.acquire().await.unwrap();

    drop(informed);
    let calls = deposed.calls("evalsha");
    for _ in 0..5 {
        current.run("CLIENT KILL USER app");
        // Long enough for the remaining Sentinel to be asked.
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(semaphore.try_acquire().await.unwrap().is_none());
    }
    hand_over(&semaphore, permit).await;
    assert_eq!(deposed.calls("evalsha"), calls);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_frozen_primary_does_not_keep_a_client_from_connecting() {
    let cluster = Cluster::start().await;
    cluster.freeze(1);
    let (builder, dials) = recording_dials();
    for _ in 0..90 {
        let seeds = [&cluster.nodes[0].url];
        builder.clone().connect_cluster(&seeds).await.unwrap();
    }
    let frozen = format!("127.0.0.1:{}", cluster.nodes[1].port.number());
    assert!(!dials.lock().contains(&frozen));
    let semaphore = on_cluster(builder, &cluster.nodes[0]).await;
    hand_over(&semaphore, semaphore.acquire().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn connections_are_kept_while_the_cluster_is_down() {
    let cluster = Cluster::start().await;
    let (builder, dials) = recording_dials();
    let node = &cluster.nodes[2];
    let mut traffic = Traffic::start(&vec![on_cluster(builder, node).await; 20], 1);
    traffic.flows().await;

    node.run(&format!("CLUSTER DELSLOTS {}", SLOT_OF_A + 1));
    until(async || node.says("INFO errorstats", "CLUSTERDOWN")).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    node.run(&format!("CLUSTER ADDSLOTS {}", SLOT_OF_A + 1));
    traffic.flows().await;
    // One for the calls, one to each node for the slot map, and some to spare for a busy machine.
    let dials = dials.lock().len();
    assert!(dials <= 8, "{dials} connections");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn confirmed_acquires_go_on_through_a_cluster_failover() {
    let mut cluster = Cluster::start().await;
    let replica = cluster.add_replica().await;
    let client = || on_cluster(defaults().wait_for_replicas(1), &cluster.nodes[0]);
    let mut traffic = Traffic::start(&join_all((0..4).map(|_| client())).await, 1);
    for (next, last) in [(&replica, &cluster.nodes[2]), (&cluster.nodes[2], &replica)] {
        traffic.flows().await;
        // An order lapses after five seconds.
        until(async || {
            next.run("CLUSTER FAILOVER");
            let demoted = until(async || last.says("ROLE", "slave"));
            tokio::time::timeout(2 * SHORT, demoted).await.is_ok()
        })
        .await;
        cluster.until_it_follows(last, next).await;
    }
    traffic.flows().await;
    assert_eq!(traffic.lost_leases(), 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn one_wait_confirms_many_acquires() {
    let (primary, replica) = (Server::start(), Server::start());
    let port = distant(&primary, Duration::from_millis(20)).await;
    replica.run(&format!("REPLICAOF 127.0.0.1 {port}"));
    until_caught_up(&primary, &replica).await;
    // So that a busy machine can fail nothing but the count.
    let builder = defaults().timeout(PATIENCE).wait_for_replicas(1);
    let client = builder.connect(&primary.url).await;
    let client = client.unwrap();
    let names = ["a", "b", "c"].map(async |name| client.semaphore(name, 200).await.unwrap());
    let names = join_all(names).await;

    let acquires = names.iter().cycle().take(600).map(|name| {
        let name = name.clone();
        tokio::spawn(async move { name.acquire().await })
    });
    let permits = join_all(acquires).await;
    let permits: Vec<_> = permits.into_iter().map(|it| it.unwrap().unwrap()).collect();
    let waits = primary.calls("wait");
    assert!(waits * 10 <= permits.len() as u64, "{waits} WAITs");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_dial_on_a_runtime_that_went_idle_holds_up_no_other() {
    let server = Server::start();
    let proxy = Arc::new(Proxy::to(&server).await);
    let client = defaults().connect(&proxy.url).await.unwrap();
    proxy.set(Fault::SlowStart(Duration::from_millis(300)));
    server.run("CLIENT KILL USER app");

    let (own, watched, before) = (client.clone(), proxy.clone(), proxy.connections());
    let (send_idle, idle) = oneshot::channel();
    std::thread::spawn(move || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.unwrap();
        runtime.block_on(async {
            tokio::select! {
                _ = own.semaphore("s", 1) => {}
                () = until(async || watched.connections() > before) => {}
            }
        });
        send_idle.send(runtime).unwrap();
    });
    let idle = idle.await.unwrap();
    let outcome = client.semaphore("s", 1).await;
    idle.shutdown_background();
    let semaphore = outcome.unwrap();
    hand_over(&semaphore, semaphore.acquire().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Redis 7 or later: run .ci/redis"]
async fn an_unknown_endpoint_is_not_dialled() {
    let cluster = Cluster::start().await;
    // Now the seed names nodes by their host names, and only its own is known.
    let seed = &cluster.nodes[2];
    seed.run("CONFIG SET cluster-announce-hostname localhost");
    seed.run("CONFIG SET cluster-preferred-endpoint-type hostname");
    assert!(seed.says("CLUSTER SLOTS", "\"?\""));
    let (builder, dials) = recording_dials();
    let client = builder.connect_cluster(&[&seed.url]).await.unwrap();

    // "b" is on one of the others.
    let mend = async {
        until(async || seed.calls("cluster|slots") > 4).await;
        seed.run("CONFIG SET cluster-preferred-endpoint-type ip");
    };
    let (semaphore, ()) = tokio::join!(client.semaphore("b", 1), mend);
    drop(semaphore.unwrap().acquire().await.unwrap());
    assert!(!dials.lock().iter().any(|address| address.starts_with('?')));
}
