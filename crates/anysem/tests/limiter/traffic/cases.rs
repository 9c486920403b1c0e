//! Single kinds of traffic that are hard to serve well.

use anysem::Rate;
use anysem_testkit::{ms, secs};

use super::assert_parts;
use super::tenant::Habit::{Loops, Map, Stream, Visits};
use super::tenant::Tenant;
use super::world::{Lateness, PROMPT, World};

#[test]
fn a_late_executor_starts_as_many_jobs_for_many_keys_as_for_one() {
    let starts = |lateness, keys: usize, limit_per_key| {
        let tenants = vec![Tenant::new(Loops(100 / keys)); keys];
        let policies = |it: anysem::limiter::Builder| it.limit(4).limit_per_key(limit_per_key);
        let world = World::new(1, lateness, policies, &tenants);
        world.tokens(secs(20), secs(320)).iter().sum::<f64>()
    };
    for (lateness, mean) in [
        (Lateness::Always(ms(1500)), 1.5),
        (Lateness::Always(secs(7)), 7.0),
        (Lateness::UpTo(secs(3)), 1.5),
    ] {
        // Each job holds its slot for its work, and waits for two polls.
        let possible = 4.0 / (0.1 + 2.0 * mean);
        for (keys, limit_per_key) in [(1, 4), (2, 4), (2, 2), (50, 4), (50, 1)] {
            let starts = starts(lateness, keys, limit_per_key);
            assert!(
                starts >= 0.9 * possible,
                "{starts} a second with {keys} keys, {lateness:?}"
            );
        }
    }
}

#[test]
fn a_paced_rate_is_reached_under_an_executor_that_is_always_late() {
    let rate = Rate::per_minute(1200);
    for lateness in [Lateness::Always(ms(1500)), Lateness::UpTo(secs(2))] {
        for tenant in [Tenant::new(Loops(300)), Tenant::new(Map)] {
            for per_key in [false, true] {
                let policies = |it: anysem::limiter::Builder| match per_key {
                    true => it.rate_per_key(rate),
                    false => it.rate(rate),
                };
                let world = World::new(1, lateness, policies, &[tenant]);
                let tokens = world.tokens(secs(30), secs(150))[0];
                assert!(
                    tokens >= 18.0,
                    "{tokens} a second: {tenant:?}, {lateness:?}, {per_key}"
                );
                assert!(world.fullest_window(secs(60)) <= 1200);
            }
        }
    }
}

#[test]
fn a_map_or_stream_gets_its_part_of_tokens_that_come_in_batches() {
    for lateness in [PROMPT, Lateness::UpTo(ms(20))] {
        for habit in [Map, Stream] {
            let world = |tenant| {
                let policies =
                    |it: anysem::limiter::Builder| it.rate(Rate::per_second(100).unpaced());
                let flood = Tenant::new(Loops(300)).holding(ms(10));
                World::new(1, lateness, policies, &[tenant, flood])
            };
            let many = Tenant::new(habit).holding(ms(10));
            assert_parts(&world(many).tokens(secs(2), secs(22)), &[1.0, 1.0]);
            let urgent = Tenant {
                priority: 1,
                ..many
            };
            assert_parts(&world(urgent).tokens(secs(2), secs(22)), &[1.0, 0.0]);
        }
    }
}

#[test]
fn keys_that_make_one_call_at_a_time_divide_the_time() {
    for quick_ones in [1, 3] {
        let mut tenants = vec![Tenant::new(Loops(1)).holding(ms(10)); quick_ones];
        tenants.push(Tenant::new(Loops(1)).holding(secs(1)));
        let world = World::new(1, PROMPT, |it| it.limit(1), &tenants);
        assert_parts(&world.slots(secs(0), secs(120)), &vec![1.0; tenants.len()]);
    }
}

#[test]
fn keys_that_wait_for_their_own_rate_cost_others_nothing() {
    let mut tenants = vec![
        Tenant {
            cost: 100_000,
            ..Tenant::new(Loops(1))
        };
        1000
    ];
    tenants.extend([Loops(10), Visits(10.0)].map(|habit| Tenant {
        cost: 0,
        ..Tenant::new(habit)
    }));
    let policies =
        |it: anysem::limiter::Builder| it.limit(2).rate_per_key(Rate::per(100_000, secs(3600)));
    let world = World::new(1, PROMPT, policies, &tenants);
    assert_parts(&world.slots(secs(120), secs(240))[1000..], &[1.0, 1.0]);
}

#[test]
fn visitors_do_not_keep_the_slots_idle_for_a_heavy_job() {
    let light = Tenant::new(Loops(300)).holding(secs(1));
    let heavy = Tenant {
        weight: 100,
        habit: Loops(5),
        ..light
    };
    let visitors = Tenant {
        habit: Visits(2.0),
        ..light
    };
    let world = World::new(1, PROMPT, |it| it.limit(100), &[heavy, light, visitors]);
    let used = world.slots(secs(0), secs(120));
    assert!(used.iter().sum::<f64>() >= 70.0, "{used:?}");
    assert_parts(&used[..2], &[1.0, 1.0]);
}
