//! One run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anysem::{Spawn, Timer, timeout};
use anysem_testkit::Executor;
use fastrand::Rng;
use smol::Task;

use crate::client::{Algorithm, Client, MAX_LIMIT};
use crate::scenario::{Scenario, Waiting};
use crate::server::{Server, Tally};

/// Each client has this many tasks that call in a loop, so some always wait for a slot.
const CALLERS: usize = MAX_LIMIT + 200;

pub(crate) fn simulate(scenario: &Scenario, algorithm: Algorithm) -> Tally {
    let executor = Executor::new();
    let clock = executor.clock();
    let server = Arc::new(Server::new(clock.clone(), scenario));
    let mut callers = Vec::new();
    for (number, &flood) in scenario.floods.iter().enumerate() {
        let client = Client::new(
            number,
            clock.clone(),
            Arc::clone(&server),
            scenario,
            algorithm,
        );
        let client = Arc::new(client);
        if let Some((load, waiting)) = scenario.arrivals {
            let arrivals = arrive(executor.clone(), client, scenario.clone(), load, waiting);
            callers.push(executor.spawn(arrivals));
            continue;
        }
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

    for &phase in &scenario.phases {
        server.enter(phase);
        executor.block_on(clock.sleep(phase.service_time.mul_f64(phase.round_trips)));
    }
    let tally = server.tally();
    // A cancelled task is freed when the executor next comes to it.
    drop(callers);
    executor.run_until_stalled();
    tally
}

/// Every algorithm meets the same arrivals.
async fn arrive(
    executor: Executor,
    client: Arc<Client>,
    scenario: Scenario,
    load: f64,
    waiting: Waiting,
) {
    let (clock, mut rng) = (executor.clock(), Rng::with_seed(!scenario.seed));
    let server = scenario.phases[0];
    let mean_gap = server.service_time.div_f64(load * server.workers as f64);
    let mut calls = VecDeque::<Task<_>>::new();
    loop {
        clock.sleep(mean_gap.mul_f64(-(1.0 - rng.f64()).ln())).await;
        let patience = match waiting {
            Waiting::Deadlines => scenario.timeout.mul_f64(0.5 + rng.f64()),
            Waiting::NoQueue | Waiting::ShortQueue => Duration::MAX,
        };
        let (client, clock) = (Arc::clone(&client), clock.clone());
        calls.push_back(executor.spawn(async move {
            let _ = timeout(clock, patience, client.call()).await;
        }));
        while calls.front().is_some_and(Task::is_finished) {
            calls.pop_front();
        }
    }
}
