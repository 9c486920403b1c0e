//! One run, and the goal that it is judged by.

use std::fmt;
use std::sync::Arc;

use anysem::{Spawn, Timer};
use anysem_testkit::Executor;

use crate::client::{Algorithm, Client, MAX_LIMIT};
use crate::scenario::Scenario;
use crate::server::Server;

/// Each client has this many tasks that call in a loop, so some always wait for a slot.
const CALLERS: usize = MAX_LIMIT + 200;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    /// Calls served, as a share of what the workers could have served.
    pub(crate) capacity_used: f64,
    /// The mean, as a multiple of the unloaded one.
    pub(crate) latency: f64,
    /// As a share of all calls.
    pub(crate) refused: f64,
    /// Of the served calls, the share of the client that had fewest.
    pub(crate) least_share: f64,
    pub(crate) clients: usize,
}

impl Outcome {
    pub(crate) fn meets_goal(&self) -> bool {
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

pub(crate) fn simulate(scenario: &Scenario, algorithm: Algorithm) -> Outcome {
    let executor = Executor::new();
    let clock = executor.clock();
    let server = Arc::new(Server::new(clock.clone(), scenario));
    let mut callers = Vec::new();
    for (number, &flood) in scenario.floods.iter().enumerate() {
        let client = Arc::new(Client::new(
            number,
            clock.clone(),
            Arc::clone(&server),
            algorithm,
        ));
        for caller in 0..CALLERS {
            let (client, clock) = (Arc::clone(&client), clock.clone());
            let trickles = scenario.trickles && caller == 0;
            let gap = server.round_trip() * 10;
            callers.push(executor.spawn(async move {
                while trickles && clock.now() < flood {
                    client.call().await;
                    clock.sleep(gap).await;
                }
                clock.sleep(flood.saturating_sub(clock.now())).await;
                loop {
                    client.call().await;
                }
            }));
        }
    }

    let mut capacity = 0.0;
    for &phase in &scenario.phases {
        server.enter(phase);
        executor.block_on(clock.sleep(phase.service_time.mul_f64(phase.round_trips)));
        if phase.is_measured {
            capacity += phase.workers as f64 * phase.round_trips;
        }
    }
    let tally = server.tally();
    // A cancelled task is freed when the executor next comes to it.
    drop(callers);
    executor.run_until_stalled();

    let served = tally.served_by_client.iter().sum::<u64>() as f64;
    let least = tally.served_by_client.iter().min().copied().unwrap_or(0);
    Outcome {
        capacity_used: served / capacity,
        latency: tally.latency / served,
        refused: tally.refused as f64 / (served + tally.refused as f64),
        least_share: least as f64 / served,
        clients: scenario.floods.len(),
    }
}
