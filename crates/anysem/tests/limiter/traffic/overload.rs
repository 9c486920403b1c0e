//! An adaptive limit in front of a service: load shedding, callers who hang up, and faults.
//!
//! The limit is statistical, and about one seed in ten misses some bound here. So the seeds are
//! fixed, and the `adaptive` benchmark shows the spread.

use std::rc::Rc;

use anysem::limiter::Builder;
use anysem::{Rate, Retry};
use anysem_testkit::{ms, secs};

use super::server::Allowance::{Any, Bucket, NoQueue, Share, Window};
use super::tenant::Fault::{Hang, Refusal};
use super::tenant::Habit::{Loops, Map, Random, Stream};
use super::tenant::Tenant;
use super::world::{Lateness, PROMPT, World};

type Policies = fn(Builder) -> Builder;

/// Unless a tenant says otherwise, each worker serves 10 calls a second.
fn adaptive(
    seed: u64,
    workers: usize,
    policies: impl FnOnce(Builder) -> Builder,
    tenants: &[Tenant],
) -> Rc<World> {
    let world = World::new(
        seed,
        PROMPT,
        |it| policies(it.adaptive_limit(1..=200)),
        tenants,
    );
    world.server.workers.set_limit(workers);
    world
}

/// Checks the calls a second that the first tenant was served in that span of seconds.
#[track_caller]
fn assert_served(world: &World, [from, to]: [u64; 2], least: f64) {
    let served = world.served(secs(from), secs(to))[0];
    assert!(served >= least, "{served:.1} a second: {:?}", world.tenants);
}

#[test]
fn calls_that_it_refuses_let_it_grow() {
    for seed in 0..2 {
        for max_queue in [0, 5] {
            let world = adaptive(
                seed,
                100,
                |it| it.max_queue(max_queue),
                &[Tenant::new(Random(200.0))],
            );
            world.run_until(secs(60));
            let totals = world.limiter.stats().totals;
            assert!(totals.refused() * 50 < totals.succeeded, "{totals:?}");
        }
    }
}

#[test]
fn callers_who_give_up_let_it_grow() {
    let patient = Tenant::new(Random(100.0));
    let impatient = Tenant {
        hangs_up_after: secs(1),
        ..patient
    };
    let ways: [(Tenant, Policies); 3] = [
        (impatient, |it| it),
        (patient, |it| it.deadline(secs(1))),
        (patient, |it| it.queue_timeout(secs(1))),
    ];
    for seed in 0..2 {
        for (tenant, policies) in ways {
            let world = adaptive(seed, 100, policies, &[tenant]);
            assert_served(&world, [2, 12], 90.0);
            // From here on, every call has spent nearly all of its time when it starts.
            world.limiter.set_limit(1);
            assert_served(&world, [20, 30], 90.0);
            world.server.slowness.set(4.0);
            assert_served(&world, [50, 60], 90.0);
        }
    }
}

#[test]
fn callers_who_give_up_on_a_server_that_hangs_do_not_let_it_grow() {
    let tenant = Tenant {
        hangs_up_after: secs(1),
        ..Tenant::new(Random(100.0)).failing(1.0, Hang)
    };
    let world = adaptive(1, 100, |it| it.max_queue(0), &[tenant]);
    world.run_until(secs(60));
    assert_eq!(world.most_slots(), 1);
}

#[test]
fn a_map_or_stream_under_a_paced_rate_reaches_that_rate() {
    for habit in [Map, Stream] {
        let world = adaptive(
            1,
            100,
            |it| it.rate(Rate::per_second(200)),
            &[Tenant::new(habit)],
        );
        assert_served(&world, [2, 12], 195.0);
    }
}

#[test]
fn faults_that_do_not_fall_with_the_load_are_not_load() {
    for seed in 0..2 {
        for (share, fault) in [
            (0.03, Hang),
            (0.05, Hang),
            (0.05, Refusal),
            (0.2, Hang),
            (0.2, Refusal),
        ] {
            let tenant = Tenant::new(Loops(250)).failing(share, fault);
            let world = adaptive(seed, 50, |it| it.attempt_timeout(secs(1)), &[tenant]);
            assert_served(
                &world,
                if share < 0.1 { [0, 30] } else { [120, 130] },
                250.0,
            );
        }
    }
}

#[test]
fn the_overloads_of_some_keys_do_not_sink_the_others() {
    let refused = |habit| Tenant::new(habit).failing(1.0, Refusal);
    for seed in 0..2 {
        for others in [
            vec![refused(Random(20.0))],
            vec![refused(Loops(10))],
            vec![refused(Random(100.0)); 5],
            vec![Tenant::new(Random(100.0)).failing(0.7, Refusal)],
            vec![Tenant::new(Random(30.0)).failing(1.0, Hang)],
        ] {
            let tenants = [vec![Tenant::new(Random(380.0))], others].concat();
            let policies = |it: Builder| it.max_queue_per_key(20).attempt_timeout(secs(1));
            assert_served(&adaptive(seed, 50, policies, &tenants), [10, 30], 350.0);
        }
    }
}

#[test]
fn overloads_that_befall_every_key_still_count() {
    for seed in 0..2 {
        for (workers, habits) in [
            (4, vec![Map; 3]),
            (40, vec![Map; 3]),
            (40, vec![Loops(5); 30]),
            (40, vec![Map, Random(1.0)]),
            (4, vec![Map, Random(1.0)]),
            (40, vec![Map]),
        ] {
            let world = adaptive(
                seed,
                workers,
                |it| it,
                &Vec::from_iter(habits.into_iter().map(Tenant::new)),
            );
            world.server.allowance.set(NoQueue);
            let sum = |each: Vec<f64>| each.iter().sum::<f64>();
            let (served, sent) = (
                sum(world.served(secs(10), secs(40))),
                sum(world.tokens(secs(10), secs(40))),
            );
            let is_well_used = served >= 9.0 * workers as f64 && served >= 0.95 * sent;
            assert!(is_well_used, "{served} of {sent}: {:?}", world.tenants);
        }
    }
}

#[test]
fn it_spaces_the_starts_when_even_its_minimum_is_too_fast() {
    for seed in 0..2 {
        for (rate, allowance) in [
            (10.0, Window(10.0)),
            (1.0, Window(1.0)),
            (100.0, Window(100.0)),
            (10.0, Bucket(10.0, 1.0)),
            (10.0, Bucket(10.0, 50.0)),
        ] {
            for (min, keys, lateness) in [(1, 1, PROMPT), (8, 3, Lateness::UpTo(ms(5)))] {
                let policies =
                    |it: Builder| it.adaptive_limit(min..=200).retry(Retry::new().seed(seed));
                let tenants = vec![Tenant::new(Map).holding(ms(50)); keys];
                let world = World::new(seed, lateness, policies, &tenants);
                world.server.allowance.set(allowance);
                // The server allows 3,000 calls in this time.
                world.run_until(secs(3000).div_f64(rate));
                let totals = world.limiter.stats().totals;
                assert!(totals.succeeded >= 2250, "{allowance:?}: {totals:?}");
                let most_lost = if rate < 10.0 { 60 } else { 30 };
                assert!(totals.failed <= most_lost, "{allowance:?}: {totals:?}");
                assert!(totals.attempts <= 4000, "{allowance:?}: {totals:?}");
            }
        }
    }
}

#[test]
fn it_is_soon_back_at_full_speed_after_an_outage() {
    for seed in 0..2 {
        for begins in [0, 10] {
            let world = adaptive(seed, 20, |it| it, &[Tenant::new(Loops(100))]);
            world.run_until(secs(begins));
            world.server.allowance.set(Window(0.0));
            let attempts = world.tokens(secs(begins + 5), secs(300))[0];
            assert!(attempts < 0.25, "{attempts} a second");
            let state = format!("{:?}", world.limiter);
            assert!(state.contains("the adaptive limit's next start"), "{state}");
            world.server.allowance.set(Any);
            assert_served(&world, [307, 320], 140.0);
        }
    }
}

#[test]
fn a_minute_of_random_refusals_leaves_it_neither_slow_nor_deaf() {
    for seed in 0..2 {
        for share in [0.7, 0.5, 0.2] {
            let world = adaptive(seed, 10, |it| it, &[Tenant::new(Loops(40))]);
            world.run_until(secs(10));
            world.server.allowance.set(Share(share));
            world.run_until(secs(70));
            world.server.allowance.set(NoQueue);
            assert_served(&world, [130, 140], 85.0);
            let sent = world.tokens(secs(190), secs(200))[0];
            assert!(sent < 140.0, "{sent} a second, after {share}");
        }
    }
}
