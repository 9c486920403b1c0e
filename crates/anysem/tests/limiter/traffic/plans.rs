//! Tenants whose keys have limits of their own.

use anysem::Rate;
use anysem_testkit::{ms, secs};
use fastrand::Rng;

use super::tenant::Habit::{Loops, Map, Random, Stream};
use super::tenant::Tenant;
use super::world::{Lateness, PROMPT, World};
use crate::support::for_each_seed;

#[test]
fn each_tenant_gets_its_plan_whichever_key_is_paused_or_cleared() {
    for_each_seed(8, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let plans = Vec::from_iter((0..rng.usize(2..6)).map(|_| (rng.usize(1..5), rng.u32(5..40))));
        let mut tenants = Vec::from_iter(plans.iter().map(|&(slots, rate)| Tenant {
            plan: Some((slots, Rate::per_second(rate).unpaced())),
            ..Tenant::new(rng.choice([Loops(10), Random(60.0), Map, Stream]).unwrap())
        }));
        // It is to be cleared, and an endless batch would never finish refusing its items.
        tenants[0].habit = Random(60.0);
        let lateness = rng.choice([PROMPT, Lateness::UpTo(ms(2))]).unwrap();
        // The plans replace the default, and together take every slot.
        let limit = plans.iter().map(|plan| plan.0).sum();
        let world = World::new(
            seed,
            lateness,
            |it| it.limit(limit).limit_per_key(1),
            &tenants,
        );
        let assert_plans = |from, stopped: Option<usize>| {
            let (from, to) = (secs(from), secs(from + 20));
            let (starts, held) = (world.tokens(from, to), world.slots(from, to));
            for (tenant, &(slots, rate)) in plans.iter().enumerate() {
                // A slot serves 10 calls a second.
                let due =
                    f64::from(stopped != Some(tenant)) * f64::from(rate.min(10 * slots as u32));
                let is_met = starts[tenant] >= 0.85 * due && starts[tenant] <= 1.1 * due;
                let is_kept =
                    starts[tenant] <= f64::from(rate) + 1e-6 && held[tenant] <= slots as f64 + 1e-6;
                assert!(
                    is_met && is_kept,
                    "{starts:.1?}, {held:.1?} under {plans:?} at {from:?}"
                );
            }
        };
        assert_plans(0, None);

        let paused = rng.usize(..plans.len());
        world.limiter.pause_key_for((paused, 0u64), secs(22));
        assert_plans(21, Some(paused));
        assert_plans(42, None);

        let waiting = world.limiter.key_stats((0usize, 0u64)).queued as u64;
        world.limiter.clear_key((0usize, 0u64));
        assert_plans(63, None);
        assert!(waiting > 0);
        assert_eq!(world.limiter.stats().totals.refused(), waiting);
    });
}
