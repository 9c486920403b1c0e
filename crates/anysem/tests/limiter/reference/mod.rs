//! Seeded random histories of every call and policy, against a naive reference.
//!
//! Calls are polled by hand, in random order and only when woken. Any change may come between a
//! wake and its poll, and so may seconds. Each start must be allowed and in order; at rest, nothing may be overdue or
//! able to start; and each outcome and count must be the reference's.
//!
//! `SEEDS=100000 cargo test --release -p anysem --test limiter reference` runs more.

mod call;
mod meter;
mod model;
mod world;

use std::cell::RefCell;
use std::time::Duration;

use anysem::limiter::Totals;
use anysem::{Error, Limiter, Rate};
use anysem_testkit::{Clock, ms, secs};
use fastrand::Rng;
use futures_util::FutureExt;

use crate::support::{STEADY, for_each_seed};
use call::{Kind, Plan};
use model::{Job, KEYS, KeyBounds, Model, Policies, QUOTAS};
use world::{BACK_OFF, RETRIES, Stage, World};

/// Each number of tokens divides it, so that the reference need not round.
const PERIOD: Duration = ms(600);

#[derive(Clone, Copy, PartialEq)]
enum Mix {
    Keys,
    NoKeys,
    /// With keys, and time that passes between a wake and its poll.
    Late,
}

fn some<T>(rng: &mut Rng, one_in: u8, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..one_in) == 0).then(|| make(rng))
}

fn random_rate(rng: &mut Rng) -> Rate {
    let rate = Rate::per(rng.choice([2, 3, 4, 6, 12]).unwrap(), PERIOD);
    let burst = rate.burst(rng.u32(1..=4));
    rng.choice([rate, burst, rate.unpaced()]).unwrap()
}

/// With odd nanoseconds, so that deadlines seldom coincide.
fn random_time(rng: &mut Rng, most: Duration) -> Duration {
    Duration::from_nanos(rng.u64(1..most.as_nanos() as u64))
}

fn random_world(rng: &mut Rng, mix: Mix) -> World {
    let clock = Clock::new();
    let key_bounds = |rng: &mut Rng, may_have_rate: bool| KeyBounds {
        limit: some(rng, 2, |rng| rng.usize(1..=3)).filter(|_| mix != Mix::NoKeys),
        max_queue: some(rng, 4, |rng| rng.usize(0..4)),
        rate: some(rng, 2, random_rate).filter(|_| may_have_rate),
    };
    let per_key = key_bounds(rng, mix != Mix::NoKeys);
    let policies = Policies {
        adaptive_max: some(rng, 5, |rng| rng.usize(2..=6)),
        max_queue: some(rng, 2, |rng| rng.usize(0..8)),
        per_key,
        plans: some(rng, 2, |rng| {
            [(); 2].map(|()| key_bounds(rng, per_key.rate.is_some()))
        }),
        evicts: rng.u8(..3) == 0,
        has_late_polls: mix == Mix::Late,
    };
    let retry_budget = some(rng, 4, |rng| rng.choice([0.0, 0.25]).unwrap());
    let rates = [0, 1].map(|quota| some(rng, 2, |rng| (quota, random_rate(rng))));
    let mut rates: Vec<_> = rates.into_iter().flatten().collect();
    if rates.iter().any(|(quota, _)| *quota == 1) {
        rates.extend(some(rng, 3, |_| (1, Rate::per(20, PERIOD * 5).unpaced())));
    }

    let retry = STEADY.retries(RETRIES).first_delay(BACK_OFF);
    let mut builder = Limiter::builder(clock.clone())
        .limit(rng.usize(1..=6))
        .retry(retry);
    for (quota, rate) in &rates {
        builder = builder.quota(QUOTAS[*quota], *rate);
    }
    macro_rules! set {
        ($($method:ident = $value:expr),+) => {
            $(if let Some(value) = $value {
                builder = builder.$method(value);
            })+
        };
    }
    set!(
        adaptive_limit = policies.adaptive_max.map(|max| 1..=max),
        limit_per_key = per_key.limit,
        rate_per_key = per_key.rate,
        max_queue = policies.max_queue,
        max_queue_per_key = per_key.max_queue,
        retry_budget = retry_budget
    );
    if policies.evicts {
        builder = builder.evict_when_full();
    }
    let limiter = builder.build();
    let model = Model::new(policies, limiter.limit(), &rates);
    World::new(clock, limiter, model, retry_budget)
}

fn random_plan(rng: &mut Rng, id: usize, world: &World, mix: Mix) -> Plan {
    let kind = rng
        .choice([Kind::Run, Kind::Run, Kind::RunOnce, Kind::Acquire])
        .unwrap();
    let has_tokens = world.model.has_quota(1);
    let charge = |rng: &mut Rng| some(rng, 2, |rng| rng.u32(0..=4)).unwrap_or(1);
    let timeout = |rng: &mut Rng| some(rng, 3, |rng| random_time(rng, secs(2)));
    let charges = [charge(rng), charge(rng)];
    let key = match mix {
        Mix::NoKeys => 0,
        // Only a busy key can use up its budget.
        _ if world.retry_budget.is_some() && rng.u8(..10) > 0 => 1,
        _ => rng.usize(..KEYS),
    };
    let has_feedback = kind == Kind::Acquire || rng.bool();
    Plan {
        kind,
        job: Job {
            id,
            priority: some(rng, 2, |rng| rng.i8(-1..=1)).unwrap_or(0),
            weight: some(rng, 3, |rng| rng.usize(1..=3)).unwrap_or(1),
            charges: some(rng, 10, |_| [0; 2]).unwrap_or(charges),
            key,
            has_feedback,
            is_retry: false,
            since: Duration::ZERO,
            meters: 0,
            was_let_in: false,
            may_be_passed: false,
        },
        has_tokens,
        share: key as u32 + 1,
        // Mostly a key keeps to one plan.
        key_limits: (world.model.policies.plans).and_then(|plans| {
            plans
                .get(some(rng, 5, |rng| rng.usize(..3)).unwrap_or(key % 3))
                .copied()
        }),
        queue_timeout: (some(rng, 20, |_| Duration::ZERO).or(timeout(rng)))
            .unwrap_or(Duration::MAX),
        attempt_timeout: timeout(rng)
            .filter(|_| kind != Kind::Acquire)
            .unwrap_or(Duration::MAX),
        deadline: some(rng, 5, |rng| random_time(rng, secs(2))).unwrap_or(Duration::MAX),
        used: [true, has_tokens]
            .map(|exists| some(rng, 2, |rng| rng.u32(0..=5)).filter(|_| exists && has_feedback)),
        is_overloaded: has_feedback && rng.u8(..10) == 0,
        throttled: some(rng, 15, |rng| random_time(rng, ms(400))).filter(|_| has_feedback),
    }
}

fn in_stage(world: &World, stage: Stage) -> Vec<usize> {
    let calls = world.calls.iter().filter(|(_, call)| call.stage == stage);
    calls.map(|(id, _)| *id).collect()
}

fn random_step(world: &mut World, rng: &mut Rng, id: usize, mix: Mix) {
    let any_call = rng.choice(world.calls.keys().copied());
    let running = rng.choice(in_stage(world, Stage::Running));
    match (rng.u16(..1000), any_call, running) {
        (0, ..) => {
            world.limiter.close();
            world.is_closed = true;
            world.refuse_all(Error::Closed, None);
        }
        (1, ..) => {
            world.limiter.drain();
            world.is_closed = true;
        }
        (..8, ..) => {
            world.limiter.clear();
            world.refuse_all(Error::Cleared, None);
        }
        (..14, ..) => {
            let key = rng.usize(1..KEYS);
            world.limiter.clear_key(key);
            world.refuse_all(Error::Cleared, Some(key));
        }
        (..25, ..) => {
            world.limiter.pause();
            world.model.is_paused = true;
        }
        (..80, ..) => {
            world.limiter.resume();
            world.model.is_paused = false;
        }
        (..95, ..) => {
            let pause = random_time(rng, ms(400));
            world.limiter.pause_for(pause);
            world.model.paused_until = world.model.paused_until.max(world.model.now + pause);
        }
        (..100, ..) => {
            world.limiter.cancel_pause_for();
            world.model.paused_until = Duration::ZERO;
        }
        (..110, ..) => {
            let (key, pause) = (rng.usize(1..KEYS), random_time(rng, ms(400)));
            world.limiter.pause_key_for(key, pause);
            world.model.pause_key_for(key, pause);
        }
        (..130, ..) => world.set_limit(rng.usize(1..=6)),
        (..140, ..) => {
            let quota = usize::from(rng.bool() && world.model.has_quota(1));
            world.set_quota(quota, random_rate(rng));
        }
        (..170, ..) => world.try_acquire(id),
        (..190, ..) => world.check_stats(),
        (..240, Some(call), _) => world.cancel(call),
        (..290, Some(call), _) => world.poll(call),
        (..360, ..) => world.come_to_rest(rng),
        (..440, ..) if mix == Mix::Late => world.stall(random_time(rng, ms(1500))),
        (..500, ..) => world.advance(random_time(rng, ms(500)), rng),
        // It takes many failures to use up a budget.
        (..680, _, Some(call)) if world.retry_budget.is_some() => world.complete(call, Err(())),
        (..730, _, Some(call)) => world.complete(call, rng.choice([Ok(()), Err(())]).unwrap()),
        _ => {
            world.make(random_plan(rng, id, world, mix));
            if rng.u8(..10) > 0 {
                world.poll(id);
            }
        }
    }
    world.check_counts();
}

/// Lets every call end, after which the limiter must be as new.
fn wind_down(world: &mut World, rng: &mut Rng) {
    world.limiter.resume();
    world.model.is_paused = false;
    world.check_counts();
    in_stage(world, Stage::New)
        .into_iter()
        .for_each(|id| world.poll(id));
    while !world.calls.is_empty() {
        assert!(world.limiter.wait_idle().now_or_never().is_none());
        assert!(
            world.model.now < secs(1000),
            "stranded: {:?}",
            world.limiter
        );
        match rng.choice(in_stage(world, Stage::Running)) {
            Some(id) => world.complete(id, Ok(())),
            None => world.advance(PERIOD, rng),
        }
    }
    world.advance(secs(60), rng);
    world.check_stats();
    assert_eq!(world.limiter.stats().keys, 0);
    assert!(world.limiter.wait_idle().now_or_never().is_some());
}

fn check_histories(mix: Mix) -> Vec<Totals> {
    let totals = RefCell::new(Vec::new());
    for_each_seed(200, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut world = random_world(&mut rng, mix);
        for id in 0..250 {
            random_step(&mut world, &mut rng, id, mix);
        }
        wind_down(&mut world, &mut rng);
        totals.borrow_mut().push(world.totals);
    });
    totals.into_inner()
}

fn assert_every_outcome_happened(totals: &[Totals]) {
    let counts: [fn(&Totals) -> u64; 11] = [
        |it| it.succeeded,
        |it| it.failed,
        |it| it.cancelled,
        |it| it.timed_out,
        |it| it.queue_timed_out,
        |it| it.queue_full,
        |it| it.too_heavy,
        |it| it.too_costly,
        |it| it.cleared,
        |it| it.closed,
        |it| it.retries_denied,
    ];
    for (index, count) in counts.iter().enumerate() {
        assert!(
            totals.iter().any(|it| count(it) > 0),
            "outcome {index} never happened"
        );
    }
}

#[test]
fn histories_without_keys_match_the_reference() {
    assert_every_outcome_happened(&check_histories(Mix::NoKeys));
}

#[test]
fn histories_with_keys_match_the_reference() {
    assert_every_outcome_happened(&check_histories(Mix::Keys));
}

#[test]
fn histories_with_late_polls_match_the_reference() {
    let totals = check_histories(Mix::Late);
    assert!(
        totals
            .iter()
            .any(|it| it.succeeded > 0 && it.queue_timed_out > 0)
    );
}
