//! Pins version 1 of the stored format. If a change breaks one of these tests, it would also break
//! a deployment in which two releases run side by side: it needs a new version.

use std::collections::BTreeMap;

use anysem::Rate;
use anysem_redis::ErrorKind;

use crate::support::*;

const STATE: &str = "anysem:{s}:sem";
const LEASES: &str = "anysem:{s}:sem:leases";
const QUEUE: &str = "anysem:{s}:sem:queue";

fn keys(server: &Server) -> Vec<String> {
    let mut keys: Vec<String> = server.query(&["KEYS", "*"]);
    keys.sort();
    keys
}

fn hash(server: &Server, key: &str) -> BTreeMap<String, String> {
    server.query(&["HGETALL", key])
}

fn server_micros(server: &Server) -> u64 {
    let (seconds, micros): (u64, u64) = server.query(&["TIME"]);
    seconds * 1_000_000 + micros
}

/// Redis 6.2 has no `PEXPIRETIME`.
fn assert_expires_at(server: &Server, key: &str, millis: &str) {
    let before = server_micros(server) / 1000;
    let left: u64 = server.query(&["PTTL", key]);
    let range = before + left..=server_micros(server) / 1000 + left;
    assert!(range.contains(&millis.parse().unwrap()), "{key}: {range:?}");
}

fn run(server: &Server, command: &str) {
    server.query::<()>(&command.split('|').collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_semaphore_is_written_as_version_1() {
    let server = Server::start();
    let start = server_micros(&server);
    let semaphore = open(&server.url, 3, ENDLESS).await;
    let permit = semaphore.acquire_many(2).await.unwrap();
    let _waiter = Waiter::queue(&semaphore, 3).await;
    let during = start..=server_micros(&server);
    assert_eq!(keys(&server), [STATE, LEASES, QUEUE]);

    let [channel]: [String; 1] = server.query(&["PUBSUB", "CHANNELS"]);
    let client = channel.strip_prefix("anysem:wake:").unwrap();
    let [member, holder, waiter] = [0, 1, 2].map(|request| format!("{client}:0.{request}"));
    let arrival: f64 = server.query(&["ZSCORE", QUEUE, &waiter]);
    assert!(during.contains(&permit.token()) && during.contains(&(arrival as u64)));
    for request in [&member, &holder, &waiter] {
        let ends: f64 = server.query(&["ZSCORE", LEASES, request]);
        let began = ends as u64 - 3_600_000;
        assert!((start / 1000..=during.end() / 1000).contains(&began));
    }

    let expires: String = server.query(&["HGET", STATE, "expires"]);
    for key in [STATE, LEASES, QUEUE] {
        assert_expires_at(&server, key, &expires);
    }
    let record: String = server.query(&["HGET", STATE, "era"]);
    let numbers: Vec<u64> = record
        .split(' ')
        .map(|word| word.parse().unwrap())
        .collect();
    let [era, joined, 0, 3_600_000] = numbers[..] else {
        panic!("{record}");
    };
    assert!(during.contains(&era) && during.contains(&joined));
    let info: redis::InfoDict = server.query(&["INFO", "server"]);
    let member_end: f64 = server.query(&["ZSCORE", LEASES, &member]);
    let run_id: String = info.get("run_id").unwrap();
    let expected = [
        ("server", &*run_id),
        ("era", &record),
        ("notes", &format!("{member_end} 0")),
        ("dated", "3"),
        (&member, &format!("0 {era} member")),
        ("version", "1"),
        ("setting", "3"),
        ("counts", "2 2 1"),
        ("token", &arrival.to_string()),
        ("expires", &expires),
        (&holder, &format!("2 {}", permit.token())),
        (&waiter, "3 0"),
    ];
    let expected = expected.map(|(field, value)| (field.to_owned(), value.to_owned()));
    assert_eq!(hash(&server, STATE), expected.into());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_semaphore_of_version_1_is_read_and_its_waiters_are_told() {
    let server = Server::start();
    // One holder is alive, one is long dead, and two wait. The last token is in the year 2223.
    for command in [
        "HSET|anysem:{s}:sem|version|1|setting|4|counts|4 2 2|token|8000000000000000|expires|8000000000000",
        "HSET|anysem:{s}:sem|old:alive|1 5|old:dead|3 6|old:first|2 0|old:second|5 0",
        "ZADD|anysem:{s}:sem:leases|7000000000000|old:alive|1|old:dead|7000000000000|old:first|7000000000000|old:second",
        "ZADD|anysem:{s}:sem:queue|7|old:first|8|old:second",
        "PEXPIREAT|anysem:{s}:sem|8000000000000",
    ] {
        run(&server, command);
    }
    let mut listener = redis::Client::open(&*server.admin_url)
        .unwrap()
        .get_connection()
        .unwrap();
    let mut messages = listener.as_pubsub();
    messages.set_read_timeout(Some(PATIENCE)).unwrap();
    messages.subscribe("anysem:wake:old").unwrap();

    let semaphore = open(&server.url, 4, ENDLESS).await;
    for expected in ["old:first 8000000000000001 0 ", "old:second -2 0 "] {
        let message: String = messages.get_message().unwrap().get_payload().unwrap();
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(usage(&semaphore).await, (3, 0));
    assert_eq!(
        semaphore.acquire().await.unwrap().token(),
        8_000_000_000_000_002
    );
    assert_expires_at(&server, STATE, "8000000000000");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_rate_is_written_as_version_1() {
    let (state, log) = (
        "anysem:{%7Ba%7D 100%25}:rate",
        "anysem:{%7Ba%7D 100%25}:rate:log",
    );
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let limiter = client
        .rate_limiter("{a} 100%", Rate::per(2, ENDLESS).burst(3))
        .await
        .unwrap();
    let start = server_micros(&server);
    limiter.acquire_many(3).await.unwrap();
    assert_eq!(limiter.queued().await.unwrap(), 0);
    assert_eq!(keys(&server), [state, &format!("{state}:leases"), log]);

    let mut fields = hash(&server, state);
    // These are as for a semaphore.
    fields.retain(|field, _| {
        !field.contains(':') && !["server", "era", "notes", "dated"].contains(&&**field)
    });
    let last_start = fields.remove("last_start").unwrap();
    assert!((start..=server_micros(&server)).contains(&last_start.parse().unwrap()));
    assert_eq!(fields.remove("token").unwrap(), last_start);
    let expires = fields.remove("expires").unwrap();
    assert_expires_at(&server, log, &expires);
    // A lease, after the hour and a half in which the bucket fills.
    assert!(expires.parse::<u64>().unwrap() >= start / 1000 + 3_600_000 + 5_400_000);
    assert_eq!(
        format!("{fields:?}"),
        r#"{"counts": "0 1 0", "lateness": "0", "missing": "3", "setting": "2 3600000000000 3", "spent": "3", "total": "3", "version": "1"}"#
    );
    let entries: Vec<String> = server.query(&["LRANGE", log, "0", "-1"]);
    assert_eq!(entries, [format!("{last_start} 3")]);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_rate_of_version_1_is_read() {
    let server = Server::start();
    let minutes_ago = |minutes: u64| server_micros(&server) - minutes * 60_000_000;
    let (old, recent) = (minutes_ago(70), minutes_ago(50));
    run(
        &server,
        "HSET|anysem:{s}:rate|version|1|setting|10 3600000000000 1|counts|0 0 0|token|1|expires|1",
    );
    run(
        &server,
        &format!("HSET|anysem:{{s}}:rate|last_start|{recent}|missing|7|lateness|0|spent|10"),
    );
    run(
        &server,
        &format!("RPUSH|anysem:{{s}}:rate:log|{old} 3|{recent} 7"),
    );

    let client = connect(&server.url, ENDLESS).await;
    let limiter = client
        .rate_limiter("s", Rate::per(10, ENDLESS))
        .await
        .unwrap();
    // The bucket is full, so it is the window that has room for three and no more.
    assert!(!limiter.try_acquire_many(4).await.unwrap());
    assert!(limiter.try_acquire_many(3).await.unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_unknown_layout_is_an_error_and_is_left_alone() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let semaphore = client.semaphore("s", 1).await.unwrap();
    for (command, version) in [
        ("HSET|anysem:{s}:sem|version|2", "2"),
        ("HSET|anysem:{s}:sem|colour|blue", "none"),
        ("SET|anysem:{s}:sem|text", "none"),
    ] {
        run(&server, "FLUSHALL");
        run(&server, command);
        let before: Vec<u8> = server.query(&["DUMP", STATE]);
        let errors = [
            client.semaphore("s", 1).await.err(),
            semaphore.acquire().await.err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::UnknownLayout);
            let words = format!("the key {STATE} has layout version {version}, and this release");
            assert!(error.to_string().contains(&words), "{error}");
        }
        assert_eq!(server.query::<Vec<u8>>(&["DUMP", STATE]), before);
        assert_eq!(server.query::<i64>(&["PTTL", STATE]), -1);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn keys_expire_once_nobody_has_them_open() {
    let server = Server::start();
    let client = connect(&server.url, SHORT).await;
    let limiter = client.rate_limiter("s", Rate::per_second(1)).await.unwrap();
    limiter.acquire().await.unwrap();
    drop((limiter, client.semaphore("s", 1).await.unwrap()));
    let _idle = client.semaphore("idle", 1).await.unwrap();

    // A process that keeps being turned away does not keep the old limit alive.
    until(async || match client.semaphore("s", 2).await {
        Ok(_) => true,
        Err(error) if error.kind() == ErrorKind::Mismatch => false,
        Err(error) => panic!("{error}"),
    })
    .await;
    // Each expiry was put off by two leases and the rate's period at most.
    let most = 2 * SHORT.as_millis() as i64 + 1000;
    until(async || {
        let keys = keys(&server);
        for key in &keys {
            let left: i64 = server.query(&["PTTL", key]);
            let (is_gone, is_due) = (left == -2, (0..=most).contains(&left));
            assert!(is_gone || is_due, "{key} has a PTTL of {left}");
        }
        keys == ["anysem:{idle}:sem", "anysem:{idle}:sem:leases"]
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_empty_name_is_an_error() {
    let server = Server::start();
    let error = connect(&server.url, ENDLESS)
        .await
        .semaphore("", 1)
        .await
        .unwrap_err();
    assert_eq!(error.to_string(), "the name is empty");
}
