//! Two slots, shared by every copy of this program. Start a server, then run it in two terminals:
//!
//! ```sh
//! cargo run -p anysem-redis --example take_turns -- redis://127.0.0.1:6379
//! ```
//!
//! Kill one copy, and the other gets its slots within the three seconds of a lease. Stop one with
//! Ctrl-Z for longer than that, and after `fg` it finds that its jobs were ended.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anysem_redis::{Client, Error, Semaphore};
use anysem_tokio::Tokio;
use futures_util::future::try_join_all;

#[tokio::main]
async fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let (Some(url), Ok(jobs)) = (args.next(), args.next().map_or(Ok(20), |n| n.parse())) else {
        eprintln!("usage: take_turns URL [JOBS]");
        return ExitCode::FAILURE;
    };
    match work(&url, jobs).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn work(url: &str, jobs: usize) -> Result<(), Error> {
    let client = Client::builder(Tokio).lease(Duration::from_secs(3));
    let slots = client
        .connect(url)
        .await?
        .semaphore("take-turns", 2)
        .await?;
    // Two workers, so that one copy alone fills both slots.
    let workers = [1, 2].map(async |first| {
        for number in (first..=jobs).step_by(2) {
            run_job(&slots, number).await?;
        }
        Ok(())
    });
    try_join_all(workers).await.map(drop)
}

async fn run_job(slots: &Semaphore, number: usize) -> Result<(), Error> {
    let asked = Instant::now();
    let permit = slots.acquire().await?;
    let (waited, counts) = (asked.elapsed().as_secs_f64(), slots.counts().await?);
    let (held, limit, queued) = (counts.held(), counts.limit(), counts.queued());
    println!(
        "job {number:>2} starts after {waited:.1} s, token {}: {held} of {limit} slots taken, {queued} waiting",
        permit.token()
    );
    match permit.run(tokio::time::sleep(Duration::from_secs(1))).await {
        Ok(()) => println!("job {number:>2} is done"),
        Err(loss) => println!("job {number:>2} was ended: {loss}"),
    }
    Ok(())
}
