//! Races anysem against its peers, rounds interleaved, and prints the docs' tables.

mod barging;
mod baseline;
mod chart;
mod contender;
mod executor;
mod floor;
mod growth;
mod layers;
mod limiter;
mod locks;
mod ordered_lock;
mod patterns;
mod race;
mod rate_per_key;
mod semaphore;
mod table;
mod waits;

use std::error::Error;
use std::path::PathBuf;

use race::Track;

const USAGE: &str = "\
usage: race [--quick] [--chart FILE.svg] [--alone ENTRANT] [WORD]

  WORD     run only the races whose title contains it
  --quick  one short round of each race, to see that it runs
  --chart  draw the semaphore races
  --alone  for a profiler: one round of that entrant in each race, and no table";

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let quick = arguments.contains("--quick");
    let chart: Option<PathBuf> = arguments.opt_value_from_str("--chart")?;
    let alone: Option<String> = arguments.opt_value_from_str("--alone")?;
    let filter: String = arguments.opt_free_from_str()?.unwrap_or_default();
    if filter.starts_with('-') || !arguments.finish().is_empty() {
        eprintln!("{USAGE}");
        std::process::exit(2);
    }

    let mut track = Track::new(quick, filter, alone);
    let semaphores = semaphore::run(&mut track);
    barging::run(&mut track);
    waits::run(&mut track);
    growth::run(&mut track);
    locks::run(&mut track);
    table::beside_peers("docs/benchmarks.md: Locks", &track.take_outcomes()).print();
    patterns::run(&mut track);
    table::beside_peers("docs/benchmarks.md: Patterns", &track.take_outcomes()).print();
    limiter::run(&mut track);
    table::beside_peers("docs/benchmarks.md: Limiter", &track.take_outcomes()).print();
    rate_per_key::run(&mut track);
    table::beside_peers("docs/benchmarks.md: Rate per key", &track.take_outcomes()).print();
    layers::run(&mut track);
    track.finish()?;
    if let Some(path) = chart {
        if semaphores.is_empty() {
            return Err("no semaphore race was run, so there is nothing to draw".into());
        }
        std::fs::write(path, chart::draw(&semaphores))?;
    }
    Ok(())
}
