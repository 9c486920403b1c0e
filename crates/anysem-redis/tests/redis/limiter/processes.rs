//! A fleet of real processes.

use std::collections::BTreeSet;
use std::time::Instant;

use super::*;
use crate::support::fleet_worker::{PERIOD, QUOTA};
use crate::support::worker::Worker;

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn fourfold_estimates_use_nine_tenths_of_a_quota_and_never_more() {
    let server = Server::start();
    let mut workers = [(); 3].map(|()| Worker::start(&server.url, 8));
    workers.iter_mut().for_each(|it| it.tell("fleet-spend"));
    let mut lines = Vec::new();
    for worker in &mut workers {
        lines.push(worker.answer().await);
    }
    tokio::time::sleep(3 * PERIOD).await;
    for worker in workers {
        lines.extend(worker.kill().await);
    }
    let parse = |line: &String| {
        let (time, tokens) = line.split_once(' ').unwrap();
        (time.parse().unwrap(), tokens.parse().unwrap())
    };
    let starts: Vec<(f64, u32)> = lines.iter().map(parse).collect();
    let spent = |from: f64, periods: u32| -> u32 {
        let span = from..from + (periods * PERIOD).as_secs_f64();
        let within = starts.iter().filter(|it| span.contains(&it.0));
        within.map(|it| it.1).sum()
    };
    assert!(starts.iter().all(|it| spent(it.0, 1) <= QUOTA));
    let first = starts.iter().map(|it| it.0).fold(f64::MAX, f64::min);
    let used = f64::from(spent(first, 3)) / f64::from(3 * QUOTA);
    println!("{:.1}% of the quota was used", 100.0 * used);
    assert!(used >= 0.9, "{used}");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_limit_holds_while_workers_are_killed() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let start = || {
        let mut worker = Worker::start(&server.url, 3);
        worker.tell(&format!("fleet-soak {}", folder.path().display()));
        worker
    };
    let (mut workers, mut files) = (vec![start(), start(), start()], BTreeSet::new());
    for _ in 0..4 {
        let mut victim = workers.remove(0);
        for _ in 0..50 {
            files.insert(victim.answer().await);
        }
        files.extend(victim.kill().await);
        workers.push(start());
    }
    let all = ["Some(0)", "Some(1)", "Some(2)"].map(str::to_owned);
    assert_eq!(files, all.into());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_stopped_workers_slot_returns_after_its_lease_and_its_job_is_stopped() {
    let server = Server::start();
    let limiter = join(&server.url, ENDLESS, settings().limit(1)).await;
    let (mut stalled, start) = (Worker::start(&server.url, 1), Instant::now());
    assert_eq!(stalled.ask("fleet-hold").await, "running");
    stalled.process.stop();
    let _successor = slot(&limiter).await;
    assert!(start.elapsed() >= SHORT);
    stalled.process.resume();
    assert_eq!(stalled.answer().await, "Err(LeaseLost)");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn replicas_give_a_tenant_one_allowance_and_true_headers() {
    let server = Server::start();
    let mut replicas = [(); 2].map(|()| Worker::start(&server.url, 8));
    for (turn, remaining) in (0..3).rev().enumerate() {
        let reply = replicas[turn % 2].ask("fleet-request acme").await;
        assert_eq!(reply, format!("200 {remaining} 0"));
    }
    for replica in &mut replicas {
        let reply = replica.ask("fleet-request acme").await;
        let retry_after: u32 = reply.strip_prefix("429 0 ").expect(&reply).parse().unwrap();
        assert!((3500..=3600).contains(&retry_after), "{reply}");
    }
    assert_eq!(replicas[0].ask("fleet-request other").await, "200 2 0");
}
