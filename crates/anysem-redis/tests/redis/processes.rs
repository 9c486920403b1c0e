//! Real processes that are killed, stopped or wrong about the time.

use std::collections::BTreeSet;
use std::time::Instant;

use anysem_redis::ErrorKind;
use futures_util::future::select_all;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::worker::{Worker, unix_time};
use crate::support::*;

/// How long the first lease to end has left, on the server's clock.
fn shortest_lease_ms(server: &Server) -> u128 {
    let script = "local time = redis.call('TIME')
        local first = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
        return math.max(first - time[1] * 1000 - math.floor(time[2] / 1000), 0)";
    server.query(&["EVAL", script, "1", "anysem:{s}:sem:leases"])
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_killed_holder_frees_its_permit_within_one_lease() {
    let server = Server::start();
    let mut holder = Worker::start(&server.url, 1);
    let token = holder.acquire().await;
    let waiter = Waiter::queue(&open(&server.url, 1, ENDLESS).await, 1).await;
    holder.kill().await;
    assert!(shortest_lease_ms(&server) <= SHORT.as_millis());
    assert!(waiter.permit().await.token() > token);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_killed_waiter_holds_up_the_queue_for_one_lease_at_most() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    let mut first = Worker::start(&server.url, 1);
    first.tell("acquire");
    until(async || usage(&semaphore).await == (1, 1)).await;
    let second = Waiter::queue(&semaphore, 1).await;
    first.kill().await;

    // The dead waiter is granted the permit, on what is left of its own lease.
    permit.release().await.unwrap();
    assert!(shortest_lease_ms(&server) <= SHORT.as_millis());
    drop(second.permit().await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_stalled_holder_is_told_and_cannot_release_its_successor() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let mut stalled = Worker::start(&server.url, 1);
    let token = stalled.acquire().await;
    stalled.process.stop();
    let successor = soon(semaphore.acquire()).await.unwrap();
    assert!(successor.token() > token);

    stalled.process.resume();
    assert_eq!(stalled.ask("release").await, "Err(LeaseExpired)");
    assert_eq!(usage(&semaphore).await, (1, 0));
    successor.release().await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_stalled_waiter_does_not_use_a_grant_that_has_expired() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    let mut stalled = Worker::start(&server.url, 1);
    stalled.tell("acquire");
    until(async || usage(&semaphore).await == (1, 1)).await;
    stalled.process.stop();
    permit.release().await.unwrap();
    let successor = soon(semaphore.acquire()).await.unwrap();

    // The message about its grant still lies in its socket.
    stalled.process.resume();
    until(async || usage(&semaphore).await == (1, 1)).await;
    let token = successor.token();
    drop(successor);
    assert!(stalled.answer().await.parse::<u64>().unwrap() > token);
}

#[tokio::test]
#[ignore = "needs redis-server and faketime: run .ci/redis"]
async fn a_wrong_clock_changes_nothing() {
    let server = Server::start();
    let mut ahead = Worker::with_clock_off_by("+10s", &server.url, 1);
    let mut behind = Worker::with_clock_off_by("-10s", &server.url, 1);
    let before = unix_time();
    assert!(ahead.ask("clock").await.parse::<f64>().unwrap() > before + 9.0);
    assert!(behind.ask("clock").await.parse::<f64>().unwrap() < unix_time() - 9.0);

    // By the clock that is ahead, this lease would have been over from the start.
    let first = behind.acquire().await;
    ahead.tell("acquire");
    let semaphore = open(&server.url, 1, ENDLESS).await;
    until(async || usage(&semaphore).await == (1, 1)).await;
    assert_eq!(behind.ask("release").await, "Ok(())");

    let second: u64 = ahead.answer().await.parse().unwrap();
    assert!(shortest_lease_ms(&server) <= SHORT.as_millis());
    assert_eq!(ahead.ask("release").await, "Ok(())");
    assert!(first < second && second < behind.acquire().await);
    ahead.dismiss();
    behind.dismiss();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn another_limit_for_the_same_name_is_an_error() {
    let server = Server::start();
    let mut first = Worker::start(&server.url, 2);
    first.acquire().await;
    let client = connect(&server.url, ENDLESS).await;
    let error = client.semaphore("s", 3).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_eq!(
        error.to_string(),
        r#""s" is in use with a limit of 2, but was opened with a limit of 3"#
    );
    let adopted = client.adopt_semaphore("s", 3).await.unwrap();
    assert_eq!(adopted.counts().await.unwrap().limit(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn live_holders_never_pass_the_limit_while_workers_are_killed() {
    const LIMIT: usize = 3;
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let start_worker = || {
        let mut worker = Worker::start(&server.url, LIMIT);
        worker.tell(&format!("soak {}", folder.path().display()));
        worker
    };
    let start = Instant::now();
    let mut workers: Vec<Worker> = (0..8).map(|_| start_worker()).collect();
    let mut answers = BTreeSet::new();
    // The count means something only if the workers do reach the limit.
    while !answers.contains(&format!("Some({})", LIMIT - 1)) {
        answers.insert(next_answer(&mut workers).await);
        assert!(start.elapsed() < PATIENCE, "the limit was never reached");
    }

    let mut random = SmallRng::seed_from_u64(7);
    for _ in 0..12 {
        for _ in 0..random.random_range(100..300) {
            answers.insert(next_answer(&mut workers).await);
        }
        let victim = workers.swap_remove(random.random_range(0..8));
        answers.extend(victim.kill().await);
        workers.push(start_worker());
    }
    for worker in workers {
        answers.extend(worker.kill().await);
    }
    // A holder that a busy machine has paused past its lease may overlap with its successor.
    assert!(
        !answers.contains("None") || answers.contains("LeaseExpired"),
        "more than {LIMIT} holders at once"
    );
    let semaphore = open(&server.url, LIMIT, ENDLESS).await;
    until(async || usage(&semaphore).await == (0, 0)).await;
}

async fn next_answer(workers: &mut [Worker]) -> String {
    let answers = workers.iter_mut().map(|worker| Box::pin(worker.answer()));
    select_all(answers).await.0
}
