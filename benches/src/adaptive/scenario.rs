//! The kinds of server, and the numbers that a seed draws for each.

use std::time::Duration;

use fastrand::Rng;

/// In round trips, as are all spans here. A round trip is the mean service time of the moment.
const WARM_UP: f64 = 250.0;
const MEASURED: f64 = 1000.0;
const QUIET: f64 = 10_000.0;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Even,
    HeavyTailed,
    ChangingCapacity,
    Slower,
    Refusing,
    Thrashing,
    Flood,
    Shared,
}

impl Kind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Even,
        Self::HeavyTailed,
        Self::ChangingCapacity,
        Self::Slower,
        Self::Refusing,
        Self::Thrashing,
        Self::Flood,
        Self::Shared,
    ];

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Even => "Even service times",
            Self::HeavyTailed => "Heavy-tailed service times",
            Self::ChangingCapacity => "Capacity falls, then rises",
            Self::Slower => "Four times slower for good",
            Self::Refusing => "Refuses beyond capacity",
            Self::Thrashing => "Does less when asked more",
            Self::Flood => "Quiet, then a flood",
            Self::Shared => "Shared by four limiters",
        }
    }
}

/// A span of time in which the server does not change.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    pub(crate) workers: usize,
    pub(crate) service_time: Duration,
    pub(crate) round_trips: f64,
    pub(crate) is_measured: bool,
}

/// What a server does with more calls than it has workers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Excess {
    Queue,
    Refuse,
    /// Queues them, and service takes longer by this share for each queued call per worker.
    Thrash(f64),
}

/// What befalls a share of the calls, whatever the load. They take no worker.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Hang,
    Refuse,
}

/// Where a call waits that the limit holds back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Waiting {
    NoQueue,
    /// As many calls may wait as the server has workers.
    ShortQueue,
    /// The queue has no bound, but callers hang up after about the scenario's `timeout`.
    Deadlines,
}

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) seed: u64,
    pub(crate) phases: Vec<Phase>,
    /// Of the log-normal service times.
    pub(crate) sigma: f64,
    pub(crate) excess: Excess,
    /// When each client begins to have more work than it can start.
    pub(crate) floods: Vec<Duration>,
    /// Until its flood, the first client makes a call now and then.
    pub(crate) trickles: bool,
    /// In place of a flood, calls come at random, at this share of the server's capacity.
    pub(crate) arrivals: Option<(f64, Waiting)>,
    pub(crate) fault: Option<(f64, Fault)>,
    /// For attempts if some hang, and for callers that have deadlines.
    pub(crate) timeout: Duration,
}

impl Scenario {
    /// Seeds 0 and 1 take the fewest and the most workers, with the widest spread of service times.
    pub(crate) fn draw(kind: Kind, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed << 8 | kind as u64);
        let mut between = |low: f64, high: f64| low + (high - low) * rng.f64();
        let fewest: f64 = match kind {
            Kind::ChangingCapacity | Kind::Shared => 10.0,
            _ => 2.0,
        };
        let (narrowest, widest) = match kind {
            Kind::Even => (0.0, 0.1),
            Kind::HeavyTailed => (0.5, 1.0),
            _ => (0.0, 0.5),
        };
        let (workers, sigma) = match seed {
            0 => (fewest, widest),
            1 => (500.0, widest),
            _ => (
                between(fewest.ln(), 500_f64.ln()).exp(),
                between(narrowest, widest),
            ),
        };
        let workers = workers.round() as usize;
        let service_time = Duration::from_secs_f64(between(0.02_f64.ln(), 3_f64.ln()).exp());
        let measured = |workers, service_time, round_trips| Phase {
            workers,
            service_time,
            round_trips,
            is_measured: true,
        };
        let mut warm_up = Phase {
            is_measured: false,
            ..measured(workers, service_time, WARM_UP)
        };
        let mut phases = vec![measured(workers, service_time, MEASURED)];
        let (mut excess, mut floods) = (Excess::Queue, vec![Duration::ZERO]);
        match kind {
            Kind::Even | Kind::HeavyTailed => {}
            Kind::ChangingCapacity => {
                let (before, during) = (between(50.0, 200.0), between(300.0, 450.0));
                let more = (workers as f64 * between(1.2, 1.8)) as usize;
                phases = vec![
                    measured(workers, service_time, before),
                    measured(workers / 5, service_time, during),
                    measured(more, service_time, MEASURED - before - during),
                ];
            }
            Kind::Slower => {
                let before = between(50.0, 200.0);
                phases = vec![
                    measured(workers, service_time, before),
                    measured(workers, service_time * 4, MEASURED - before),
                ];
            }
            Kind::Refusing => excess = Excess::Refuse,
            Kind::Thrashing => excess = Excess::Thrash(between(0.2, 1.0)),
            Kind::Flood => {
                warm_up.round_trips = QUIET;
                floods = vec![service_time.mul_f64(QUIET)];
            }
            Kind::Shared => {
                let mut start = 0.0;
                for _ in 1..4 {
                    start += between(20.0, 150.0);
                    floods.push(service_time.mul_f64(start));
                }
                warm_up.round_trips += start;
            }
        }
        phases.insert(0, warm_up);
        Self {
            seed,
            phases,
            sigma,
            excess,
            floods,
            trickles: matches!(kind, Kind::Flood),
            arrivals: None,
            fault: None,
            timeout: service_time.mul_f64(between(8.0, 30.0)),
        }
    }
}
