//! Runs the adaptive limit and tower-acc's algorithms against simulated servers, on the virtual
//! clock, and fails if the adaptive limit misses its goal.

mod client;
mod scenario;
mod server;
mod simulation;

use std::error::Error;

use client::Algorithm;
use scenario::{Kind, Scenario};
use simulation::{Outcome, simulate};

const USAGE: &str = "\
usage: adaptive [--seeds N] [--no-peers] [WORD]

  WORD        run only the servers whose title contains it
  --seeds     how many servers of each kind to draw (20)
  --no-peers  leave out tower-acc";

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let seeds: u64 = arguments.opt_value_from_str("--seeds")?.unwrap_or(20);
    let peers: &[Algorithm] = if arguments.contains("--no-peers") {
        &[]
    } else {
        &Algorithm::PEERS
    };
    let filter: String = arguments.opt_free_from_str()?.unwrap_or_default();
    if seeds == 0 || filter.starts_with('-') || !arguments.finish().is_empty() {
        eprintln!("{USAGE}");
        std::process::exit(2);
    }
    let is_chosen = |kind: &Kind| kind.title().to_lowercase().contains(&filter.to_lowercase());
    let kinds = Vec::from_iter(Kind::ALL.into_iter().filter(is_chosen));
    if kinds.is_empty() {
        return Err(format!("no server has {filter:?} in its title").into());
    }

    println!("Runs that met the goal: capacity used, latency, calls refused (medians)\n");
    let names = String::from_iter(peers.iter().map(|peer| format!(" {peer:?} |")));
    println!("| Server | anysem | anysem, worst of each |{names}");
    println!("|{}", " --- |".repeat(3 + peers.len()));
    let mut misses = 0;
    for kind in kinds {
        let scenarios = Vec::from_iter((0..seeds).map(|seed| Scenario::draw(kind, seed)));
        let run = |algorithm| Vec::from_iter(scenarios.iter().map(|it| simulate(it, algorithm)));
        let ours = run(Algorithm::Anysem);
        let theirs = String::from_iter(peers.iter().map(|&it| format!(" {} |", summary(&run(it)))));
        println!(
            "| {} | {} | {} |{theirs}",
            kind.title(),
            summary(&ours),
            worst(&ours)
        );
        for (scenario, outcome) in scenarios.iter().zip(&ours) {
            if !outcome.meets_goal() {
                misses += 1;
                eprintln!("missed: {outcome:.3?} on {scenario:.2?}");
            }
        }
    }
    if misses > 0 {
        return Err(format!("the adaptive limit missed its goal in {misses} runs").into());
    }
    Ok(())
}

fn summary(outcomes: &[Outcome]) -> String {
    let met = outcomes.iter().filter(|it| it.meets_goal()).count();
    format!("**{met}**: {}", at_rank(outcomes, outcomes.len() / 2))
}

fn worst(outcomes: &[Outcome]) -> Outcome {
    at_rank(outcomes, outcomes.len() - 1)
}

/// The value of each figure that has `rank` better ones before it.
fn at_rank(outcomes: &[Outcome], rank: usize) -> Outcome {
    let lowest_first = |figure: fn(&Outcome) -> f64| {
        let mut values = Vec::from_iter(outcomes.iter().map(figure));
        *values.select_nth_unstable_by(rank, f64::total_cmp).1
    };
    Outcome {
        capacity_used: -lowest_first(|it| -it.capacity_used),
        latency: lowest_first(|it| it.latency),
        refused: lowest_first(|it| it.refused),
        least_share: -lowest_first(|it| -it.least_share),
        clients: outcomes[0].clients,
    }
}
