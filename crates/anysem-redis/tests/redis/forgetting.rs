//! A server that loses a name's state, or hands it to another that lacks the latest of it.
//!
//! With an `ENDLESS` lease, a pause can only end because nobody is missing.

use std::time::{Duration, Instant};

use anysem::Rate;
use anysem_redis::{ErrorKind, RateLimiter, Semaphore};
use futures_util::future::join_all;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::proxy::{Fault, Proxy};
use crate::support::traffic::Traffic;
use crate::support::*;

const STATE: &str = "anysem:{s}:sem";

/// A client that does not renew finds out once it reconnects.
fn disconnect(server: &Server) {
    server.run("CLIENT KILL USER app");
}

async fn assert_none_is_free(semaphore: &Semaphore) {
    assert!(semaphore.try_acquire().await.unwrap().is_none());
    assert_eq!(semaphore.counts().await.unwrap().available_permits(), 0);
}

/// A new limit, its only permit and three places all come back after `loss`.
async fn everything_survives(loss: impl FnOnce(&mut Server)) {
    let mut server = Server::start();
    let (semaphore, other) =
        tokio::join!(open(&server.url, 5, ENDLESS), open(&server.url, 5, ENDLESS));
    semaphore.set_limit(1).await.unwrap();
    let mut permit = semaphore.acquire().await.unwrap();
    let mut waiters = Vec::new();
    for client in [&other, &semaphore, &other] {
        waiters.push(Waiter::queue(client, 1).await);
    }
    loss(&mut server);

    until(async || is_stored(&server, &permit) && usage(&other).await == (1, 3)).await;
    assert_eq!(other.counts().await.unwrap().limit(), 1);
    for waiter in waiters {
        let token = permit.token();
        permit.release().await.unwrap();
        permit = waiter.permit().await;
        assert!(permit.token() > token);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_restart() {
    everything_survives(|server| server.launch(&[])).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_a_flush_of_keys_and_scripts() {
    everything_survives(|server| {
        server.run("SCRIPT FLUSH");
        server.run("FLUSHALL");
        disconnect(server);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn everything_survives_the_loss_of_any_one_key() {
    for suffix in ["", ":leases", ":queue"] {
        everything_survives(|server| {
            assert_eq!(
                server.query::<u32>(&["DEL", &format!("{STATE}{suffix}")]),
                1
            );
            disconnect(server);
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn nothing_is_granted_until_a_holder_that_is_cut_off_has_stopped() {
    let scenarios = [false, true].map(|has_snapshot| async move {
        let mut server = Server::start();
        let proxy = Proxy::to(&server).await;
        // It makes no call that would tell it of the holder, or of the holder's longer lease.
        let other = open(&server.url, 1, SHORT).await;
        if has_snapshot {
            server.run("SAVE");
        }
        let calls = server.calls("evalsha");
        let permit = open(&proxy.url, 1, 3 * SHORT)
            .await
            .acquire()
            .await
            .unwrap();
        until(async || server.calls("evalsha") >= calls + 3).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        proxy.set(Fault::Silence);
        server.launch(&[]);
        let successor = soon(other.acquire()).await.unwrap();
        assert!(permit.is_lost());
        assert!(successor.token() > permit.token());
    });
    join_all(scenarios).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_newcomer_can_tell_a_restart_from_a_snapshot() {
    let mut server = Server::start();
    let proxy = Proxy::to(&server).await;
    let semaphore = open(&proxy.url, 1, ENDLESS).await;
    server.run("SAVE");
    let permit = semaphore.acquire().await.unwrap();
    proxy.set(Fault::Silence);
    server.launch(&[]);

    let newcomer = open(&server.url, 1, ENDLESS).await;
    assert_none_is_free(&newcomer).await;
    let client = connect(&server.url, ENDLESS).await;
    let new_name = client.semaphore("new", 1).await.unwrap();
    assert!(new_name.try_acquire().await.unwrap().is_some());
    proxy.set(Fault::None);
    until(async || is_stored(&server, &permit)).await;
    hand_over(&newcomer, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_old_snapshot_undoes_no_grant_no_release_and_no_new_limit() {
    let restart = |server: &mut Server| server.launch(&[]);
    // The same process, so only what the clients remember shows it.
    let roll_back = |server: &mut Server| {
        server.run(&format!("COPY {STATE}:copy {STATE} REPLACE"));
        server.run(&format!("COPY {STATE}:leases:copy {STATE}:leases REPLACE"));
        disconnect(server);
    };
    for go_back in [restart, roll_back] {
        let mut server = Server::start();
        let semaphore = open(&server.url, 2, ENDLESS).await;
        let unaware = open(&server.url, 2, ENDLESS).await;
        let kept = semaphore.acquire().await.unwrap();
        let released = semaphore.acquire().await.unwrap();
        server.run("SAVE");
        server.run(&format!("COPY {STATE} {STATE}:copy"));
        server.run(&format!("COPY {STATE}:leases {STATE}:leases:copy"));
        released.release().await.unwrap();
        semaphore.set_limit(6).await.unwrap();
        let later = semaphore.acquire_many(3).await.unwrap();

        go_back(&mut server);
        until(async || is_stored(&server, &later)).await;
        let _rest = soon(unaware.acquire_many(2)).await.unwrap();
        let counts = unaware.counts().await.unwrap();
        assert_eq!((counts.limit(), counts.held()), (6, 6));
        kept.release().await.unwrap();
        later.release().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn holders_above_a_limit_that_was_cut_are_all_waited_for() {
    let mut server = Server::start();
    let proxy = Proxy::to(&server).await;
    let cut_off = open(&proxy.url, 2, ENDLESS).await.acquire().await.unwrap();
    let semaphore = open(&server.url, 2, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    semaphore.set_limit(1).await.unwrap();
    proxy.set(Fault::Silence);
    server.launch(&[]);

    until(async || is_stored(&server, &permit)).await;
    permit.release().await.unwrap();
    tokio::time::sleep(SHORT).await;
    assert_none_is_free(&semaphore).await;
    proxy.set(Fault::None);
    until(async || is_stored(&server, &cut_off)).await;
    hand_over(&semaphore, cut_off).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_holder_is_told_if_a_newcomer_could_not_tell_and_was_served() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let mut newcomers_permit = None;
    let job = async {
        server.run("FLUSHALL");
        let newcomer = open(&server.url, 1, ENDLESS).await;
        newcomers_permit = newcomer.try_acquire().await.unwrap();
    };
    let error = semaphore.run(job).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LeaseRevoked);
    newcomers_permit.unwrap().release().await.unwrap();
    // Other holders may be missing still.
    assert_none_is_free(&semaphore).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_job_keeps_its_output_if_nobody_was_served_after_a_flush() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    semaphore
        .run(async { server.run("FLUSHALL") })
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn keys_that_expired_during_an_outage_are_no_loss() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let semaphore = open(&proxy.url, 1, SHORT / 2).await;
    proxy.set(Fault::Silence);
    until(async || server.query::<u32>(&["EXISTS", STATE]) == 0).await;
    proxy.set(Fault::None);
    assert!(semaphore.try_acquire().await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_client_that_is_led_back_to_a_deposed_primary_gets_no_second_permit() {
    let old = Server::start();
    let (new, proxy) = (replica_of(&old).await, Proxy::to(&old).await);
    let elsewhere = Proxy::to(&old).await;
    let (semaphore, other) = tokio::join!(
        open(&proxy.url, 1, ENDLESS),
        open(&elsewhere.url, 1, ENDLESS)
    );
    until_caught_up(&old, &new).await;
    new.run("REPLICAOF NO ONE");
    proxy.switch_to(&new);
    elsewhere.switch_to(&new);
    disconnect(&old);
    until(async || {
        new.query::<Vec<String>>(&["PUBSUB", "CHANNELS", "anysem:*"])
            .len()
            == 2
    })
    .await;
    let _held = soon(other.acquire()).await.unwrap();

    proxy.switch_to(&old);
    disconnect(&new);
    until(async || has_listener(&old)).await;
    tokio::time::sleep(SHORT).await;
    assert_none_is_free(&semaphore).await;
}

async fn open_rate(url: &str, rate: Rate) -> RateLimiter {
    let client = connect(url, 3 * SHORT).await;
    client.rate_limiter("r", rate).await.unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_rate_counts_the_starts_that_the_server_lost() {
    let losses: [fn(&mut Server); 4] = [
        |server| server.launch(&[]),
        |server| server.run("FLUSHALL"),
        |server| server.run("DEL anysem:{r}:rate"),
        |server| server.run("DEL anysem:{r}:rate:log"),
    ];
    let rates = [
        Rate::per(5, ENDLESS).unpaced(),
        Rate::per(1, ENDLESS).burst(5),
    ];
    let cases = rates
        .into_iter()
        .flat_map(|rate| losses.map(|loss| (rate, loss)));
    let scenarios = cases.map(|(rate, loss)| async move {
        let mut server = Server::start();
        let (first, second) = (
            open_rate(&server.url, rate).await,
            open_rate(&server.url, rate).await,
        );
        first.acquire().await.unwrap();
        server.run("SAVE");
        second.acquire_many(2).await.unwrap();
        loss(&mut server);
        soon(first.acquire_many(2)).await.unwrap();
        assert!(!second.try_acquire().await.unwrap());
    });
    join_all(scenarios).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_rate_pauses_no_longer_than_its_period() {
    let mut server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let limiter = client.rate_limiter("r", Rate::per_second(1)).await.unwrap();
    let start = Instant::now();
    limiter.acquire().await.unwrap();
    server.launch(&[]);
    soon(limiter.acquire()).await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_limit_holds_under_traffic_through_any_mix_of_losses() {
    let scenarios = (0..3).map(|seed| async move {
        let mut server = Server::start();
        let clients = join_all((0..3).map(|_| open(&server.url, 3, SHORT))).await;
        let mut traffic = Traffic::start(&[&clients[..], &clients[..]].concat(), 3);
        let mut random = SmallRng::seed_from_u64(seed);
        for _ in 0..4 {
            traffic.flows().await;
            for _ in 0..4 {
                match random.random_range(0..5) {
                    0 => server.run("FLUSHALL"),
                    1 => server.run("SAVE"),
                    2 => disconnect(&server),
                    _ => server.launch(&[]),
                }
                tokio::time::sleep(Duration::from_millis(random.random_range(0..150))).await;
            }
        }
        traffic.flows().await;
    });
    join_all(scenarios).await;
}
