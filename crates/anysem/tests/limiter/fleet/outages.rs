//! Processes that stop, and a store that cannot be reached.

use std::time::Duration;

use anysem::limiter::fleet::WakeUp;
use anysem::{Error, Rate, Retry, Timer};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use super::network::{CALM, Fleet, TIMEOUT};
use super::server::LEASE;
use super::{keep_busy, starts_since};
use crate::support::{Jobs, assert_panics};

#[test]
fn a_dead_processs_slots_return_within_a_lease() {
    let fleet = Fleet::new(1, CALM);
    let [dying, heir] = fleet.start(|it| it.limit(3));
    keep_busy(&fleet, 0, &dying, 1_000_000);
    fleet.run_for(secs(25));
    fleet
        .process(0)
        .stopped_until
        .set(Duration::from_secs(1 << 20));
    let slots = join_all((0..3).map(|_| heir.acquire().queue_timeout(LEASE)));
    assert!(fleet.executor.block_on(slots).iter().all(Result::is_ok));
}

#[test]
fn a_job_that_is_cut_off_is_stopped_before_another_gets_its_slot() {
    let fleet = Fleet::new(1, CALM);
    let [cut_off, heir] = fleet.start(|it| it.limit(1));
    let cut = fleet.clock().sleep(secs(30)).then(|()| {
        fleet.process(0).is_cut_off.set(true);
        heir.run_once(fleet.jobs.ok(1, 10))
    });
    let outcomes = fleet
        .executor
        .block_on(join(cut_off.run_once(fleet.jobs.ok(0, 1_000_000)), cut));
    assert_eq!(outcomes, (Err(Error::LeaseLost), Ok(1)));
    assert_eq!(
        (fleet.jobs.gauge.peak(), cut_off.stats().totals.lease_lost),
        (1, 1)
    );
}

#[test]
fn a_process_that_was_stopped_does_not_go_on_with_its_job_but_retries_it() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.limit(1).retry(Retry::new()));
    let jobs = fleet.jobs.clone();
    fleet.spawn_in(0, limiter.run(move |attempt| jobs.ok(attempt.into(), 5000)));
    fleet.run_for(secs(1));
    fleet.process(0).stopped_until.set(secs(30));
    fleet.executor.block_on(limiter.wait_idle());
    assert_eq!(
        (fleet.jobs.order(), limiter.stats().totals.succeeded),
        (vec![0, 1], 1)
    );
}

#[test]
fn a_job_that_holds_no_shared_slot_outlives_the_lease() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.rate(Rate::per_second(5)));
    let cut = fleet
        .clock()
        .sleep(secs(1))
        .map(|()| fleet.process(0).is_cut_off.set(true));
    assert_eq!(
        fleet
            .executor
            .block_on(join(limiter.run_once(fleet.jobs.ok(0, 60_000)), cut))
            .0,
        Ok(0)
    );
}

#[test]
fn without_the_store_jobs_wait_within_their_bounds_and_it_heals_by_itself() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.limit(5).max_queue(2));
    fleet.process(0).is_cut_off.set(true);
    let calls = join_all((0..4).map(|id| limiter.run_once(fleet.jobs.ok(id, 10))));
    let heal = fleet.clock().sleep(secs(60)).map(|()| {
        assert!(
            limiter.stats().is_unreachable && format!("{limiter:?}").contains("cannot be reached")
        );
        fleet.process(0).is_cut_off.set(false);
    });
    let (outcomes, ()) = fleet.executor.block_on(join(calls, heal));
    assert_eq!(
        outcomes,
        [Ok(0), Ok(1), Err(Error::QueueFull), Err(Error::QueueFull)]
    );
    assert!((60_000..61_200).contains(&fleet.jobs.times()[0]) && !limiter.stats().is_unreachable);
}

#[test]
fn an_ask_that_outlasts_the_lease_costs_its_tokens_once() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.rate(Rate::per(1, secs(3600)).unpaced()));
    fleet.process(0).is_cut_off.set(true);
    fleet.spawn_in(0, limiter.run_once(fleet.jobs.ok(0, 1)));
    fleet.run_for(2 * LEASE);
    fleet.process(0).is_cut_off.set(false);
    fleet.run_for(LEASE);
    assert_eq!(fleet.jobs.order(), [0]);
}

#[test]
fn with_a_share_a_process_goes_on_with_that_part_of_each_limit() {
    let bounds = [
        |it: anysem::limiter::Builder| it.limit(20),
        |it: anysem::limiter::Builder| it.limit(20).adaptive_limit(40..=40),
        |it: anysem::limiter::Builder| it.limit_per_key(20),
        |it: anysem::limiter::Builder| it.rate(Rate::per_second(20)),
        |it: anysem::limiter::Builder| it.rate_per_key(Rate::per_second(20).unpaced()),
    ];
    for bound in bounds {
        let fleet = Fleet::new(1, CALM);
        let [limiter] = fleet.start(|it| bound(it).when_unreachable(0.25));
        keep_busy(&fleet, 0, &limiter, 1000);
        let starts_in_30_s = [false, true, false].map(|is_cut_off| {
            fleet.process(0).is_cut_off.set(is_cut_off);
            fleet.run_for(TIMEOUT * 4);
            let from = fleet.jobs.now();
            fleet.run_for(secs(30));
            starts_since::<1>(&fleet, from)[0]
        });
        let [before, during, after] = starts_in_30_s;
        assert!(
            before.min(after) >= 560 && (140..=155).contains(&during),
            "{starts_in_30_s:?}: {limiter:?}"
        );
        assert_eq!(limiter.stats().totals.lease_lost, 0);
    }
    for share in [0.0, 1.1, f64::NAN] {
        assert_panics("`when_unreachable`", || {
            Jobs::new().1.limiter().when_unreachable(share)
        });
    }
}

#[test]
fn what_was_spent_without_the_store_counts_when_it_is_back() {
    let fleet = Fleet::new(1, CALM);
    let [cut_off, other] = fleet.start(|it| {
        it.rate(Rate::per(100, secs(3600)).unpaced())
            .when_unreachable(0.5)
    });
    fleet.process(0).is_cut_off.set(true);
    fleet
        .executor
        .block_on(cut_off.map(0..30, |_, _| fleet.jobs.ok(0, 1)));
    fleet.process(0).is_cut_off.set(false);
    fleet.run_for(secs(5));
    keep_busy(&fleet, 1, &other, 1);
    fleet.run_for(secs(60));
    assert_eq!(starts_since(&fleet, 0), [30, 70]);
}

#[test]
fn a_store_that_shuts_down_closes_the_limiter_and_gets_its_slots_back() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.limit(1));
    let shut_down = fleet
        .clock()
        .sleep(ms(50))
        .map(|()| fleet.process(0).wake_ups.send(WakeUp::Leave));
    let calls = join_all((0..2).map(|id| limiter.run_once(fleet.jobs.ok(id, 1000))));
    let (outcomes, _) = fleet.executor.block_on(join(calls, shut_down));
    assert_eq!(outcomes, [Err(Error::LeaseLost), Err(Error::Closed)]);
    fleet.run_for(ms(5));
    let server = fleet.server.borrow();
    assert!(server.is_at_rest() && server.members() == 0);
}
