//! Seeded histories of three processes in bad weather. No limit may be passed, and once the weather
//! clears every job must end and nothing stay taken.
//!
//! `SEEDS=5000 cargo test --release -p anysem --test limiter fleet::histories` runs more.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anysem::{Error, KeyLimits, Limiter, Rate, Timer, timeout};
use anysem_testkit::{Clock, ms, secs};
use fastrand::Rng;

use super::fullest_window;
use super::network::{CALM, Fleet, Weather};
use super::server::LEASE;
use crate::support::{STEADY, for_each_seed};

const KEYS: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Bounds {
    limit: usize,
    rate: Rate,
}

impl Bounds {
    fn random(rng: &mut Rng, size: u32) -> Self {
        let rate = Rate::per(rng.u32(size..size * 10), ms(rng.u64(300..3000)));
        Self {
            limit: rng.usize(2..size as usize),
            rate: rng.choice([rate, rate.burst(5), rate.unpaced()]).unwrap(),
        }
    }
}

#[derive(Clone, Copy)]
struct Work {
    key: usize,
    weight: usize,
    used: u32,
    takes: Duration,
    fails: bool,
}

/// What all processes really do, in the whole fleet (the last) and under each key.
struct Truth {
    clock: Clock,
    bounds: [Bounds; KEYS + 1],
    slots: [Cell<usize>; KEYS + 1],
    starts: [RefCell<Vec<(Duration, u64)>>; KEYS + 1],
}

struct Running<'a>(&'a Truth, Work);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        for scope in [self.1.key, KEYS] {
            self.0.slots[scope].set(self.0.slots[scope].get() - self.1.weight);
        }
    }
}

impl Truth {
    async fn attempt(self: Rc<Self>, work: Work) -> Result<(), ()> {
        let _running = Running(&self, work);
        for scope in [work.key, KEYS] {
            self.slots[scope].set(self.slots[scope].get() + work.weight);
            assert!(
                self.slots[scope].get() <= self.bounds[scope].limit,
                "too many slots in {scope}"
            );
            self.starts[scope]
                .borrow_mut()
                .push((self.clock.now(), work.used.into()));
        }
        self.clock.sleep(work.takes).await;
        if work.fails { Err(()) } else { Ok(()) }
    }
}

fn submit(fleet: &Fleet, process: usize, limiter: &Limiter, truth: &Rc<Truth>, rng: &mut Rng) {
    let work = Work {
        key: rng.usize(..KEYS),
        weight: rng.choice([1, 1, 2]).unwrap(),
        used: rng.u32(0..=2),
        takes: ms(rng.choice([0, 5, 50, 50, 300, 15_000]).unwrap()).mul_f64(rng.f64()),
        fails: rng.u8(..8) == 0,
    };
    let Bounds { limit, rate } = truth.bounds[work.key];
    let (plan, truth) = (KeyLimits::new().limit(limit).rate(rate), Rc::clone(truth));
    let patience = [ms(rng.u64(..20)), secs(3), Duration::MAX][rng.usize(..3)];
    macro_rules! spawn {
        ($call:expr) => {{
            let call = $call
                .key(work.key)
                .key_limits(&plan)
                .weight(work.weight)
                .priority(rng.i8(0..2));
            let call = call
                .cost(work.used + rng.u32(..3))
                .feedback(move |_: &Result<(), Error<()>>, it| it.used("rate", work.used));
            fleet.spawn_in(process, timeout(fleet.clock().clone(), patience, call));
        }};
    }
    match rng.u8(..6) {
        0 => spawn!(limiter.map(0..rng.u8(..20), move |_, _| Rc::clone(&truth).attempt(work))),
        _ => spawn!(limiter.run(move |_| Rc::clone(&truth).attempt(work))),
    }
}

#[test]
fn no_weather_lets_a_fleet_pass_a_limit_or_keeps_it_from_recovering() {
    let (succeeded, lost) = (Cell::new(0), Cell::new(0));
    for_each_seed(60, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let weather = Weather {
            delay: ms(rng.choice([1, 10, 200]).unwrap()),
            lost: rng.choice([0.0, 0.02, 0.3]).unwrap(),
            repeated: rng.choice([0.0, 0.2]).unwrap(),
        };
        let (fleet, bounds) = (
            Fleet::new(seed, weather),
            [4, 4, 4, 10].map(|size| Bounds::random(rng, size)),
        );
        let (Bounds { limit, rate }, max_queue) = (bounds[KEYS], rng.choice([0, 5, 1000]).unwrap());
        let limiters = fleet.start::<3>(|it| {
            it.limit(limit)
                .rate(rate)
                .max_queue(max_queue)
                .retry(STEADY.retries(seed as u32 % 3))
        });
        let (slots, starts) = Default::default();
        let truth = Rc::new(Truth {
            clock: fleet.clock().clone(),
            bounds,
            slots,
            starts,
        });

        for _ in 0..200 {
            let process = rng.usize(..3);
            let limiter = &limiters[process];
            match rng.u8(..100) {
                0..3 => fleet.process(process).is_cut_off.set(true),
                3..12 => fleet.process(process).is_cut_off.set(false),
                12 => fleet.run_for(LEASE.mul_f64(1.5 * rng.f64())),
                13 => limiter.pause_for(ms(rng.u64(..2000))),
                14 => limiter.pause_key_for(rng.usize(..KEYS), ms(rng.u64(..2000))),
                15 => limiter.cancel_pause_for(),
                16 => limiter.clear(),
                17..50 => fleet.run_for(ms(300).mul_f64(rng.f64().powi(3))),
                _ => submit(&fleet, process, limiter, &truth, rng),
            }
        }
        fleet.weather.set(CALM);
        (0..3).for_each(|process| fleet.process(process).is_cut_off.set(false));
        for limiter in &limiters {
            let idle =
                fleet
                    .executor
                    .block_on(timeout(fleet.clock(), secs(3000), limiter.wait_idle()));
            assert!(idle.is_ok(), "stranded: {limiter:?}");
            let totals = limiter.stats().totals;
            succeeded.set(succeeded.get() + totals.succeeded);
            lost.set(lost.get() + totals.lease_lost);
        }
        fleet.run_for(secs(16));
        assert!(fleet.server.borrow().is_at_rest());
        fleet.run_for(secs(300));
        assert!(limiters.iter().all(|it| it.stats().keys == 0));
        for (starts, Bounds { rate, .. }) in truth.starts.iter().zip(bounds) {
            assert!(fullest_window(&starts.borrow(), rate.period()) <= rate.window_limit());
        }
    });
    assert!(succeeded.get() > 1000 && lost.get() > 0);
}
