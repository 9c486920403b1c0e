//! Runs the adaptive limit against simulated servers, on the virtual clock, beside tower-acc's
//! algorithms and fixed limits. Fails if it misses a goal.

mod backlog;
mod best_fixed;
mod client;
mod scenario;
mod server;
mod simulation;

use std::error::Error;

use best_fixed::Trial;
use client::Algorithm;
use scenario::Kind;

const USAGE: &str = "\
usage: adaptive [--seeds N] [--first-seed N] [--no-peers] [WORD]

  WORD          run only the rows whose title contains it
  --seeds       how many servers to draw for each row (20)
  --first-seed  where their seeds begin (0)
  --no-peers    leave out tower-acc";

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let peers: &[Algorithm] = if arguments.contains("--no-peers") {
        &[]
    } else {
        &Algorithm::PEERS
    };
    let count: u64 = arguments.opt_value_from_str("--seeds")?.unwrap_or(20);
    let first: u64 = arguments.opt_value_from_str("--first-seed")?.unwrap_or(0);
    let word: String = arguments.opt_free_from_str()?.unwrap_or_default();
    if count == 0 || word.starts_with('-') || !arguments.finish().is_empty() {
        eprintln!("{USAGE}");
        std::process::exit(2);
    }
    let is_chosen = |title: &str| title.to_lowercase().contains(&word.to_lowercase());
    let kinds = Vec::from_iter(Kind::ALL.into_iter().filter(|it| is_chosen(it.title())));
    let trials = Vec::from_iter(Trial::all().filter(|it| is_chosen(&it.title())));
    if kinds.is_empty() && trials.is_empty() {
        return Err(format!("no row has {word:?} in its title").into());
    }

    let seeds = Vec::from_iter(first..first + count);
    let mut misses = 0;
    if !kinds.is_empty() {
        misses += backlog::report(&kinds, &seeds, peers);
    }
    if !trials.is_empty() {
        misses += best_fixed::report(&trials, &seeds);
    }
    if misses > 0 {
        return Err(format!("the adaptive limit missed its goal in {misses} runs").into());
    }
    Ok(())
}

fn lowest_first<T>(runs: &[T], figure: fn(&T) -> f64) -> Vec<f64> {
    let mut values = Vec::from_iter(runs.iter().map(figure));
    values.sort_by(f64::total_cmp);
    values
}
