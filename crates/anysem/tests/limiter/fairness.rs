//! Keys divide the bottleneck by their shares.

use std::sync::{Arc, Mutex};

use anysem::limiter::Builder;
use anysem::{Limiter, Rate, Spawn, Timer};
use anysem_testkit::{Clock, Executor, ms, secs};
use fastrand::Rng;
use futures_util::FutureExt;

use crate::support::{Outcome, poll_once, waiting};

#[derive(Clone, Copy, Debug)]
struct Tenant {
    share: u32,
    /// The mean length of its jobs.
    millis: u64,
    tokens: u32,
    weight: usize,
    /// How many jobs it has queued or running at all times.
    callers: usize,
    begins_at: u64,
}

const BUSY: Tenant = Tenant {
    share: 1,
    millis: 100,
    tokens: 1,
    weight: 1,
    callers: 20,
    begins_at: 0,
};

#[derive(Clone, Copy)]
struct Start {
    tenant: usize,
    at: u64,
    millis: u64,
}

struct Service {
    executor: Executor,
    clock: Clock,
    limiter: Limiter,
    tenants: Vec<Tenant>,
    starts: Arc<Mutex<Vec<Start>>>,
    _callers: Vec<<Executor as Spawn>::Task<()>>,
}

impl Service {
    fn new(policies: impl FnOnce(Builder) -> Builder, tenants: &[Tenant]) -> Self {
        let executor = Executor::new();
        let (clock, starts) = (executor.clock(), Arc::<Mutex<Vec<_>>>::default());
        let limiter = policies(Limiter::builder(clock.clone())).build();
        let mut callers = Vec::new();
        for (key, &tenant) in tenants.iter().enumerate() {
            for _ in 0..tenant.callers {
                let (clock, limiter, starts) = (clock.clone(), limiter.clone(), starts.clone());
                let mut rng = Rng::with_seed(callers.len() as u64);
                callers.push(executor.spawn(async move {
                    clock.sleep(ms(tenant.begins_at)).await;
                    loop {
                        let millis = rng.u64(tenant.millis / 2..=tenant.millis * 3 / 2);
                        let run = limiter.run_once(async {
                            let at = clock.now().as_millis() as u64;
                            starts.lock().unwrap().push(Start {
                                tenant: key,
                                at,
                                millis,
                            });
                            clock.sleep(ms(millis)).await;
                            Outcome::Ok(0)
                        });
                        let run = run.key(key).share(tenant.share).weight(tenant.weight);
                        run.cost(tenant.tokens).await.unwrap();
                    }
                }));
            }
        }
        Self {
            executor,
            clock,
            limiter,
            tenants: tenants.to_vec(),
            starts,
            _callers: callers,
        }
    }

    fn run_until(&self, millis: u64) {
        self.executor
            .block_on(self.clock.sleep(ms(millis) - self.clock.now()));
    }

    /// Each tenant's part of the sum of `amount`, in per cent.
    fn parts(&self, until: u64, amount: impl Fn(&Start, &Tenant) -> u64) -> Vec<f64> {
        self.run_until(until);
        let mut sums = vec![0.0; self.tenants.len()];
        for start in self.starts.lock().unwrap().iter() {
            sums[start.tenant] += amount(start, &self.tenants[start.tenant]) as f64;
        }
        sums.iter()
            .map(|sum| 100.0 * sum / sums.iter().sum::<f64>())
            .collect()
    }

    fn parts_of_slot_time(&self, from: u64, until: u64) -> Vec<f64> {
        self.parts(until, |start, tenant| {
            let held = (start.at + start.millis)
                .min(until)
                .saturating_sub(start.at.max(from));
            held * tenant.weight as u64
        })
    }

    fn parts_of_tokens(&self, from: u64, until: u64) -> Vec<f64> {
        self.parts(until, |start, tenant| {
            u64::from(start.at >= from) * u64::from(tenant.tokens)
        })
    }

    #[track_caller]
    fn assert_by_shares(&self, parts: &[f64]) {
        let all: u32 = self.tenants.iter().map(|tenant| tenant.share).sum();
        let due: Vec<_> = self
            .tenants
            .iter()
            .map(|it| 100.0 * f64::from(it.share) / f64::from(all))
            .collect();
        assert_near(parts, &due);
    }
}

#[track_caller]
fn assert_near(parts: &[f64], due: &[f64]) {
    println!("{parts:.1?} against {due:.1?}");
    assert!(
        parts
            .iter()
            .zip(due)
            .all(|(part, due)| (part - due).abs() <= 5.0)
    );
}

/// For each tenant, its share and the length of its jobs.
const MIXES: [&[(u32, u64)]; 5] = [
    &[(1, 100), (1, 100)],
    &[(9, 100), (1, 100)],
    &[(1, 40), (1, 800)],
    &[(1, 40), (3, 800)],
    &[(5, 40), (3, 200), (2, 800)],
];

#[test]
fn slots_are_divided_by_time_held_at_a_limit_of_two_as_at_two_hundred() {
    for (limit, until) in [(2, 100_000), (20, 15_000), (200, 4000)] {
        for mix in MIXES {
            let tenant = |&(share, millis)| Tenant {
                share,
                millis,
                callers: limit + 5,
                ..BUSY
            };
            let tenants: Vec<_> = mix.iter().map(tenant).collect();
            let service = Service::new(|builder| builder.limit(limit), &tenants);
            service.assert_by_shares(&service.parts_of_slot_time(0, until));
        }
    }
}

#[test]
fn heavy_jobs_buy_no_larger_part() {
    let service = Service::new(
        |builder| builder.limit(8),
        &[BUSY, Tenant { weight: 4, ..BUSY }],
    );
    service.assert_by_shares(&service.parts_of_slot_time(0, 20_000));
}

#[test]
fn a_quota_that_is_the_bottleneck_is_divided_by_tokens() {
    let tenants = [
        Tenant {
            share: 3,
            tokens: 2,
            ..BUSY
        },
        Tenant {
            tokens: 9,
            millis: 10,
            ..BUSY
        },
    ];
    for rate in [Rate::per_second(30), Rate::per_second(30).unpaced()] {
        for limit in [2, 200] {
            let service = Service::new(|builder| builder.limit(limit).rate(rate), &tenants);
            service.assert_by_shares(&service.parts_of_tokens(0, 60_000));
        }
    }
}

#[test]
fn slots_are_divided_by_time_although_an_ample_rate_paces_the_starts() {
    let tenants = [
        Tenant { millis: 40, ..BUSY },
        Tenant {
            millis: 800,
            tokens: 3,
            ..BUSY
        },
    ];
    let service = Service::new(
        |builder| builder.limit(4).rate(Rate::per_second(500)),
        &tenants,
    );
    service.assert_by_shares(&service.parts_of_slot_time(0, 60_000));
}

#[test]
fn the_division_follows_the_bottleneck_when_it_moves() {
    let tenants = [
        Tenant {
            millis: 40,
            tokens: 4,
            ..BUSY
        },
        Tenant {
            millis: 400,
            ..BUSY
        },
    ];
    let service = Service::new(
        |builder| builder.limit(4).rate(Rate::per_second(9000)),
        &tenants,
    );
    service.assert_by_shares(&service.parts_of_slot_time(0, 20_000));
    service.limiter.set_rate(Rate::per_second(8));
    service.assert_by_shares(&service.parts_of_tokens(30_000, 90_000));
    service.limiter.set_rate(Rate::per_second(9000));
    service.assert_by_shares(&service.parts_of_slot_time(100_000, 120_000));
}

#[test]
fn what_one_key_leaves_unused_goes_to_the_others_by_their_shares() {
    let modest = Tenant {
        share: 50,
        callers: 2,
        ..BUSY
    };
    let service = Service::new(
        |builder| builder.limit(10),
        &[modest, Tenant { share: 3, ..BUSY }, BUSY],
    );
    assert_near(&service.parts_of_slot_time(0, 20_000), &[20.0, 60.0, 20.0]);
    assert_eq!(service.limiter.running(), 10);
}

#[test]
fn a_key_that_rests_for_an_hour_has_banked_nothing() {
    let slow = Tenant {
        millis: 1000,
        ..BUSY
    };
    let service = Service::new(
        |builder| builder.limit(2),
        &[
            slow,
            Tenant {
                begins_at: 3_600_000,
                ..slow
            },
        ],
    );
    service.assert_by_shares(&service.parts_of_slot_time(3_600_000, 3_630_000));
}

#[test]
fn a_quiet_keys_job_gets_the_next_free_slot() {
    let tenants = [
        Tenant { share: 9, ..BUSY },
        BUSY,
        Tenant { millis: 20, ..BUSY },
    ];
    let service = Service::new(|builder| builder.limit(4), &tenants);
    for second in 1..20 {
        service.run_until(second * 1000);
        service.executor.run_until_stalled();
        let starts = || service.starts.lock().unwrap().len();
        let (before, asked_at) = (starts(), service.clock.now());
        let quiet = service.limiter.run_once(async {
            let started_at = service.clock.now();
            let mut others = service.starts.lock().unwrap()[before..].to_vec();
            others.retain(|other| ms(other.at) < started_at);
            service.clock.sleep(ms(50)).await;
            Outcome::Ok(others.len() as u64)
        });
        assert_eq!(
            service.executor.block_on(quiet.key("quiet")),
            Ok(0),
            "{asked_at:?}"
        );
    }
}

#[test]
fn a_stream_of_new_keys_does_not_starve_a_key_that_stays() {
    let service = Service::new(|builder| builder.limit(2), &[BUSY]);
    let visitor = |first: u64| {
        let (limiter, clock) = (service.limiter.clone(), service.clock.clone());
        service.executor.spawn(async move {
            for key in first.. {
                let slot = limiter.acquire().key(("new", key)).await;
                clock.sleep(ms(100)).await;
                drop(slot);
            }
        })
    };
    let _visitors = [0, 1 << 20, 2 << 20].map(visitor);
    service.run_until(60_000);
    let starts = service.starts.lock().unwrap();
    let held: u64 = starts.iter().map(|start| start.millis).sum();
    assert_near(&[held as f64 / 1200.0], &[25.0]);
}

#[test]
fn a_job_that_is_still_running_counts_against_its_key() {
    let clock = Clock::new();
    let limiter = Limiter::builder(clock.clone()).limit(2).build();
    let call = |share: u32| limiter.acquire().key(share).share(share);
    let [_running, ending] = [1, 2].map(|it| call(it).now_or_never());
    let [_over_its_share, mut next] = [1, 2].map(|it| waiting(call(it)));
    clock.advance(secs(10));
    drop(ending);
    assert!(poll_once(&mut next).is_ready());
}

#[test]
fn no_key_takes_the_slots_that_stand_idle_for_a_heavy_job() {
    let limiter = Limiter::builder(Clock::new()).limit(2).build();
    let running = limiter.acquire().key("a").now_or_never();
    let mut heavy = waiting(limiter.acquire().key("a").weight(2));
    let _newcomer = waiting(limiter.acquire().key("b"));
    drop(running);
    assert!(poll_once(&mut heavy).is_ready());
}

#[test]
fn an_idle_keys_debt_is_kept_for_as_long_as_the_others_need_to_catch_up() {
    let clock = Clock::new();
    let limiter = Limiter::builder(clock.clone()).limit(1).build();
    let slot = limiter.acquire().key("a").now_or_never();
    let other = waiting(limiter.acquire());
    clock.advance(secs(10));
    drop((slot, other));
    let keys_after = |seconds| {
        clock.advance(secs(seconds));
        limiter.stats().keys
    };
    assert_eq!([15, 10].map(keys_after), [1, 0]);
}
