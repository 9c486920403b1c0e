//! Seeded mixes of tenants, bottlenecks and late executors.

use std::time::Duration;

use anysem::Rate;
use anysem_testkit::{ms, secs};
use fastrand::Rng;

use super::assert_parts;
use super::tenant::{Habit, Tenant};
use super::world::{Lateness, PROMPT, World};
use crate::support::for_each_seed;

#[derive(Clone, Copy, Debug)]
enum Bottleneck {
    Slots(usize),
    Quota(Rate),
}

#[derive(Debug)]
struct Mix {
    lateness: Lateness,
    /// The length of a middling job.
    unit: Duration,
    bottleneck: Bottleneck,
    tenants: Vec<Tenant>,
}

impl Mix {
    fn random(rng: &mut Rng) -> Self {
        let late = rng.choice([ms(1), ms(30), secs(2)]).unwrap();
        let lateness = [PROMPT, Lateness::Always(late), Lateness::UpTo(late)];
        // A slot stands idle while its next job waits for a poll, and so do a period's tokens. No
        // limiter can help that, so jobs and periods are long beside the lateness.
        let (unit, period) = (late * 40, late * 100);
        let rate = Rate::per(rng.u32(60..200), period);
        let bottlenecks = [rate, rate.unpaced()].map(Bottleneck::Quota);
        let slots = Bottleneck::Slots(rng.usize(8..40));
        let bottleneck = rng.choice(bottlenecks).filter(|_| rng.bool());
        let mut mix = Self {
            lateness: rng.choice(lateness).unwrap(),
            unit,
            bottleneck: bottleneck.unwrap_or(slots),
            tenants: Vec::new(),
        };
        for index in 0..rng.usize(2..6) {
            // The first always wants more, so that there is something to divide.
            let habit = rng.u8(..if index == 0 { 3 } else { 7 });
            mix.tenants.push(mix.random_tenant(habit, rng));
        }
        mix
    }

    fn random_tenant(&self, habit: u8, rng: &mut Rng) -> Tenant {
        let mut tenant = Tenant {
            share: rng.choice([1, 1, 2, 5]).unwrap(),
            weight: rng.choice([1, 1, 1, 2]).unwrap(),
            cost: rng.choice([1, 1, 3]).unwrap(),
            ..Tenant::new(Habit::Map)
                .holding(self.unit.mul_f64(rng.choice([0.5, 1.0, 4.0]).unwrap()))
        };
        let is_unpaced = matches!(self.bottleneck, Bottleneck::Quota(rate) if rate.is_unpaced());
        let calls_to_fill = self.capacity() / self.size_of_job(&tenant);
        tenant.habit = match habit {
            0 => Habit::Loops(600),
            1 => Habit::Map,
            2 => Habit::Stream,
            // It cannot use its part of tokens that all come at once, and none are kept for it.
            3 if !is_unpaced => Habit::Loops(1),
            3 | 4 => Habit::Random(calls_to_fill * rng.f64() * 0.3),
            5 => Habit::Visits(calls_to_fill * rng.f64() * 0.1),
            _ => Habit::Random(calls_to_fill * 1.5),
        };
        if habit == 6 {
            tenant.patience = Some(self.unit * 20);
        }
        tenant
    }

    /// Slots, or tokens a second.
    fn capacity(&self) -> f64 {
        match self.bottleneck {
            Bottleneck::Slots(limit) => limit as f64,
            Bottleneck::Quota(rate) => f64::from(rate.tokens()) / rate.period().as_secs_f64(),
        }
    }

    /// Slot seconds, or tokens.
    fn size_of_job(&self, tenant: &Tenant) -> f64 {
        match self.bottleneck {
            Bottleneck::Slots(_) => tenant.weight as f64 * tenant.hold.as_secs_f64(),
            Bottleneck::Quota(_) => tenant.cost.into(),
        }
    }

    /// What each tenant is due: its share of what those that want less leave.
    fn fair_parts(&self) -> Vec<f64> {
        let wanted = |tenant: &Tenant| match tenant.habit {
            Habit::Loops(callers) => callers as f64 / tenant.hold.as_secs_f64(),
            Habit::Random(calls) | Habit::Visits(calls) => calls,
            Habit::Map | Habit::Stream => f64::INFINITY,
        } * self.size_of_job(tenant);
        let parts_at = |level: f64| {
            Vec::from_iter(self.tenants.iter().map(|tenant| match tenant.habit {
                Habit::Visits(_) => wanted(tenant),
                _ => wanted(tenant).min(level * f64::from(tenant.share)),
            }))
        };
        let levels = (1..=1000).map(|step| self.capacity() * f64::from(step) / 1000.0);
        let is_full = |parts: &Vec<f64>| parts.iter().sum::<f64>() >= self.capacity() * 0.999;
        levels.map(parts_at).find(is_full).unwrap()
    }
}

#[test]
fn each_tenant_gets_its_part_and_the_bottleneck_stays_busy() {
    for_each_seed(40, |seed| {
        let mix = Mix::random(&mut Rng::with_seed(seed));
        println!("{mix:?}");
        let policies = |builder: anysem::limiter::Builder| match mix.bottleneck {
            Bottleneck::Slots(limit) => builder.limit(limit),
            Bottleneck::Quota(rate) => builder.rate(rate),
        };
        let world = World::new(seed, mix.lateness, policies, &mix.tenants);
        let (from, to) = (mix.unit * 25, mix.unit * 225);
        let used = match mix.bottleneck {
            Bottleneck::Slots(_) => world.slots(from, to),
            Bottleneck::Quota(_) => world.tokens(from, to),
        };
        match mix.bottleneck {
            Bottleneck::Slots(limit) => assert!(world.most_slots() <= limit),
            Bottleneck::Quota(rate) => {
                assert!(world.fullest_window(rate.period()) <= rate.window_limit());
            }
        }
        let busy = used.iter().sum::<f64>() / mix.capacity();
        assert!(busy >= 0.85, "{busy:.2} of the bottleneck was used");
        assert_parts(&used, &mix.fair_parts());
    });
}
