//! Every error that a Cluster, a replica or `WAIT` can give, in the words of Redis 6.2, Redis 7.0 and
//! Valkey 9.1. Few can be provoked on cue, so the proxy gives them in place of a real server's reply.

use anysem_redis::ErrorKind;

use crate::support::proxy::{Fault, Proxy};
use crate::support::*;

/// Each of these passes, and the connection is sound.
const PASSING: [&str; 11] = [
    "CLUSTERDOWN The cluster is down",
    "CLUSTERDOWN The cluster is down and only accepts read commands",
    "CLUSTERDOWN Hash slot not served",
    "TRYAGAIN Multiple keys request during rehashing of slot",
    "LOADING Redis is loading the dataset in memory",
    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
    "NOREPLICAS Not enough good replicas to write.",
    "NOSCRIPT No matching script. Please use EVAL.",
    "ERR Script attempted to execute a command while the cluster is down",
    "ERR Can not execute a write command 'hset' while the cluster is down and readonly",
    "ERR Script attempted to access a non local key in a cluster node",
];

/// After each of these, a new connection may lead to a better server.
const MISPLACED: [&str; 8] = [
    "READONLY You can't write against a read only replica.",
    "ERR Error running script: @user_script: 1: -READONLY You can't write against a read only replica.",
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
    "REDIRECT 127.0.0.1:1",
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    "UNBLOCKED client unblocked via CLIENT UNBLOCK",
    "ERR WAIT cannot be used with replica instances.",
    "ERR max number of clients reached",
];

const FINAL: [&str; 4] = [
    "CROSSSLOT Keys in request don't hash to the same slot",
    "NOPERM this user has no permissions to run the 'evalsha' command",
    "NOAUTH Authentication required.",
    "OOM command not allowed when used memory > 'maxmemory'.",
];

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn each_error_is_waited_out_or_reconnected_from_or_final() {
    let server = Server::start();
    for (errors, refusal, reconnects) in [
        (&PASSING[..], None, false),
        (&FINAL, Some(ErrorKind::Rejected), false),
        (&MISPLACED, None, true),
    ] {
        for &error in errors {
            let proxy = Proxy::to(&server).await;
            let semaphore = open(&proxy.url, 1, ENDLESS).await;
            proxy.set(Fault::Answer(error));
            let outcome = semaphore.counts().await;
            assert_eq!(outcome.err().map(|it| it.kind()), refusal, "{error}");
            assert_eq!(proxy.connections() > 1, reconnects, "{error}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn too_few_replicas_are_a_refusal_once_the_timeout_has_passed() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let client = retry(async || builder(ENDLESS).timeout(SHORT).connect(&proxy.url).await).await;
    let semaphore = open_on(&client.unwrap(), "s").await;
    proxy.set(Fault::AnswerAll(
        "NOREPLICAS Not enough good replicas to write.",
    ));
    let error = retry(async || semaphore.counts().await).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Rejected);
    assert!(error.to_string().contains("NOREPLICAS"), "{error}");
}
