//! A simulated server: workers behind a first-in, first-out queue.

use std::f64::consts::TAU;
use std::future::pending;
use std::time::Duration;

use anysem::{Pool, Timer};
use anysem_testkit::{Clock, ms};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::scenario::{Excess, Fault, Phase, Scenario};

const TIME_TO_REFUSE: Duration = ms(1);

pub(crate) struct Refused;

/// The calls that ended in a measured phase, but for the first count.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub(crate) served_in_warm_up: u64,
    pub(crate) served_by_client: Vec<u64>,
    pub(crate) refused: u64,
    /// Of the served calls, added up, in round trips.
    pub(crate) latency: f64,
}

impl Tally {
    pub(crate) fn served(&self) -> f64 {
        self.served_by_client.iter().sum::<u64>() as f64
    }
}

pub(crate) struct Server {
    clock: Clock,
    workers: Pool,
    sigma: f64,
    excess: Excess,
    fault: Option<(f64, Fault)>,
    state: Mutex<State>,
}

struct State {
    phase: Phase,
    rng: Rng,
    tally: Tally,
}

impl Server {
    pub(crate) fn new(clock: Clock, scenario: &Scenario) -> Self {
        let phase = scenario.phases[0];
        Self {
            clock,
            workers: Pool::new(phase.workers),
            sigma: scenario.sigma,
            excess: scenario.excess,
            fault: scenario.fault,
            state: Mutex::new(State {
                phase,
                rng: Rng::with_seed(scenario.seed),
                tally: Tally {
                    served_by_client: vec![0; scenario.floods.len()],
                    ..Tally::default()
                },
            }),
        }
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.state.lock().phase = phase;
        self.workers.set_limit(phase.workers);
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.state.lock().phase.service_time
    }

    pub(crate) fn tally(&self) -> Tally {
        self.state.lock().tally.clone()
    }

    pub(crate) async fn call(&self, client: usize) -> Result<(), Refused> {
        let arrived_at = self.clock.now();
        let is_full = self.workers.running() >= self.workers.limit();
        let strikes = |&(share, _): &(f64, Fault)| self.state.lock().rng.f64() < share;
        let fault = self.fault.filter(strikes);
        if let Some((_, Fault::Hang)) = fault {
            return pending().await;
        }
        if fault.is_some() || (is_full && matches!(self.excess, Excess::Refuse)) {
            self.clock.sleep(TIME_TO_REFUSE).await;
            let State { phase, tally, .. } = &mut *self.state.lock();
            tally.refused += u64::from(phase.is_measured);
            return Err(Refused);
        }
        let work = async { self.clock.sleep(self.draw_service_time()).await };
        self.workers.run(work).await;
        let latency = self.clock.now() - arrived_at;
        let State { phase, tally, .. } = &mut *self.state.lock();
        if phase.is_measured {
            tally.served_by_client[client] += 1;
            tally.latency += latency.div_duration_f64(phase.service_time);
        } else {
            tally.served_in_warm_up += 1;
        }
        Ok(())
    }

    fn draw_service_time(&self) -> Duration {
        let State { phase, rng, .. } = &mut *self.state.lock();
        // The Box-Muller transform, then a log-normal factor whose mean is 1.
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let mut factor = (self.sigma * normal - self.sigma * self.sigma / 2.0).exp();
        if let Excess::Thrash(share) = self.excess {
            factor *= 1.0 + share * self.workers.queued() as f64 / phase.workers as f64;
        }
        phase.service_time.mul_f64(factor)
    }
}
