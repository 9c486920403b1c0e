//! A server that is down, or that asks for patience.

use anysem::limiter::Builder;
use anysem::{Breaker, Retry};
use anysem_testkit::{ms, secs};
use fastrand::Rng;

use super::server::Allowance::{Any, Bucket, Share};
use super::tenant::Habit::{Loops, Map, Random, Stream};
use super::tenant::Tenant;
use super::world::{Lateness, PROMPT, World};
use crate::support::for_each_seed;

#[test]
fn held_batches_lose_no_job_to_an_outage() {
    for_each_seed(12, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let habits = (0..rng.usize(1..4)).map(|_| rng.choice([Map, Stream, Loops(30)]).unwrap());
        let tenants = Vec::from_iter(habits.map(Tenant::new));
        let policies = |it: Builder| {
            let it = if seed % 2 == 0 {
                it.limit(10)
            } else {
                it.adaptive_limit(1..=10)
            };
            let it = it.retry(Retry::new().seed(seed)).retry_budget(0.2);
            it.breaker(Breaker::hold(secs(600)))
        };
        let lateness = rng.choice([PROMPT, Lateness::UpTo(ms(5))]).unwrap();
        let world = World::new(seed, lateness, policies, &tenants);
        let (begins, ends) = (ms(rng.u64(..5000)), secs(rng.u64(200..500)));

        world.run_until(begins);
        world.server.allowance.set(Share(0.0));
        let probes = world.tokens(ends - secs(100), ends);
        assert!(
            probes.iter().all(|each_second| *each_second <= 0.2),
            "{probes:?}"
        );

        world.server.allowance.set(Any);
        let served: f64 = world.served(ends + secs(25), ends + secs(30)).iter().sum();
        let totals = world.limiter.stats().totals;
        assert!(served >= 85.0, "{served} a second");
        assert_eq!((totals.failed, totals.refused()), (0, 0), "{tenants:?}");
    });
}

#[test]
fn throttled_calls_use_the_allowance_and_keep_their_deadline() {
    for_each_seed(8, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let (arrivals, deadline) = (rng.choice([15.0, 25.0, 60.0]).unwrap(), secs(rng.u64(3..8)));
        let policies = |it: Builder| {
            it.limit(8)
                .max_queue(20)
                .retry(Retry::new().seed(seed))
                .deadline(deadline)
        };
        let world = World::new(seed, PROMPT, policies, &[Tenant::new(Random(arrivals))]);
        world.server.allowance.set(Bucket(20.0, 40.0));
        world.server.retry_after.set(Some(secs(1)));

        let served = world.served(secs(0), secs(60))[0];
        assert!(
            served >= 0.85 * arrivals.min(20.0),
            "{served} of {arrivals}"
        );
        assert!(
            world.longest_call.get() <= deadline,
            "{:?}",
            world.longest_call
        );
        let attempts = world.attempts.borrow();
        let refusals = attempts
            .iter()
            .filter(|it| it.ended - it.began == ms(5) && !it.was_served);
        for refusal in refusals {
            let next = attempts.partition_point(|it| it.began <= refusal.ended);
            let next = attempts
                .get(next)
                .filter(|it| it.began < refusal.ended + secs(1));
            assert!(next.is_none(), "{next:?} began too soon after {refusal:?}");
        }
    });
}
