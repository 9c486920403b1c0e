pub(crate) mod cluster;
pub(crate) mod fleet_worker;
pub(crate) mod lock_files;
pub(crate) mod proxy;
pub(crate) mod sentinel;
pub(crate) mod server;
pub(crate) mod traffic;
pub(crate) mod worker;

use std::time::Duration;

use anysem_redis::{Builder, Client, Error, ErrorKind, Permit, Semaphore};
use anysem_tokio::Tokio;
use tokio::task::JoinHandle;

pub(crate) use server::{PATIENCE, Server};

/// A lease that neither ends nor is renewed during a test.
pub(crate) const ENDLESS: Duration = Duration::from_secs(3600);
/// A lease that a test waits out, yet long enough to survive a busy machine until then.
pub(crate) const SHORT: Duration = Duration::from_secs(3);

pub(crate) fn builder(lease: Duration) -> Builder {
    Client::builder(Tokio).lease(lease).timeout(PATIENCE)
}

pub(crate) async fn connect(url: &str, lease: Duration) -> Client {
    builder(lease).connect(url).await.unwrap()
}

/// The semaphore "s", on a connection of its own.
pub(crate) async fn open(url: &str, limit: usize, lease: Duration) -> Semaphore {
    let client = connect(url, lease).await;
    client.semaphore("s", limit).await.unwrap()
}

pub(crate) async fn soon<F: Future>(future: F) -> F::Output {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.expect("it never happened")
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        let mut pause = Duration::from_millis(1);
        while !condition().await {
            tokio::time::sleep(pause).await;
            pause = Duration::from_millis(50).min(pause * 2);
        }
    })
    .await;
}

/// Repeats `call` while it times out, as one with a short timeout may on a busy machine.
pub(crate) async fn retry<T>(mut call: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    soon(async {
        loop {
            match call().await {
                Err(error) if error.kind() == ErrorKind::Unreachable => {}
                outcome => return outcome,
            }
        }
    })
    .await
}

/// The semaphore `name` with a limit of 1, on a client whose timeout may be short.
pub(crate) async fn open_on(client: &Client, name: &str) -> Semaphore {
    retry(async || client.semaphore(name, 1).await)
        .await
        .unwrap()
}

/// The weight held and the number queued.
pub(crate) async fn usage(semaphore: &Semaphore) -> (usize, usize) {
    let counts = retry(async || semaphore.counts().await).await.unwrap();
    (counts.held(), counts.queued())
}

/// Releases `permit`, the semaphore's only one, to a waiter, which releases it too.
pub(crate) async fn hand_over(semaphore: &Semaphore, permit: Permit) {
    let (waiter, token) = (Waiter::queue(semaphore, 1).await, permit.token());
    permit.release().await.unwrap();
    let next = waiter.permit().await;
    assert!(next.token() > token);
    next.release().await.unwrap();
}

/// A replica that has caught up with `primary`.
pub(crate) async fn replica_of(primary: &Server) -> Server {
    let replica = Server::start();
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port.number()));
    // The link is up for as much as a second before writes flow, and a failover would lose them all.
    until_caught_up(primary, &replica).await;
    replica
}

/// Waits until `replica` has all that `primary` has written so far.
pub(crate) async fn until_caught_up(primary: &Server, replica: &Server) {
    until(async || replica.says("INFO replication", "master_link_status:up")).await;
    // The primary may begin to stream only with the next write.
    primary.run("SET {a} 1 PX 1");
    let offset = |server: &Server| {
        let info: redis::InfoDict = server.query(&["INFO", "replication"]);
        info.get::<u64>("master_repl_offset").unwrap()
    };
    let written = offset(primary);
    until(async || offset(replica) >= written).await;
}

/// Whether `server` has `permit`, which is one of the semaphore "s".
pub(crate) fn is_stored(server: &Server, permit: &Permit) -> bool {
    let request = format!("{} {}", permit.num_permits(), permit.token());
    let values: Vec<String> = server.query(&["HVALS", "anysem:{s}:sem"]);
    values.contains(&request)
}

/// Whether a client listens for wake-ups on `server`.
pub(crate) fn has_listener(server: &Server) -> bool {
    !server
        .query::<Vec<String>>(&["PUBSUB", "CHANNELS", "anysem:*"])
        .is_empty()
}

pub(crate) struct Waiter(pub(crate) JoinHandle<Result<Permit, Error>>);

impl Waiter {
    /// Starts an acquire and returns once the server has queued it.
    pub(crate) async fn queue(semaphore: &Semaphore, weight: u32) -> Self {
        let before = usage(semaphore).await.1;
        let own = semaphore.clone();
        let task = tokio::spawn(async move { own.acquire_many(weight).await });
        until(async || task.is_finished() || usage(semaphore).await.1 > before).await;
        Self(task)
    }

    pub(crate) async fn outcome(self) -> Result<Permit, Error> {
        soon(self.0).await.unwrap()
    }

    pub(crate) async fn permit(self) -> Permit {
        self.outcome().await.unwrap()
    }
}
