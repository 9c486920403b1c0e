//! What a start costs a Limiter that is shared.

use std::time::{Duration, Instant};

use anysem::limiter::Builder;
use anysem::{Limiter, Rate};
use anysem_tokio::Tokio;
use futures_util::future::try_join_all;

use crate::server::Server;
use crate::{BareCall, Outcome, Row, connect, script_calls};

const TASKS: usize = 256;
const KEYS: usize = 1000;

/// A limit and a quota that are counted, but hold nothing back.
fn settings() -> Builder {
    let ample = Rate::per_second(u32::MAX).unpaced();
    Limiter::builder(Tokio).limit(TASKS).rate(ample)
}

pub(crate) async fn uncontended(server: &Server, bare: &mut BareCall, rounds: usize) -> Outcome {
    let client = connect(&server.admin_url).await?;
    let limiter = client.limiter("uncontended", settings()).await?;
    let (mut row, before) = (Row::default(), script_calls(server));
    for _ in 0..rounds {
        let start = Instant::now();
        let slot = limiter.acquire().await?;
        row.add(start.elapsed(), bare).await?;
        drop(slot);
        // The report of its end is not part of the next start.
        for _ in 0..3 {
            bare.time().await?;
        }
    }
    let calls = (script_calls(server) - before) / rounds as f64;
    row.print("Limiter start, uncontended", calls);
    Ok(())
}

pub(crate) async fn under_load(server: &Server, rounds: usize) -> Outcome {
    println!("\nOne Limiter, with {TASKS} tasks that run empty jobs.\n");
    println!(
        "{:<28}{:>12}{:>14}{:>18}",
        "", "starts/s", "calls a job", "script time a job"
    );
    let per_key = Rate::per_second(1_000_000).unpaced();
    let keyed = settings().limit_per_key(TASKS).rate_per_key(per_key);
    let client = connect(&server.admin_url).await?;
    for (name, settings, keys) in [
        ("no keys", settings(), 1),
        ("1000 keys with limits", keyed, KEYS),
    ] {
        let limiter = client.limiter(name, settings).await?;
        let (each, start) = (rounds.div_ceil(20), Instant::now());
        let before = (script_calls(server), script_time(server)?);
        let tasks = (0..TASKS).map(|task| {
            let limiter = limiter.clone();
            tokio::spawn(async move {
                for turn in 0..each {
                    let job = limiter.run_once(async { Ok::<_, ()>(()) });
                    job.key((task * each + turn) % keys)
                        .await
                        .expect("nothing refuses it");
                }
            })
        });
        try_join_all(tasks).await?;
        let jobs = (TASKS * each) as f64;
        let starts = jobs / start.elapsed().as_secs_f64();
        let calls = (script_calls(server) - before.0) / jobs;
        let micros = (script_time(server)? - before.1).as_secs_f64() * 1e6 / jobs;
        println!("{name:<28}{starts:>12.0}{calls:>14.3}{micros:>15.0} µs");
    }
    Ok(())
}

/// The time that the server has spent in scripts.
fn script_time(server: &Server) -> Outcome<Duration> {
    let stats: redis::InfoDict = server.query(&["INFO", "commandstats"]);
    let line: String = stats.get("cmdstat_evalsha").ok_or("no script has run")?;
    let micros = line.split(',').find_map(|it| it.strip_prefix("usec="));
    Ok(Duration::from_micros(micros.ok_or("no time")?.parse()?))
}
