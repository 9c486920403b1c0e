//! What a fleet does while its store can be reached.

use std::cell::RefCell;
use std::rc::Rc;

use anysem::{Error, KeyLimits, Rate, Retry, Timer};
use anysem_testkit::{ms, secs};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use super::network::{CALM, Fleet, Weather};
use super::{fullest_window, keep_busy, starts_since};

#[test]
fn a_job_is_queued_until_its_grant_and_its_attempt_timeout_begins_then() {
    let fleet = Fleet::new(
        1,
        Weather {
            delay: ms(200),
            ..CALM
        },
    );
    let [limiter] = fleet.start(|it| it.limit(1).attempt_timeout(ms(50)));
    let meanwhile = fleet
        .clock()
        .sleep(ms(100))
        .map(|()| (limiter.running(), limiter.queued()));
    let run = limiter.run(|_| fleet.jobs.ok(7, 49));
    assert_eq!(
        fleet.executor.block_on(join(run, meanwhile)),
        (Ok(7), (0, 1))
    );
    assert!(limiter.try_acquire().is_none());
}

#[test]
fn one_busy_process_gets_the_whole_limit_and_then_shares_it() {
    let fleet = Fleet::new(1, CALM);
    let limiters = fleet.start::<3>(|it| it.limit(12));
    keep_busy(&fleet, 0, &limiters[0], 100);
    fleet.run_for(secs(10));
    assert!(starts_since::<1>(&fleet, 0)[0] >= 1140);

    (1..3).for_each(|process| keep_busy(&fleet, process, &limiters[process], 100));
    fleet.run_for(secs(11));
    let starts = starts_since::<3>(&fleet, fleet.jobs.now() - 10_000);
    assert!(
        starts.iter().all(|it| (360..=410).contains(it)),
        "{starts:?}"
    );
    assert_eq!(fleet.jobs.gauge.peak(), 12);
}

#[test]
fn a_busy_process_starves_no_other_of_slots_or_tokens() {
    let bounds = [
        |it: anysem::limiter::Builder| it.limit(1),
        |it: anysem::limiter::Builder| it.limit(8),
        |it: anysem::limiter::Builder| it.limit_per_key(1),
        |it: anysem::limiter::Builder| it.rate(Rate::per_second(50)),
        |it: anysem::limiter::Builder| it.rate(Rate::per_second(50).unpaced()),
        |it: anysem::limiter::Builder| it.rate_per_key(Rate::per_second(50).unpaced()),
    ];
    for (index, bound) in bounds.into_iter().enumerate() {
        let fleet = Fleet::new(1, CALM);
        let [busy, quiet] = fleet.start(bound);
        keep_busy(&fleet, 0, &busy, 20);
        let weight = quiet.limit().min(if index == 1 { 8 } else { 1 });
        for _ in 0..10 {
            fleet.run_for(ms(777));
            let call = quiet
                .run(|_| fleet.jobs.ok(1, 20))
                .weight(weight)
                .queue_timeout(ms(1100));
            assert_eq!(fleet.executor.block_on(call), Ok(1), "{index}");
        }
    }
}

#[test]
fn fourfold_estimates_use_nine_tenths_of_a_quota_and_never_more() {
    let fleet = Fleet::new(1, CALM);
    let limiters = fleet.start::<3>(|it| {
        it.limit(20)
            .quota("tokens", Rate::per_minute(60_000).unpaced())
    });
    let starts = Rc::new(RefCell::new(Vec::new()));
    for (process, limiter) in limiters.iter().enumerate() {
        let (jobs, starts) = (fleet.jobs.clone(), Rc::clone(&starts));
        let costs = (process as u64..)
            .step_by(3)
            .map(|seed| fastrand::Rng::with_seed(seed).u64(200..=1000));
        let map = limiter.map(costs, move |cost, _| {
            starts.borrow_mut().push((jobs.clock.now(), cost));
            jobs.ok(cost, 100 + cost)
        });
        let map = map.per_item(|cost, options| options.charge("tokens", 4 * *cost as u32));
        fleet.spawn_in(
            process,
            map.read_ahead(1)
                .feedback(|cost, it| it.used("tokens", cost.unwrap() as u32)),
        );
    }
    fleet.run_for(secs(1200));
    let starts = starts.borrow();
    let used = starts.iter().map(|it| it.1).sum::<u64>() as f64 / (20.0 * 60_000.0);
    assert!(used >= 0.9, "{used}");
    assert!(fullest_window(&starts, secs(60)) <= 60_000);
}

#[test]
fn a_pace_that_is_faster_than_a_round_trip_is_reached() {
    for processes in [1, 3] {
        let fleet = Fleet::new(1, CALM);
        let limiters = fleet.start::<3>(|it| it.rate(Rate::per_second(2000)));
        (0..processes).for_each(|process| keep_busy(&fleet, process, &limiters[process], 5));
        fleet.run_for(secs(3));
        let starts = starts_since::<3>(&fleet, 0);
        assert!(
            (5400..=6000).contains(&starts.iter().sum::<usize>()),
            "{starts:?}"
        );
    }
}

#[test]
fn under_load_one_message_serves_several_jobs_and_an_idle_process_only_renews() {
    let fleet = Fleet::new(1, CALM);
    let limiters = fleet.start::<2>(|it| {
        it.limit(64)
            .rate_per_key(Rate::per_second(1 << 20).unpaced())
    });
    let call = |id| limiters[1].run_once(fleet.jobs.ok(1, 3)).key(id % 50);
    let map = limiters[0].map(0..3000, |_, _| fleet.jobs.ok(0, 3));
    fleet
        .executor
        .block_on(join(map, join_all((0..3000).map(call))));
    assert!(fleet.messages.get() < 6000 / 5, "{}", fleet.messages.get());

    fleet.run_for(secs(1));
    fleet.messages.set(0);
    fleet.run_for(secs(100));
    assert!((58..=62).contains(&fleet.messages.get()));
    assert!(limiters.iter().all(|it| it.stats().keys == 0));
}

#[test]
fn one_processs_pause_or_throttle_holds_the_others_within_two_round_trips() {
    for is_throttle in [false, true] {
        let fleet = Fleet::new(1, CALM);
        let [told, other] = fleet.start(|it| it.limit(8).retry(Retry::new().retries(0)));
        keep_busy(&fleet, 1, &other, 2);
        fleet.run_for(ms(100));
        let banned = told
            .run_once(fleet.jobs.ok(0, 1))
            .feedback(|_, feedback| match is_throttle {
                true => feedback.throttled(secs(20)),
                false => told.pause_for(secs(20)),
            });
        fleet.executor.block_on(banned).unwrap();
        let banned_at = fleet.jobs.now();
        fleet.run_for(secs(19));
        assert_eq!(starts_since(&fleet, banned_at + 7), [0, 0]);
        assert_eq!(other.is_paused(), !is_throttle);
        fleet.run_for(ms(1100));
        assert!(starts_since::<2>(&fleet, banned_at + 20_000)[1] > 50);
    }
}

#[test]
fn changes_of_limit_quota_and_pause_reach_every_process() {
    let fleet = Fleet::new(1, CALM);
    let [admin, worker] = fleet.start(|it| it.limit(2));
    keep_busy(&fleet, 1, &worker, 60_000);
    let running_after = |change: &dyn Fn()| {
        change();
        fleet.run_for(ms(50));
        worker.running()
    };
    assert_eq!(running_after(&|| admin.set_limit(5)), 5);
    assert_eq!(
        running_after(&|| (admin.pause_for(secs(50)), admin.set_limit(7)).0),
        5
    );
    assert_eq!(running_after(&|| admin.cancel_pause_for()), 7);
    let rate = Rate::per_minute(3).unpaced();
    assert_eq!(
        running_after(&|| (admin.set_rate(rate), admin.set_limit(20)).0),
        10
    );
    assert_eq!((worker.limit(), worker.rate()), (20, Some(rate)));

    let [late] = fleet.start(|it| it.limit(2));
    assert_eq!(
        (late.limit(), late.stats().available("rate")),
        (20, Some(0))
    );
}

#[test]
fn an_adaptive_limit_and_a_local_pause_bind_one_process_only() {
    let fleet = Fleet::new(1, CALM);
    let [adaptive] = fleet.start(|it| it.limit(10).adaptive_limit(3..=3));
    let [paused, fixed] = fleet.start(|it| it.limit(10));
    paused.pause();
    [&adaptive, &paused, &fixed]
        .into_iter()
        .enumerate()
        .for_each(|(process, it)| {
            keep_busy(&fleet, process, it, 60_000);
            fleet.run_for(ms(100));
        });
    assert_eq!(starts_since(&fleet, 0), [3, 0, 7]);
}

#[test]
fn close_ends_a_job_that_waits_for_the_fleet_and_nothing_stays_behind() {
    for waits in [ms(0), ms(1), ms(50)] {
        let fleet = Fleet::new(1, CALM);
        let [holder, closing] = fleet.start(|it| it.limit(1));
        let slot = (waits > ms(1)).then(|| fleet.executor.block_on(holder.acquire()));
        let close = fleet.clock().sleep(waits).map(|()| closing.close());
        let (outcome, ()) = fleet.executor.block_on(join(closing.acquire(), close));
        assert_eq!(outcome.err(), Some(Error::Closed));
        drop((slot, holder, closing));
        fleet.run_for(ms(10));
        let server = fleet.server.borrow();
        assert!(server.is_at_rest() && server.members() == 0);
    }
}

#[test]
fn a_grant_that_is_not_used_goes_back_with_its_tokens() {
    let fleet = Fleet::new(1, CALM);
    let [lazy, other] = fleet.start(|it| it.limit(1).rate(Rate::per_minute(1)));
    let mut unpolled = crate::support::waiting(lazy.acquire());
    fleet.run_for(ms(10));
    fleet
        .executor
        .block_on(other.run_once(fleet.jobs.ok(0, 0)))
        .unwrap();
    assert!(
        (1000..1030).contains(&fleet.jobs.now()),
        "{}",
        fleet.jobs.now()
    );
    assert!(crate::support::poll_once(&mut unpolled).is_pending());
}

#[test]
fn a_tenant_has_one_allowance_and_a_queue_of_none_still_asks() {
    let sheds = [
        |it: anysem::limiter::Builder| it.max_queue(0),
        |it: anysem::limiter::Builder| it.max_queue_per_key(0),
        |it: anysem::limiter::Builder| it.queue_timeout(ms(0)),
        |it: anysem::limiter::Builder| it.queue_timeout(secs(30)),
    ];
    for shed in sheds {
        let fleet = Fleet::new(1, CALM);
        let replicas = fleet.start::<3>(shed);
        let plan = KeyLimits::new().quota("requests", Rate::per_minute(10).unpaced());
        let served = |tenant: &str, calls: usize| {
            let call = |id: usize| {
                replicas[id % 3]
                    .run_once(fleet.jobs.ok(0, 1))
                    .key(tenant)
                    .key_limits(&plan)
            };
            let outcomes = fleet.executor.block_on(join_all((0..calls).map(call)));
            fleet.run_for(ms(100));
            outcomes.into_iter().flatten().count()
        };
        assert_eq!(
            [
                served("acme", 7),
                served("acme", 3),
                served("acme", 9),
                served("globex", 2)
            ],
            [7, 3, 0, 2]
        );
        assert!(fleet.jobs.now() < 1000);
        let stats = replicas[0].key_stats("acme");
        assert!(
            stats.available("requests") == Some(0) && stats.more_in("requests") > Some(secs(59))
        );
        fleet.run_for(secs(60));
        assert_eq!(served("acme", 10), 10);
    }
}

#[test]
fn a_key_or_a_quota_that_the_fleet_holds_back_delays_no_other_job() {
    let fleet = Fleet::new(1, CALM);
    let [first, second] = fleet.start(|it| {
        it.limit(4)
            .limit_per_key(1)
            .quota("mail", Rate::per_minute(1))
    });
    let _held = fleet.executor.block_on(first.acquire().key("acme"));
    let _waiting = [
        second.acquire().key("acme").charge("mail", 0),
        second.acquire().key("mailer"),
    ]
    .map(|it| fleet.executor.spawn_local(it));
    fleet.run_for(ms(20));
    let free = second
        .map(0..10, |id, _| fleet.jobs.ok(id, 1))
        .key("globex")
        .charge("mail", 0);
    assert!(fleet.executor.block_on(free).iter().all(Result::is_ok));
    assert!(fleet.jobs.now() < 100 && second.queued() == 2);
}

#[test]
fn an_urgent_job_gets_its_processs_next_grant() {
    let fleet = Fleet::new(1, CALM);
    let [other, limiter] = fleet.start(|it| it.limit(4));
    keep_busy(&fleet, 0, &other, 100);
    for _ in 0..100 {
        fleet.spawn_in(1, limiter.run_once(fleet.jobs.ok(1, 100)));
    }
    fleet.run_for(ms(550));
    let submitted_at = fleet.jobs.now();
    fleet
        .executor
        .block_on(limiter.run_once(fleet.jobs.ok(2, 100)).priority(1))
        .unwrap();
    let mut later = fleet
        .jobs
        .starts()
        .into_iter()
        .filter(|it| it.0 > 0 && it.1 > submitted_at + 3);
    assert_eq!(later.next().unwrap().0, 2);
}

#[test]
fn a_debt_and_a_servers_count_bind_the_other_processes() {
    for is_debt in [false, true] {
        let fleet = Fleet::new(1, CALM);
        let [told, other] = fleet.start(|it| it.rate(Rate::per_minute(10).unpaced()));
        let call = told
            .run_once(fleet.jobs.ok(0, 1))
            .feedback(|_, feedback| match is_debt {
                true => feedback.used("rate", 7),
                false => feedback.remaining("rate", 3, secs(40)),
            });
        fleet.executor.block_on(call).unwrap();
        fleet.run_for(ms(10));
        keep_busy(&fleet, 1, &other, 1);
        fleet.run_for(secs(39));
        assert_eq!(starts_since(&fleet, 0), [1, 3]);
    }
}

/// If a new compiler or release changed these, old and new processes would no longer share a key.
#[test]
#[cfg(target_endian = "little")]
fn strings_and_fixed_width_integers_keep_their_hashes() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.limit_per_key(1));
    let calls = [limiter.acquire().key("acme"), limiter.acquire().key(7_u64)];
    fleet.executor.block_on(join_all(calls));
    // SipHash-1-3 of "acme\xff" and of 7 in eight bytes, under the secret of the store.
    let hashes = [
        0x2dacec9053aa0e2f6a9e9553f0d80530,
        0x7ebd829b4d711809da64abe07e7248a3,
    ];
    assert_eq!(fleet.server.borrow().key_hashes(), hashes);
}

#[test]
fn jobs_that_wait_only_for_the_stores_answer_do_not_fill_the_queue() {
    let fleet = Fleet::new(1, CALM);
    let [limiter] = fleet.start(|it| it.limit(10).limit_per_key(1).max_queue(1));
    let own = fleet.executor.block_on(limiter.acquire().key(1));
    let mut calls = [2, 3, 4, 1].map(|key| limiter.acquire().key(key));
    // Three are asked for. The fourth is the only one that is really queued.
    let poll = crate::support::poll_once;
    assert!(calls.iter_mut().all(|it| poll(it).is_pending()));
    drop(own);
    let slots = fleet.executor.block_on(join_all(calls));
    assert!(slots.iter().all(Result::is_ok));
}
