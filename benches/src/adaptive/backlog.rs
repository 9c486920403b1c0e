//! The first table: an endless backlog, judged by capacity and latency, beside tower-acc.

use std::fmt;

use crate::client::Algorithm;
use crate::lowest_first;
use crate::scenario::{Kind, Scenario};
use crate::simulation::simulate;

#[derive(Clone, Copy, Debug)]
struct Outcome {
    /// Calls served, as a share of what the workers could have served.
    capacity_used: f64,
    /// The mean, as a multiple of the unloaded one.
    latency: f64,
    /// As a share of all calls.
    refused: f64,
    /// Of the served calls, the share of the client that had fewest.
    least_share: f64,
    clients: usize,
}

impl Outcome {
    fn of(scenario: &Scenario, algorithm: Algorithm) -> Self {
        let tally = simulate(scenario, algorithm);
        let measured = scenario.phases.iter().filter(|phase| phase.is_measured);
        let capacity: f64 = measured.map(|it| it.workers as f64 * it.round_trips).sum();
        let served = tally.served();
        let least = tally.served_by_client.iter().min().copied().unwrap_or(0);
        Self {
            capacity_used: served / capacity,
            latency: tally.latency / served,
            refused: tally.refused as f64 / (served + tally.refused as f64),
            least_share: least as f64 / served,
            clients: scenario.floods.len(),
        }
    }

    fn meets_goal(&self) -> bool {
        let is_starved = self.least_share < 0.25 / self.clients as f64;
        self.capacity_used >= 0.85
            && self.latency <= if self.clients == 1 { 1.6 } else { 3.0 }
            && self.refused <= 0.05
            && !is_starved
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.0}%, {:.2}x",
            100.0 * self.capacity_used,
            self.latency
        )?;
        if self.refused > 0.0 {
            write!(f, ", {:.1}% refused", 100.0 * self.refused)?;
        }
        if self.clients > 1 {
            write!(f, ", least share {:.0}%", 100.0 * self.least_share)?;
        }
        Ok(())
    }
}

/// Prints the table, and returns how many runs missed the goal.
pub(crate) fn report(kinds: &[Kind], seeds: &[u64], peers: &[Algorithm]) -> usize {
    let names = String::from_iter(peers.iter().map(|peer| format!(" {peer:?} |")));
    println!("Runs that met the goal: capacity used, latency, calls refused (medians)\n");
    println!("| Server | anysem | anysem, worst of each |{names}");
    println!("|{}", " --- |".repeat(3 + peers.len()));
    let mut misses = 0;
    for &kind in kinds {
        let scenarios = Vec::from_iter(seeds.iter().map(|&seed| Scenario::draw(kind, seed)));
        let run = |algorithm| Vec::from_iter(scenarios.iter().map(|it| Outcome::of(it, algorithm)));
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
    misses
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
    let ranked = |figure: fn(&Outcome) -> f64| lowest_first(outcomes, figure)[rank];
    Outcome {
        capacity_used: -ranked(|it| -it.capacity_used),
        latency: ranked(|it| it.latency),
        refused: ranked(|it| it.refused),
        least_share: -ranked(|it| -it.least_share),
        clients: outcomes[0].clients,
    }
}
