//! The meter against an exact log of every start, on seeded histories.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use std::vec::Vec;

use fastrand::Rng;

use super::meter::Meter;
use super::slices::{InlineSlices, Slice, Slices};
use super::time::{Nanos, duration};
use super::{Rate, TooCostly};

type HeapSlices = VecDeque<Slice>;

const NANOSECOND: Duration = Duration::from_nanos(1);
const MINUTE: Duration = Duration::from_secs(60);

fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// When a start was.
type Receipt = Nanos;

/// Whole steps, on a timer's readings.
impl<S: Slices> Meter<S> {
    fn earliest_start(&self, cost: u32) -> Result<Duration, TooCostly> {
        self.due(cost).map(|due| self.to_reading(due))
    }

    fn commit(&mut self, now: Duration, cost: u32, waited: bool) -> Receipt {
        let now = self.advance(now);
        if cost > 0 {
            if waited {
                self.make_up_lateness(self.due(cost).unwrap_or(now));
            }
            self.spend(cost);
        }
        now
    }

    fn correct(&mut self, start: Receipt, charged: u32, used: u32, now: Duration) {
        let now = self.advance(now);
        self.rules.correct(start, charged, used, now);
    }

    fn set_rate(&mut self, rate: Rate, now: Duration) {
        let now = self.advance(now);
        self.rules.set_rate(rate, now);
    }

    fn forgotten_at(&self) -> Duration {
        self.to_reading(self.rules.forgotten_at())
    }

    fn time_to_serve(&self, ahead: u64, cost: u32, now: Duration) -> Duration {
        duration(self.wait_behind(ahead, cost, now))
    }
}

/// Every start with its cost, oldest first.
#[derive(Default)]
struct Log(Vec<(Duration, u32)>);

impl Log {
    /// The first moment at which the window rule allows `cost`.
    fn earliest_start(&self, rate: Rate, cost: u32) -> Duration {
        let mut held = u64::from(cost);
        let first_too_many = self.0.iter().rev().find(|(_, tokens)| {
            held += u64::from(*tokens);
            held > rate.window_limit()
        });
        first_too_many.map_or(Duration::ZERO, |(at, _)| *at + rate.period())
    }

    fn fullest_period(&self, period: Duration) -> u64 {
        let held_from = |first: usize| {
            let inside = self.0[first..]
                .iter()
                .take_while(|(at, _)| *at < self.0[first].0 + period);
            inside.map(|(_, tokens)| u64::from(*tokens)).sum()
        };
        (0..self.0.len()).map(held_from).max().unwrap()
    }

    fn share_used(&self, rate: Rate, time: Duration) -> f64 {
        let inside = self.0.iter().filter(|(at, _)| *at < time);
        let used: f64 = inside.map(|(_, tokens)| f64::from(*tokens)).sum();
        used / f64::from(rate.tokens()) / time.div_duration_f64(rate.period())
    }
}

/// A meter and a log that see the same calls.
struct History<S> {
    meter: Meter<S>,
    log: Log,
    now: Duration,
    /// The starts not yet corrected, and where the log has them.
    running: Vec<(Receipt, usize)>,
    rng: Rng,
}

impl<S: Slices + Clone> History<S> {
    fn new(seed: u64, rate: impl FnOnce(&mut Rng) -> Rate) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            meter: Meter::new(rate(&mut rng)),
            log: Log::default(),
            now: rng
                .choice([Duration::ZERO, secs(1 << 30), secs(1 << 50)])
                .unwrap(),
            running: Vec::new(),
            rng,
        }
    }

    fn random_cost(&mut self) -> u32 {
        let limit = self.meter.rate().window_limit() as u32;
        let highest = self.rng.choice([1, 1, 1, 3, limit / 50 + 1]).unwrap();
        let highest = if self.rng.u8(..100) == 0 {
            limit
        } else {
            highest.min(limit)
        };
        self.rng.u32(1..=highest)
    }

    fn idle(&mut self) {
        let scale = self.rng.choice([0.0, 0.0, 0.001, 0.01]).unwrap();
        let scale = if self.rng.u8(..200) == 0 { 2.0 } else { scale };
        self.now += self.meter.rate().period().mul_f64(self.rng.f64() * scale);
    }

    fn start(&mut self, cost: u32) {
        let due = self.meter.earliest_start(cost).unwrap();
        let waited = due > self.now;
        if waited {
            self.now = due;
            self.idle();
        }
        let receipt = self.meter.commit(self.now, cost, waited);
        self.running.push((receipt, self.log.0.len()));
        self.log.0.push((self.now, cost));
    }

    /// Ends a recent or an old start, at up to `most` times its charge.
    fn correct(&mut self, most: u32) {
        let Some(newest) = self.running.len().checked_sub(1) else {
            return;
        };
        let which = if self.rng.bool() {
            newest
        } else {
            self.rng.usize(..=newest)
        };
        let (receipt, index) = self.running.remove(which);
        let charged = self.log.0[index].1;
        let used = self.rng.u32(..=charged * most);
        self.meter.correct(receipt, charged, used, self.now);
        self.log.0[index].1 = used.min(charged);
        if used > charged {
            self.log.0.push((self.now, used - charged));
        }
    }

    /// Starts, refunds, debts and rests.
    fn mixed_step(&mut self) {
        self.idle();
        let cost = self.random_cost();
        self.start(cost);
        if self.rng.u8(..4) == 0 {
            self.correct(2);
        }
    }
}

fn random_rate(rng: &mut Rng, period: Duration) -> Rate {
    let most = rng.choice([5, 300, 100_000]).unwrap();
    let rate = Rate::per(rng.u32(1..=most), period);
    rng.choice([rate, rate.burst(most / 3), rate.unpaced()])
        .unwrap()
}

fn any_rate(rng: &mut Rng) -> Rate {
    let period = Duration::from_micros(rng.u64(1..100_000_000));
    random_rate(rng, period)
}

#[test]
fn no_start_goes_before_an_exact_log_would_let_it() {
    fn check<S: Slices + Clone>(seed: u64) {
        let mut history = History::<S>::new(seed, any_rate);
        for _ in 0..500 {
            history.mixed_step();
            if history.rng.u8(..50) == 0 {
                // A longer period would count starts that the meter has rightly forgotten.
                let share = history.rng.choice([1.0, 1.0, 0.7]).unwrap();
                let period = history.meter.rate().period().mul_f64(share).max(NANOSECOND);
                let rate = random_rate(&mut history.rng, period);
                history.meter.set_rate(rate, history.now);
            }
            let cost = history.random_cost();
            let due = history.meter.earliest_start(cost).unwrap().max(history.now);
            let exact = history.log.earliest_start(history.meter.rate(), cost);
            assert!(due >= exact, "seed {seed}: {due:?} < {exact:?}");
        }
    }
    (0..100).for_each(check::<HeapSlices>);
    (0..100).for_each(check::<InlineSlices>);
}

#[test]
fn a_period_that_keeps_growing_forgets_nothing_that_still_counted() {
    fn check<S: Slices + Clone>(seed: u64) {
        let rate = |period| Rate::per(2000, period).unpaced();
        let mut history = History::<S>::new(seed, |_| rate(secs(1)));
        for _ in 0..6 {
            let period = history.meter.rate().period();
            history.log.0.retain(|(at, _)| *at + period > history.now);
            history.meter.set_rate(rate(period * 3), history.now);
            for _ in 0..300 {
                history.idle();
                history.start(1);
                let cost = history.rng.u32(1..=2000);
                let due = history.meter.earliest_start(cost).unwrap().max(history.now);
                assert!(
                    due >= history.log.earliest_start(rate(period * 3), cost),
                    "seed {seed}"
                );
            }
        }
    }
    (0..10).for_each(check::<HeapSlices>);
    (0..10).for_each(check::<InlineSlices>);
}

#[test]
fn an_unpaced_rate_is_exact_with_few_starts_and_within_a_slice_with_many() {
    fn check<S: Slices + Clone>(few: u32) {
        for seed in 0..60 {
            let (tokens, error) = match seed % 2 {
                0 => (few, Duration::ZERO),
                _ => (500, MINUTE / S::PER_PERIOD as u32),
            };
            let mut history = History::<S>::new(seed, |_| Rate::per_minute(tokens).unpaced());
            for _ in 0..600 {
                history.idle();
                let cost = history.random_cost();
                let due = history.meter.earliest_start(cost).unwrap();
                let exact = history.log.earliest_start(history.meter.rate(), cost);
                assert!(
                    due <= exact.max(history.now) + error,
                    "seed {seed}: {due:?}, {exact:?}"
                );
                history.start(cost);
                if tokens > few && history.rng.bool() {
                    history.correct(1);
                }
            }
        }
    }
    check::<HeapSlices>(60);
    check::<InlineSlices>(10);
}

/// Starts `cost` as soon as it fits, and returns when that is.
fn start_next<S: Slices>(meter: &mut Meter<S>, cost: u32, now: Duration) -> Duration {
    let start = meter.earliest_start(cost).unwrap().max(now);
    meter.commit(start, cost, start > now);
    start
}

#[test]
fn available_and_time_to_serve_agree_with_what_then_happens() {
    for seed in 0..150 {
        let mut history = History::<HeapSlices>::new(seed, |rng| {
            let rate = Rate::per_second(rng.u32(1..400));
            let burst = rng.u32(1..100);
            rng.choice([rate, rate.burst(burst), rate.unpaced()])
                .unwrap()
        });
        (0..history.rng.u32(..400)).for_each(|_| history.mixed_step());
        history.idle();
        let History { meter, now, .. } = history;

        let (mut greedy, mut at) = (meter.clone(), now);
        let waits = Vec::from_iter((0..1000).map(|_| {
            at = start_next(&mut greedy, 1, at);
            at - now
        }));
        let at_once = waits.iter().take_while(|wait| wait.is_zero()).count();
        assert_eq!(meter.available(now), at_once as u64, "seed {seed}");
        assert_eq!(meter.time_to_serve(0, 1, now), waits[0], "seed {seed}");
        for tokens in [2, 30, 1000] {
            let (told, real) = (
                meter.time_to_serve(tokens as u64 - 1, 1, now),
                waits[tokens - 1],
            );
            assert!(
                told <= real + NANOSECOND,
                "seed {seed}: {told:?} > {real:?}"
            );
            assert!(
                real <= told.mul_f64(1.03) + secs(1),
                "seed {seed}: {told:?} < {real:?}"
            );
        }
    }
}

#[test]
fn a_forgotten_meter_behaves_as_a_new_one() {
    for seed in 0..100 {
        let mut history = History::<HeapSlices>::new(seed, any_rate);
        (0..100).for_each(|_| history.mixed_step());
        let mut now = history.meter.forgotten_at().max(history.now);
        let mut new = Meter::<HeapSlices>::new(history.meter.rate());
        assert_eq!(
            history.meter.available(now),
            new.available(now),
            "seed {seed}"
        );
        for _ in 0..30 {
            let cost = history.random_cost();
            let start = start_next(&mut new, cost, now);
            assert_eq!(
                start_next(&mut history.meter, cost, now),
                start,
                "seed {seed}"
            );
            now = start;
        }
    }
}

#[test]
fn no_input_panics() {
    let tokens = [1, 2, 1000, u32::MAX - 1, u32::MAX];
    let year = secs(365 * 24 * 3600);
    let times = [
        Duration::ZERO,
        NANOSECOND,
        secs(1),
        year * 300,
        year * 600,
        Duration::MAX,
    ];
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let rate = |rng: &mut Rng| {
            let rate = Rate::per(
                rng.choice(tokens).unwrap(),
                times[rng.usize(1..times.len())],
            );
            let burst = rng.choice(tokens).unwrap();
            rng.choice([rate, rate.burst(burst), rate.unpaced()])
                .unwrap()
        };
        let (mut meter, mut receipt) = (
            Meter::<InlineSlices>::new(rate(&mut rng)),
            Receipt::default(),
        );
        let mut clock = Duration::ZERO;
        for step in 0..60 {
            clock = clock.saturating_add(times[rng.usize(..=step / 11)]);
            let now = if rng.u8(..10) == 0 {
                rng.choice(times).unwrap()
            } else {
                clock
            };
            let cost = rng.choice(tokens).unwrap() - rng.u32(..2);
            match rng.u8(..4) {
                0 => meter.set_rate(rate(&mut rng), now),
                1 => meter.correct(receipt, cost, rng.choice(tokens).unwrap() - 1, now),
                _ => receipt = meter.commit(now, cost, rng.bool()),
            }
            let limit = meter.rate().window_limit();
            assert_eq!(meter.earliest_start(cost).is_ok(), u64::from(cost) <= limit);
            assert!(meter.available(now) <= limit);
            assert!(meter.time_to_serve(0, 1, now) <= meter.time_to_serve(u64::MAX, 1, now));
            assert!(meter.earliest_start(1).unwrap() <= meter.forgotten_at());
        }
    }
}

#[test]
fn a_reading_that_steps_back_counts_as_the_latest() {
    let mut meter = Meter::<HeapSlices>::new(Rate::per_minute(2).unpaced());
    meter.commit(secs(10), 1, false);
    let receipt = meter.commit(secs(9), 1, false);
    assert_eq!(meter.earliest_start(1), Ok(secs(70)));
    meter.correct(receipt, 1, 0, secs(8));
    assert_eq!(meter.available(secs(7)), 1);
}

#[test]
fn a_refund_after_its_period_frees_nothing() {
    for rate in [Rate::per_minute(100), Rate::per_minute(100).unpaced()] {
        for later_starts in 1..5 {
            let mut meter = Meter::<HeapSlices>::new(rate);
            let receipt = meter.commit(secs(0), 100, false);
            let now = (0..later_starts).fold(secs(0), |now, _| start_next(&mut meter, 100, now));
            meter.correct(receipt, 100, 0, now + secs(1));
            assert_eq!(meter.earliest_start(1), Ok(now + MINUTE));
        }
    }
}

#[test]
fn a_refund_lets_a_paced_start_go_sooner_and_a_debt_later() {
    for (used, next) in [(0, 1), (4, 4), (10, 10), (25, 25)] {
        let mut meter = Meter::<HeapSlices>::new(Rate::per_minute(60));
        let receipt = meter.commit(secs(0), 10, false);
        meter.correct(receipt, 10, used, secs(1));
        assert_eq!(meter.earliest_start(1), Ok(secs(next)));
    }
}

#[test]
fn a_debt_above_the_limit_is_owed_over_several_periods() {
    let mut meter = Meter::<HeapSlices>::new(Rate::per_minute(100).unpaced());
    let receipt = meter.commit(secs(0), 0, false);
    meter.correct(receipt, 0, 300, secs(0));
    assert_eq!(meter.earliest_start(100), Ok(MINUTE * 3));
}

#[test]
fn a_lower_rate_keeps_the_tokens_that_a_rest_has_earned() {
    let mut meter = Meter::<HeapSlices>::new(Rate::per_second(1000).burst(1000));
    meter.commit(secs(0), 1000, false);
    meter.set_rate(Rate::per_second(1).burst(1000), secs(5));
    assert_eq!(meter.available(secs(5)), 1000);
}

const TRIAL: Duration = Duration::from_secs(30 * 60);

/// A client that always has work. It charges four times the real cost, which it learns with each
/// reply. `earliest_start` decides from the meter or from the log, whose entries are corrected too.
fn use_with_estimates(
    rate: Rate,
    latency_millis: u64,
    earliest_start: fn(&Meter<HeapSlices>, &Log, u32) -> Duration,
) -> f64 {
    let (mut meter, mut log) = (Meter::new(rate), Log::default());
    let (mut rng, mut now) = (Rng::with_seed(0), Duration::ZERO);
    let mut replies = BTreeMap::<(Duration, usize), Receipt>::new();
    let mut estimate = 4000;
    while now < TRIAL || !replies.is_empty() {
        let due = if now < TRIAL {
            earliest_start(&meter, &log, estimate).max(now)
        } else {
            Duration::MAX
        };
        if let Some(reply) = replies.first_entry().filter(|reply| reply.key().0 <= due) {
            let ((replied_at, index), receipt) = reply.remove_entry();
            let charged = log.0[index].1;
            now = replied_at;
            meter.correct(receipt, charged, charged / 4, now);
            log.0[index].1 = charged / 4;
        } else {
            now = due;
            let latency =
                Duration::from_millis(rng.u64(latency_millis / 2..=latency_millis * 3 / 2));
            replies.insert(
                (now + latency, log.0.len()),
                meter.commit(now, estimate, false),
            );
            log.0.push((now, estimate));
            estimate = 4 * rng.u32(200..=1000);
        }
    }
    assert!(log.fullest_period(MINUTE) <= rate.window_limit());
    log.share_used(rate, TRIAL)
}

#[test]
fn estimates_four_times_too_high_still_use_nine_tenths_of_an_unpaced_quota() {
    let trials = [
        (60_000, 200),
        (60_000, 1000),
        (60_000, 2000),
        (60_000, 5000),
        (150_000, 1000),
    ];
    for (tokens, latency) in trials {
        let rate = Rate::per_minute(tokens).unpaced();
        let ours = use_with_estimates(rate, latency, |meter, _, cost| {
            meter.earliest_start(cost).unwrap()
        });
        let exact = use_with_estimates(rate, latency, |meter, log, cost| {
            log.earliest_start(meter.rate(), cost)
        });
        std::println!(
            "{tokens} a minute, replies in {latency} ms: {ours:.3} used, {exact:.3} with an exact log"
        );
        assert!(ours >= exact - 0.01);
        // An estimate counts in full until its reply, so slow replies cost an exact log too.
        assert!(ours >= 0.9 || latency > 1000);
    }
}

#[test]
fn large_mixed_costs_use_as_much_of_an_unpaced_quota_as_with_an_exact_log() {
    let rate = Rate::per_minute(30_000).unpaced();
    // A client that needs time between its starts spreads them over the period.
    for (seed, longest_gap) in [(0, 0), (1, 100), (2, 3000)] {
        let share = |earliest_start: &mut dyn FnMut(&Log, u32, Duration) -> Duration| {
            let (mut rng, mut log, mut now) =
                (Rng::with_seed(seed), Log::default(), Duration::ZERO);
            while now < TRIAL {
                let cost = rng.u32(200..=8000);
                now = earliest_start(&log, cost, now);
                log.0.push((now, cost));
                now += Duration::from_millis(rng.u64(..=longest_gap));
            }
            assert!(log.fullest_period(MINUTE) <= 30_000);
            log.share_used(rate, TRIAL)
        };
        let mut meter = Meter::<HeapSlices>::new(rate);
        let ours = share(&mut |_, cost, now| start_next(&mut meter, cost, now));
        let exact = share(&mut |log, cost, now| log.earliest_start(rate, cost).max(now));
        std::println!("gaps up to {longest_gap} ms: {ours:.3} used, {exact:.3} with an exact log");
        assert!(ours >= exact - 0.03);
    }
}

#[test]
fn memory_does_not_grow_with_the_quota() {
    assert!(size_of::<super::Rules>() <= 160);
    for (tokens, most_bytes) in [(2, 128), (1000, 4096), (20_000, 4096)] {
        let mut meter = Meter::<HeapSlices>::new(Rate::per_second(tokens));
        let heap = allocation_counter::measure(|| {
            (0..tokens * 3).fold(Duration::ZERO, |now, _| start_next(&mut meter, 1, now));
        });
        assert!(
            (1..=most_bytes).contains(&heap.bytes_current),
            "{tokens}: {heap:?}"
        );
    }
}

#[test]
fn a_reading_from_before_the_first_one_does_not_move_time_on() {
    let mut meter = Meter::<HeapSlices>::new(Rate::per_second(2));
    meter.commit(secs(10), 1, false);
    assert_eq!(meter.available(secs(10) - NANOSECOND), 0);
}

#[test]
fn nanoseconds_convert_exactly() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..10_000 {
        let second = rng.u64(1..u64::MAX / 1_000_000_000) >> rng.u32(..34);
        for nanos in (0..3).map(|step| (second * 1_000_000_000 + step).saturating_sub(1)) {
            assert_eq!(duration(nanos), Duration::from_nanos(nanos));
        }
    }
}
