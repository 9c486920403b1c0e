//! Bad settings, absent servers and passwords.

use std::time::{Duration, Instant};

use anysem::Rate;
use anysem_redis::{Builder, Client, Counts, Error, ErrorKind, Permit, RateLimiter, Semaphore};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::server::Port;
use crate::support::*;

const PASSWORD: &str = "sesame";

fn with_password(url: &str, password: &str) -> String {
    url.replace("://", &format!("://:{password}@"))
}

#[track_caller]
fn assert_fails(outcome: Result<Client, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert!(
        !format!("{error} {error:?}").contains(PASSWORD),
        "{error:?}"
    );
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + Unpin + 'static>() {}
    shareable::<(
        Builder,
        Client,
        Counts,
        Error,
        Permit,
        RateLimiter,
        Semaphore,
    )>();
}

#[tokio::test]
async fn nonsense_settings_are_named() {
    let port = Port::reserve();
    let url = with_password(&port.url(), PASSWORD);
    for lease in [Duration::ZERO, Duration::from_millis(99), Duration::MAX] {
        assert_fails(
            builder(lease).connect(&url).await,
            ErrorKind::InvalidInput,
            "lease",
        );
    }
    let hasty = builder(SHORT).timeout(Duration::ZERO);
    assert_fails(
        hasty.connect(&url).await,
        ErrorKind::InvalidInput,
        "timeout",
    );
    for url in [
        format!("{url}/x"),
        format!("{url}x"),
        url.replace("redis", "http"),
    ] {
        assert_fails(
            builder(SHORT).connect(&url).await,
            ErrorKind::InvalidInput,
            "URL",
        );
    }
    let no_nodes = builder(SHORT).connect_cluster(&[""; 0]).await;
    assert_fails(no_nodes, ErrorKind::InvalidInput, "empty");
    let no_sentinels = builder(SHORT).connect_sentinel(&[""; 0], &url).await;
    assert_fails(no_sentinels, ErrorKind::InvalidInput, "empty");
    let bare_name = builder(SHORT).connect_sentinel(&[&url], "mymaster").await;
    assert_fails(bare_name, ErrorKind::InvalidInput, "redis://mymaster");
    for prefix in ["{app", "app}"] {
        let outcome = builder(SHORT).key_prefix(prefix).connect(&url).await;
        assert_fails(outcome, ErrorKind::InvalidInput, "brace");
    }
    let unreadable =
        builder(SHORT).connection_info(|_| Err(std::io::Error::other("no file").into()));
    assert_fails(
        unreadable.connect(&url).await,
        ErrorKind::InvalidInput,
        "no file",
    );
}

/// `cargo test` runs this one, and `.ci/redis` has the feature on.
#[test]
#[cfg(not(feature = "smol"))]
fn smol_without_its_feature_is_an_error_that_names_it() {
    let port = Port::reserve();
    let outcome = smol::block_on(Client::builder(anysem_smol::Smol).connect(&port.url()));
    assert_fails(outcome, ErrorKind::InvalidInput, "the feature `smol`");
}

#[tokio::test]
async fn a_server_older_than_6_2_is_refused() {
    let hello = b"%2\r\n+server\r\n+redis\r\n+version\r\n+6.0.16\r\n";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (from, mut to) = listener.accept().await.unwrap().0.into_split();
        let mut lines = BufReader::new(from).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            // The start of a command.
            if line.starts_with('*') {
                to.write_all(hello).await.unwrap();
            }
        }
    });
    let words = "it is Redis 6.0.16, and anysem-redis needs Redis 6.2 or later";
    assert_fails(
        builder(ENDLESS).connect(&url).await,
        ErrorKind::Rejected,
        words,
    );
}

#[tokio::test]
async fn an_absent_or_mute_server_is_an_error_after_the_timeout() {
    let timeout = Duration::from_millis(100);
    let (absent, mute) = (
        Port::reserve(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    for port in [absent.number(), mute.local_addr().unwrap().port()] {
        let url = format!("redis://:{PASSWORD}@127.0.0.1:{port}");
        let words = format!("could not reach Redis at 127.0.0.1:{port} within 100ms");
        let (builder, start) = (builder(SHORT).timeout(timeout), Instant::now());
        let single = soon(builder.clone().connect(&url)).await;
        assert!(start.elapsed() >= timeout);
        assert_fails(single, ErrorKind::Unreachable, &words);
        let sentinel = soon(builder.clone().connect_sentinel(&[&url], "redis://main")).await;
        assert_fails(
            sentinel,
            ErrorKind::Unreachable,
            "main (Sentinel at 127.0.0.1:",
        );
        let cluster = soon(builder.connect_cluster(&[url])).await;
        assert_fails(cluster, ErrorKind::Unreachable, &words);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_password_is_used_and_never_shown() {
    let server = Server::with_options(&["--requirepass", PASSWORD]);
    let wrong = with_password(&server.admin_url, &format!("{PASSWORD}2"));
    assert_fails(
        builder(ENDLESS).connect(&wrong).await,
        ErrorKind::Rejected,
        "password",
    );
    assert_fails(
        builder(ENDLESS).connect(&server.admin_url).await,
        ErrorKind::Rejected,
        "NOAUTH",
    );

    let cluster = builder(ENDLESS).connect_cluster(&[&wrong]).await;
    assert_fails(cluster, ErrorKind::Rejected, "password");

    let builder = builder(ENDLESS).timeout(Duration::MAX);
    let client = builder
        .connect(&with_password(&server.admin_url, PASSWORD))
        .await
        .unwrap();
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let limiter = client.rate_limiter("s", Rate::per_second(1)).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();
    assert!(!format!("{client:?} {semaphore:?} {limiter:?} {permit:?}").contains(PASSWORD));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_password_that_the_server_quotes_is_not_shown() {
    let server = Server::with_options(&["--rename-command", "HELLO", ""]);
    let outcome = builder(ENDLESS)
        .connect(&with_password(&server.admin_url, PASSWORD))
        .await;
    assert_fails(outcome, ErrorKind::Rejected, "needs Redis 6.2 or later");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_documented_permissions_allow_a_database_and_no_flush() {
    let server = Server::start();
    let semaphore = open(&format!("{}/3", server.url), 1, ENDLESS).await;
    hand_over(&semaphore, semaphore.acquire().await.unwrap()).await;
    assert!(
        server
            .query::<String>(&["INFO", "keyspace"])
            .contains("db3:")
    );

    let mut app = redis::Client::open(&*server.url).unwrap();
    for command in ["FLUSHALL", "FLUSHDB"] {
        let denied = redis::cmd(command).exec(&mut app).unwrap_err();
        assert_eq!(denied.code(), Some("NOPERM"));
    }

    server.run("ACL SETUSER app resetchannels");
    let outcome = builder(ENDLESS).connect(&server.url).await;
    assert_fails(outcome, ErrorKind::Rejected, "channel");
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_permissions_that_the_first_release_documented_lack_only_info() {
    let server = Server::start();
    server.run("ACL SETUSER app -@all +@scripting +@pubsub +@read +@write +time");
    let outcome = builder(ENDLESS).connect(&server.url).await;
    assert_fails(outcome, ErrorKind::Rejected, "needs the ACL rules +info");
    server.run("ACL SETUSER app +info");
    let semaphore = open(&server.url, 1, ENDLESS).await;
    semaphore.set_limit(1).await.unwrap();
    hand_over(&semaphore, semaphore.acquire().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn applications_with_different_prefixes_share_nothing() {
    let server = Server::start();
    let _held = open(&server.admin_url, 1, ENDLESS)
        .await
        .acquire()
        .await
        .unwrap();
    for prefix in ["billing:", "100%'s:"] {
        server.run(&format!(
            "ACL SETUSER app resetkeys resetchannels ~{prefix}anysem:* &{prefix}anysem:*"
        ));
        let client = builder(ENDLESS)
            .key_prefix(prefix)
            .connect(&server.url)
            .await
            .unwrap();
        let semaphore = client.semaphore("s", 1).await.unwrap();
        hand_over(&semaphore, semaphore.try_acquire().await.unwrap().unwrap()).await;
        let limiter = client
            .rate_limiter("s", Rate::per(1, ENDLESS))
            .await
            .unwrap();
        assert!(limiter.try_acquire().await.unwrap());
        client.shutdown().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_full_server_gives_an_error_and_no_permit() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let error = semaphore.acquire().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Rejected);
    assert!(error.to_string().contains("OOM"), "{error}");
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(usage(&semaphore).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_wake_up_that_may_not_be_published_leaves_the_counts_right() {
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let permit = semaphore.acquire().await.unwrap();
    let _waiters = (
        Waiter::queue(&semaphore, 1).await,
        Waiter::queue(&semaphore, 1).await,
    );
    server.query::<()>(&["ACL", "SETUSER", "app", "-publish"]);
    assert_eq!(
        permit.release().await.unwrap_err().kind(),
        ErrorKind::Rejected
    );
    assert_eq!(usage(&semaphore).await, (1, 1));
}
