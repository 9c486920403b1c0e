//! What a semaphore and a Limiter cost beside a bare script call, on a server that it starts on loopback.
//!
//! Run `cargo bench -p anysem-redis` on Linux, with `-- --quick` for a short run.

mod limiter;
#[path = "../../tests/redis/support/server.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod server;

use std::env;
use std::error::Error;
use std::future::poll_fn;
use std::io::{self, BufRead, BufReader, Write};
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use anysem_redis::{Client, Semaphore};
use anysem_tokio::Tokio;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Script};
use server::{PATIENCE, Process, Server};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const WAITERS: usize = 1000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let args: Vec<String> = env::args().collect();
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    if has("--partner") {
        return partner(&args[2]).await;
    }
    if !has("--bench") {
        println!("This benchmark needs redis-server, and runs only under `cargo bench`.");
        return Ok(());
    }
    let rounds = if has("--quick") { 200 } else { 10_000 };
    let server = Server::start();
    let mut bare = BareCall::connect(&server.admin_url).await?;
    println!("Medians of {rounds} rounds, each beside a bare script call.\n");
    println!(
        "{:<28}{:>10}{:>10}{:>8}{:>14}",
        "", "time", "bare", "ratio", "script calls"
    );
    uncontended(&server, &mut bare, rounds).await?;
    hand_off(&server, &mut bare, rounds).await?;
    limiter::uncontended(&server, &mut bare, rounds).await?;
    crowd(&server, &mut bare, rounds).await?;
    limiter::under_load(&server, rounds).await
}

/// With a lease so long that no renewal falls into the counts.
async fn connect(url: &str) -> Outcome<Client> {
    let builder = Client::builder(Tokio).lease(Duration::from_secs(3600));
    Ok(builder.timeout(PATIENCE).connect(url).await?)
}

async fn open(url: &str, name: &str) -> Outcome<Semaphore> {
    Ok(connect(url).await?.semaphore(name, 1).await?)
}

struct BareCall(MultiplexedConnection, Script);

impl BareCall {
    async fn connect(url: &str) -> Outcome<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let client = redis::Client::open(url)?;
        let connection = client.get_multiplexed_async_connection_with_config(&config);
        let mut bare = Self(connection.await?, Script::new("return 1"));
        bare.time().await?;
        Ok(bare)
    }

    async fn time(&mut self) -> Outcome<Duration> {
        let (call, start) = (self.1.prepare_invoke(), Instant::now());
        call.invoke_async::<u8>(&mut self.0).await?;
        Ok(start.elapsed())
    }
}

#[derive(Default)]
struct Row {
    times: Vec<Duration>,
    bare_times: Vec<Duration>,
}

impl Row {
    async fn add(&mut self, time: Duration, bare: &mut BareCall) -> Outcome {
        self.times.push(time);
        self.bare_times.push(bare.time().await?);
        Ok(())
    }

    fn print(self, name: &str, calls: f64) {
        let [time, bare] = [self.times, self.bare_times].map(|mut times| {
            times.sort();
            times[times.len() / 2].as_secs_f64() * 1e6
        });
        let ratio = time / bare;
        println!("{name:<28}{time:>7.0} µs{bare:>7.0} µs{ratio:>8.2}{calls:>14.2}");
    }
}

/// The calls to anysem's script, which reads the clock once in each.
fn script_calls(server: &Server) -> f64 {
    server.calls("time") as f64
}

async fn uncontended(server: &Server, bare: &mut BareCall, rounds: usize) -> Outcome {
    let semaphore = open(&server.admin_url, "uncontended").await?;
    let (mut acquires, mut releases) = (Row::default(), Row::default());
    let before = script_calls(server);
    for _ in 0..rounds {
        let start = Instant::now();
        let permit = semaphore.acquire().await?;
        acquires.add(start.elapsed(), bare).await?;
        let start = Instant::now();
        permit.release().await?;
        releases.add(start.elapsed(), bare).await?;
    }
    let calls = (script_calls(server) - before) / (2 * rounds) as f64;
    acquires.print("acquire, uncontended", calls);
    releases.print("release, uncontended", calls);
    Ok(())
}

/// From the call of `release` here to the return of `acquire` in another process.
async fn hand_off(server: &Server, bare: &mut BareCall, rounds: usize) -> Outcome {
    let semaphore = open(&server.admin_url, "hand-off").await?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["--partner", &server.admin_url]);
    let mut partner = Process(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let mut orders = partner.0.stdin.take().ok_or("no pipe")?;
    let mut grants = BufReader::new(partner.0.stdout.take().ok_or("no pipe")?).lines();
    let (mut row, mut calls) = (Row::default(), 0.0);
    for round in 0..rounds {
        let permit = semaphore.acquire().await?;
        writeln!(orders)?;
        while semaphore.counts().await?.queued() == 0 {}
        // Counting disturbs the server, so only the first round does it.
        let before = (round == 0).then(|| script_calls(server));
        let start = SystemTime::UNIX_EPOCH.elapsed()?;
        permit.release().await?;
        let end = Duration::from_nanos(grants.next().ok_or("the partner died")??.parse()?);
        if let Some(before) = before {
            calls = script_calls(server) - before;
        }
        row.add(end.saturating_sub(start), bare).await?;
        writeln!(orders)?;
    }
    row.print("hand-off between processes", calls);
    Ok(())
}

/// Acquires at one line of input, prints when it got the permit, and releases at the next.
async fn partner(url: &str) -> Outcome {
    let semaphore = open(url, "hand-off").await?;
    let mut orders = io::stdin().lines();
    while orders.next().is_some() {
        let permit = semaphore.acquire().await?;
        println!("{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos());
        orders.next();
        permit.release().await?;
    }
    Ok(())
}

/// Each round releases into a full queue, and then joins it again at the back.
async fn crowd(server: &Server, bare: &mut BareCall, rounds: usize) -> Outcome {
    let semaphore = open(&server.admin_url, "crowd").await?;
    let mut permit = semaphore.acquire().await?;
    let (polls, before_messages) = (Arc::new(AtomicUsize::new(0)), server.calls("publish"));
    let (winners, mut next_winner) = tokio::sync::mpsc::unbounded_channel();
    let (mut row, mut wakes, mut calls, mut queued) = (Row::default(), 0, 0.0, 0);
    for round in 0..rounds {
        for _ in queued..WAITERS {
            let (semaphore, polls, winners) = (semaphore.clone(), polls.clone(), winners.clone());
            tokio::spawn(async move {
                let mut acquire = pin!(semaphore.acquire());
                let counted = poll_fn(|cx| {
                    polls.fetch_add(1, Relaxed);
                    acquire.as_mut().poll(cx)
                });
                let _ = winners.send(counted.await);
            });
        }
        while semaphore.counts().await?.queued() < WAITERS {}
        // One more round trip, in which the newcomers read their replies.
        semaphore.counts().await?;

        let before = (round == 0).then(|| script_calls(server));
        let (polls_before, start) = (polls.load(Relaxed), Instant::now());
        permit.release().await?;
        row.add(start.elapsed(), bare).await?;
        permit = next_winner.recv().await.ok_or("no winner")??;
        wakes += polls.load(Relaxed) - polls_before;
        if let Some(before) = before {
            calls = script_calls(server) - before;
        }
        queued = WAITERS - 1;
    }
    row.print(&format!("release, {WAITERS} waiters"), calls);
    let (wakes, messages) = (
        wakes as f64 / rounds as f64,
        server.calls("publish") - before_messages,
    );
    let messages = messages as f64 / rounds as f64;
    println!("\nEach such release woke {wakes:.2} waiters and sent {messages:.2} messages.");
    Ok(())
}
