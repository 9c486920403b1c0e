//! The second table: random arrivals and stray faults from a cold start, judged by what the best
//! fixed limit serves.

use crate::client::{Algorithm, MAX_LIMIT};
use crate::lowest_first;
use crate::scenario::{Excess, Fault, Kind, Phase, Scenario, Waiting};
use crate::server::Tally;
use crate::simulation::simulate;

/// In round trips.
const WARM_UP: f64 = 100.0;

/// The fixed limits that are tried, as multiples of the server's workers.
const MULTIPLES: [f64; 5] = [1.0, 1.5, 2.0, 4.0, 16.0];

#[derive(Clone, Copy)]
pub(crate) enum Trial {
    Arrivals(f64, Waiting),
    Faults(f64, Fault),
}

impl Trial {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let ways = [Waiting::NoQueue, Waiting::ShortQueue, Waiting::Deadlines];
        let arrivals = [0.5, 0.95, 2.0].map(|load| ways.map(|way| Self::Arrivals(load, way)));
        let faults = [Fault::Hang, Fault::Refuse].map(|fault| Self::Faults(0.05, fault));
        arrivals.into_iter().flatten().chain(faults)
    }

    pub(crate) fn title(self) -> String {
        let (share, rest) = match self {
            Self::Arrivals(load, Waiting::NoQueue) => (load, "load, no queue"),
            Self::Arrivals(load, Waiting::ShortQueue) => (load, "load, short queue"),
            Self::Arrivals(load, Waiting::Deadlines) => (load, "load, deadlines"),
            Self::Faults(share, Fault::Hang) => (share, "of calls hang"),
            Self::Faults(share, Fault::Refuse) => (share, "of calls get 429"),
        };
        format!("{:.0}% {rest}", 100.0 * share)
    }

    /// The least share of what the best fixed limit serves, and over how many round trips.
    fn goal(self) -> (f64, f64) {
        match self {
            Self::Arrivals(..) => (0.9, 200.0),
            Self::Faults(..) => (0.7, 1000.0),
        }
    }

    fn scenario(self, seed: u64) -> Scenario {
        // Without its one trait, this kind is a plain server.
        let mut scenario = Scenario {
            excess: Excess::Queue,
            ..Scenario::draw(Kind::Refusing, seed)
        };
        let server = scenario.phases[0];
        let phase = |(round_trips, is_measured)| Phase {
            round_trips,
            is_measured,
            ..server
        };
        scenario.phases = [(WARM_UP, false), (self.goal().1, true)].map(phase).into();
        match self {
            Self::Arrivals(load, waiting) => scenario.arrivals = Some((load, waiting)),
            Self::Faults(share, fault) => scenario.fault = Some((share, fault)),
        }
        scenario
    }
}

/// The first two are shares of what the best fixed limit served in the same time.
#[derive(Debug)]
struct Outcome {
    served: f64,
    served_in_warm_up: f64,
    /// The mean time in the server, as a multiple of the unloaded one.
    latency: f64,
}

impl Outcome {
    fn of(scenario: &Scenario) -> Self {
        let workers = scenario.phases[0].workers as f64;
        let mut limits = Vec::from(MULTIPLES.map(|it| MAX_LIMIT.min((it * workers) as usize)));
        limits.dedup();
        let fixed = limits
            .iter()
            .map(|&limit| simulate(scenario, Algorithm::Fixed(limit)));
        let (fixed, ours) = (Vec::from_iter(fixed), simulate(scenario, Algorithm::Anysem));
        let share =
            |count: fn(&Tally) -> f64| count(&ours) / lowest_first(&fixed, count)[fixed.len() - 1];
        Self {
            served: share(Tally::served),
            served_in_warm_up: share(|it| it.served_in_warm_up as f64),
            latency: ours.latency / ours.served(),
        }
    }
}

/// Prints the table, and returns how many runs missed the goal.
pub(crate) fn report(trials: &[Trial], seeds: &[u64]) -> usize {
    println!("\nCalls served, as a share of the best fixed limit's: median (worst)\n");
    println!(
        "| Traffic | Met the goal | After {WARM_UP} round trips | In the first {WARM_UP} | Latency |"
    );
    println!("|{}", " --- |".repeat(5));
    let mut misses = 0;
    for trial in trials {
        let (mut outcomes, mut met) = (Vec::new(), 0);
        for scenario in seeds.iter().map(|&seed| trial.scenario(seed)) {
            let outcome = Outcome::of(&scenario);
            if outcome.served >= trial.goal().0 {
                met += 1;
            } else {
                eprintln!("missed: {outcome:.3?} on {scenario:.2?}");
            }
            outcomes.push(outcome);
        }
        misses += seeds.len() - met;
        let (middle, last) = (seeds.len() / 2, seeds.len() - 1);
        let percent = |figure| {
            let shares = lowest_first(&outcomes, figure);
            format!(
                "{:.0}% ({:.0}%)",
                100.0 * shares[last - middle],
                100.0 * shares[0]
            )
        };
        let (after, first) = (percent(|it| it.served), percent(|it| it.served_in_warm_up));
        let latencies = lowest_first(&outcomes, |it| it.latency);
        let latency = format!("{:.2}x ({:.2}x)", latencies[middle], latencies[last]);
        println!(
            "| {} | **{met}** | {after} | {first} | {latency} |",
            trial.title()
        );
    }
    misses
}
