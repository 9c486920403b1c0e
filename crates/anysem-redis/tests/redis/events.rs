//! What the feature `tracing` reports.

use std::cell::RefCell;
use std::io::{self, Write};

use crate::support::server::APP_PASSWORD;
use crate::support::*;

thread_local! {
    /// A test's runtime has one thread, so this holds only the events of that test.
    static LOG: RefCell<Vec<u8>> = RefCell::default();
}

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn log() -> String {
    LOG.with_borrow(|log| String::from_utf8_lossy(log).into_owned())
}

async fn until_logged(event: &str, detail: &str) {
    until(async || {
        log()
            .lines()
            .any(|line| line.contains(event) && line.contains(detail))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn reconnects_failed_renewals_and_lost_leases_are_events() {
    // Global, because with a scoped one other threads can switch a call site off.
    let subscriber = tracing_subscriber::fmt().with_ansi(false);
    subscriber.with_writer(|| ThreadLog).init();
    let server = Server::start();
    let semaphore = open(&server.url, 2, ENDLESS).await;
    let (permit, dropped) = (
        semaphore.acquire().await.unwrap(),
        semaphore.acquire().await.unwrap(),
    );
    assert_eq!(log(), "");

    server.refuse_writes();
    server.run("CLIENT KILL USER app");
    let address = format!("address=127.0.0.1:{}", server.port.number());
    until_logged("WARN anysem_redis: connection lost", &address).await;
    until_logged("INFO anysem_redis: reconnected", &address).await;
    until_logged(r#"WARN anysem_redis: renewal failed name="s""#, "MISCONF").await;
    drop(dropped);
    until_logged(r#"WARN anysem_redis: release failed name="s""#, "MISCONF").await;

    server.accept_writes();
    until(async || usage(&semaphore).await == (1, 0)).await;
    server.run("FLUSHALL");
    // A newcomer is served, so the permit cannot be put back.
    let newcomer = open(&server.admin_url, 2, ENDLESS).await;
    let _served = newcomer.try_acquire().await.unwrap();
    server.run("CLIENT KILL USER app");
    until_logged("WARN anysem_redis: state lost or moved", r#"name="s""#).await;
    let lost = format!(
        r#"WARN anysem_redis: lease lost name="s" token={}"#,
        permit.token()
    );
    until_logged(&lost, "the server no longer has it").await;
    assert_eq!(log().matches("lease lost").count(), 1);
    assert!(!log().contains(APP_PASSWORD));
}
