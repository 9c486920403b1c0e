//! Seeded histories, checked against a plain count of every window.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anysem::{Rate, Spawn, Timer};
use anysem_testkit::{ms, secs};
use fastrand::Rng;

use crate::rate::Bench;

type Start = (Duration, u32);

fn fullest_window(starts: &[Start], length: Duration) -> u64 {
    let cost_from = |first: usize| {
        let end = starts[first].0 + length;
        let inside = starts[first..].iter().take_while(|(at, _)| *at < end);
        inside.map(|(_, cost)| u64::from(*cost)).sum()
    };
    (0..starts.len()).map(cost_from).max().unwrap()
}

/// Up to four callers that rest, give up, try without waiting and spend anything that can fit.
fn random_history(bench: &Bench, rng: &mut Rng) -> Vec<Start> {
    let rate = bench.limiter.rate();
    let highest_cost = rng
        .choice([1, 3, u32::MAX])
        .unwrap()
        .min(rate.window_limit() as u32);
    let starts = Arc::new(Mutex::new(Vec::new()));
    let callers = Vec::from_iter((0..rng.u8(1..=4)).map(|_| {
        let (limiter, clock) = (bench.limiter.clone(), bench.clock.clone());
        let (starts, mut rng) = (starts.clone(), rng.fork());
        bench.executor.spawn(async move {
            for _ in 0..100 {
                let cost = if rng.bool() {
                    1
                } else {
                    rng.u32(1..=highest_cost)
                };
                let a_while = rate.period().mul_f64(rng.f64().powi(2) * 1.5);
                let acquire = limiter.acquire_many(cost);
                let started = match rng.u8(..40) {
                    0 => {
                        clock.sleep(a_while).await;
                        false
                    }
                    1 => {
                        // A stall: the others wake late.
                        clock.advance(a_while);
                        false
                    }
                    2..5 => anysem::timeout(clock.clone(), a_while, acquire)
                        .await
                        .is_ok(),
                    5..8 => limiter.try_acquire_many(cost).unwrap(),
                    _ => acquire.await.is_ok(),
                };
                if started {
                    starts.lock().unwrap().push((clock.now(), cost));
                }
            }
        })
    }));
    callers
        .into_iter()
        .for_each(|caller| bench.executor.block_on(caller));
    starts.lock().unwrap().clone()
}

#[test]
fn no_window_is_ever_overfull() {
    let mut filled = 0;
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (tokens, period) = (rng.u32(1..80), ms(rng.u64(1..2000)));
        let burst = if rng.bool() { 1 } else { rng.u32(1..100) };
        let tick = ms(rng.choice([0, 1, 16, 250]).unwrap());
        let rate = Rate::per(tokens, period).burst(burst);
        let (rate, limit) = match seed % 4 {
            0 => (rate.unpaced(), u64::from(tokens)),
            _ => (rate, u64::from(tokens + burst - 1)),
        };
        let bench = Bench::with_tick(rate, tick);

        let fullest = fullest_window(&random_history(&bench, &mut rng), period);
        assert!(fullest <= limit, "seed {seed}: {fullest} > {limit}");
        filled += u32::from(fullest == limit);
    }
    assert!(filled > 200, "only {filled} histories reached the limit");
}

#[test]
fn no_window_is_overfull_after_a_change_of_rate() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let bench = Bench::with_tick(Rate::per_second(rng.u32(1..80)), ms(rng.u64(..20)));
        let mut history = random_history(&bench, &mut rng);
        let (tokens, period) = (rng.u32(1..80), ms(rng.u64(1..=1000)));
        bench.limiter.set_rate(Rate::per(tokens, period));
        for (at, cost) in random_history(&bench, &mut rng) {
            history.push((at, cost));
            history.retain(|(earlier, _)| *earlier + period > at);
            let held: u32 = history.iter().map(|(_, cost)| cost).sum();
            assert!(held <= tokens, "seed {seed}: {held} > {tokens}");
        }
    }
}

#[test]
fn a_coarse_timer_costs_about_a_tick_a_period() {
    const PERIODS: u32 = 6;
    for (tokens, burst) in [(7, 1), (700, 1), (10_000, 1), (10_000, 4)] {
        for tick in [ms(1), Duration::from_micros(15_625), ms(70)] {
            let bench = Bench::with_tick(Rate::per_second(tokens).burst(burst), tick);
            let starts = bench.starts((0..tokens * PERIODS).map(|_| 1));
            let took = *starts.last().unwrap();
            assert!(
                took <= (secs(1) + tick * 5 / 4) * PERIODS,
                "{tokens}/s, tick {tick:?}: {took:?}"
            );

            let limit = (tokens + burst - 1) as usize;
            assert!(
                starts
                    .windows(limit + 1)
                    .all(|run| run[limit] - run[0] >= secs(1))
            );
        }
    }
}

#[test]
fn mixed_costs_use_nearly_all_of_the_rate() {
    let mut rng = Rng::with_seed(0);
    for highest_cost in [10, 100, 500] {
        let costs = Vec::from_iter((0..2000).map(|_| rng.u32(1..=highest_cost)));
        let bench = Bench::with_tick(Rate::per_minute(10_000), ms(1));
        let took = *bench.starts(costs.iter().copied()).last().unwrap();
        let ideal = secs(60) * costs.iter().sum::<u32>() / 10_000;
        let slowdown = took.div_duration_f64(ideal);
        assert!(
            slowdown < 1.0 + f64::from(highest_cost) / 10_000.0,
            "{highest_cost}: {slowdown}"
        );
    }
}
