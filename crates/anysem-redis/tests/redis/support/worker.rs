//! A child process that uses the semaphore "s" as it is told to, with a `SHORT` lease.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, io, thread};

use anysem_redis::Semaphore;
use tokio::sync::mpsc;

use super::lock_files::lock_free_file;
use super::server::Process;
use super::{ENDLESS, SHORT, Server, fleet_worker, open, soon, usage};

/// The URL and the limit. Where it is set, the test below is the worker's `main`.
const SETTINGS: &str = "ANYSEM_WORKER";
/// Tells the worker's answers from what the test harness prints.
pub(super) const MARK: &str = "worker says: ";

pub(crate) struct Worker {
    pub(crate) process: Process,
    answers: mpsc::UnboundedReceiver<String>,
}

impl Worker {
    pub(crate) fn start(url: &str, limit: usize) -> Self {
        Self::launch(Command::new(env::current_exe().unwrap()), url, limit)
    }

    /// A worker whose wall clock is off by `offset`, such as "+10s".
    pub(crate) fn with_clock_off_by(offset: &str, url: &str, limit: usize) -> Self {
        let mut faketime = Command::new("faketime");
        faketime.args(["-m", "--exclude-monotonic", "-f", offset]);
        faketime.arg(env::current_exe().unwrap());
        Self::launch(faketime, url, limit)
    }

    /// tests/released/peer.rs, which `.ci/redis` builds on the crates of the released `commit`.
    pub(crate) fn released(commit: &str, url: &str, limit: usize) -> Self {
        let folder = env::var("ANYSEM_RELEASED_PEERS").expect("run .ci/redis, which sets this");
        Self::launch(Command::new(format!("{folder}/peer-{commit}")), url, limit)
    }

    fn launch(mut command: Command, url: &str, limit: usize) -> Self {
        let mut child = command
            .args(["--ignored", "--nocapture", "--exact"])
            .arg("support::worker::a_worker_obeys")
            .env(SETTINGS, format!("{url} {limit}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, answers) = mpsc::unbounded_channel();
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                if let Some((_, answer)) = line.split_once(MARK) {
                    let _ = sender.send(answer.to_owned());
                }
            }
        });
        let process = Process(child);
        Self { process, answers }
    }

    pub(crate) fn tell(&mut self, order: &str) {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    pub(crate) async fn answer(&mut self) -> String {
        soon(self.answers.recv()).await.expect("the worker died")
    }

    pub(crate) async fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.answer().await
    }

    /// Gives the fencing token.
    pub(crate) async fn acquire(&mut self) -> u64 {
        self.ask("acquire").await.parse().unwrap()
    }

    /// Kills the worker, and gives the answers that nobody had read.
    pub(crate) async fn kill(mut self) -> Vec<String> {
        drop(self.process);
        let mut unread = Vec::new();
        while self.answers.recv_many(&mut unread, usize::MAX).await > 0 {}
        unread
    }

    /// Ends the worker by closing its input, which also reaches one that `faketime` started.
    pub(crate) fn dismiss(mut self) {
        assert!(self.process.0.wait().unwrap().success());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_worker_obeys() {
    if let Ok(settings) = env::var(SETTINGS) {
        let (url, limit) = settings.split_once(' ').unwrap();
        let limit = limit.parse().unwrap();
        return obey(url, limit).await;
    }
    let server = Server::start();
    let semaphore = open(&server.url, 1, ENDLESS).await;
    let mut worker = Worker::start(&server.url, 1);
    worker.acquire().await;
    assert_eq!(usage(&semaphore).await, (1, 0));
    assert_eq!(worker.ask("release").await, "Ok(())");
    assert_eq!(usage(&semaphore).await, (0, 0));
}

async fn obey(url: &str, limit: usize) {
    let semaphore = open(url, limit, SHORT).await;
    let mut permit = None;
    for order in io::stdin().lines().map(Result::unwrap) {
        let answer = match order.split_once(' ').unwrap_or((&order, "")) {
            ("acquire", _) => {
                let granted = semaphore.acquire().await.unwrap();
                permit.insert(granted).token().to_string()
            }
            ("release", _) => {
                let outcome = permit.take().unwrap().release().await;
                format!("{:?}", outcome.map_err(|error| error.kind()))
            }
            ("clock", _) => unix_time().to_string(),
            ("soak", folder) => return soak(&semaphore, limit, Path::new(folder)).await,
            (order, operand) => fleet_worker::obey(order, operand, url, limit).await,
        };
        println!("{MARK}{answer}");
    }
}

pub(crate) fn unix_time() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// Takes turns for ever, and says which file it locked for each, and if it outlived its lease.
async fn soak(semaphore: &Semaphore, limit: usize, folder: &Path) {
    for turn in 0.. {
        let permit = semaphore.acquire().await.unwrap();
        let file = lock_free_file(folder, limit);
        println!("{MARK}{:?}", file.as_ref().map(|(number, _)| number));
        tokio::time::sleep(Duration::from_millis(turn % 5)).await;
        drop(file);
        if permit.is_lost() {
            println!("{MARK}{:?}", permit.lost().await.kind());
        }
        // The other turns end by dropping the permit.
        if turn % 2 == 0 {
            let outcome = permit.release().await;
            assert!(outcome.is_ok() || outcome.is_err_and(|error| error.is_lease_lost()));
        }
    }
}
