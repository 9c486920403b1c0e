//! Jobs that are no longer polled, and wakers that panic, strand nobody else.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use anysem::limiter::{Acquire, Builder};
use anysem::{Limiter, Rate, Slot, Spawn};
use anysem_testkit::{CountingWaker, secs};
use fastrand::Rng;
use futures_util::future::join_all;

use crate::support::{Jobs, assert_limiter_free, poll_once, waiting};

#[test]
fn an_acquire_that_is_polled_once_and_kept_is_passed_and_keeps_its_place() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(100).rate(Rate::per_second(10)).build();
    drop(limiter.try_acquire());
    let mut kept = waiting(limiter.acquire());
    let (waker, mut next) = (CountingWaker::new(), Box::pin(limiter.acquire()));
    // By hand, so that a job which only ever wakes itself fails the test and does not hang it.
    let started = (0..10).find_map(|_| {
        let wakes = waker.wakes();
        if let Poll::Ready(slot) = waker.poll(next.as_mut()) {
            return Some(slot);
        }
        while waker.wakes() == wakes {
            assert!(jobs.clock.advance_to_next(), "nothing will wake it");
        }
        None
    });
    assert!(started.is_some_and(|slot| slot.is_ok()));
    assert!((1100..=2100).contains(&jobs.now()), "{}", jobs.now());

    let mut later = waiting(limiter.acquire());
    assert!(poll_once(&mut kept).is_ready());
    assert!(poll_once(&mut later).is_pending());
}

/// Each makes jobs wait in another way.
const BOTTLENECKS: [fn(Builder) -> Builder; 5] = [
    |builder| builder.limit(1),
    |builder| builder.rate(Rate::per_second(10)),
    |builder| builder.limit(2).rate(Rate::per_second(3).unpaced()),
    |builder| builder.limit_per_key(1),
    |builder| builder.limit(2).rate_per_key(Rate::per_second(5)),
];

#[test]
fn live_jobs_finish_wherever_abandoned_ones_stand_in_the_queue() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (executor, jobs) = Jobs::new();
        let limiter = rng.choice(BOTTLENECKS).unwrap()(jobs.limiter()).build();
        let (mut live, mut abandoned) = (Vec::new(), Vec::new());
        for id in 0..rng.u64(2..20) {
            let (key, priority) = (rng.u8(..2), rng.i8(0..=1));
            if rng.u8(..3) == 0 {
                let mut acquire = limiter.acquire().key(key).priority(priority);
                if poll_once(&mut acquire).is_pending() {
                    abandoned.push(acquire);
                }
            } else {
                let run = limiter.run_once(jobs.ok(id, rng.u64(0..300)));
                live.push(executor.spawn(run.key(key).priority(priority)));
            }
            executor.block_on(jobs.at(jobs.now() + rng.u64(0..50)));
        }
        let finished = catch_unwind(AssertUnwindSafe(|| executor.block_on(join_all(live))));
        assert!(finished.is_ok(), "seed {seed}: {limiter:?}");
        // The work, the grace periods, and one interval between a job's own checks.
        let at_most = 7000 + 1000 * abandoned.len() as u64 + 3500;
        assert!(jobs.now() < at_most, "seed {seed}: {}", jobs.now());
    }
}

struct Panics;

impl Wake for Panics {
    fn wake(self: Arc<Self>) {
        panic!("this waker panics");
    }
}

fn poll_with_panicking_waker(future: Pin<&mut impl Future>) {
    let waker = Waker::from(Arc::new(Panics));
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn a_waker_that_panics_does_not_keep_the_next_from_being_woken() {
    let changes: [fn(&Limiter, Slot<'_>); 5] = [
        |limiter, _| limiter.close(),
        |limiter, _| limiter.clear(),
        |limiter, _| limiter.set_limit(9),
        |_, slot| drop(slot),
        |limiter, slot| {
            limiter.pause();
            drop(slot);
            limiter.resume();
        },
    ];
    for change in changes {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(3).build();
        let slot = executor.block_on(limiter.acquire().weight(3)).unwrap();
        let mut faulty: [Acquire; 2] = [limiter.acquire(), limiter.acquire()];
        faulty
            .iter_mut()
            .for_each(|it| poll_with_panicking_waker(Pin::new(it)));
        let (waker, mut last) = (CountingWaker::new(), limiter.acquire());
        assert!(waker.poll(Pin::new(&mut last)).is_pending());

        assert!(catch_unwind(AssertUnwindSafe(|| change(&limiter, slot))).is_err());
        assert_eq!(waker.wakes(), 1);
        assert!(waker.poll(Pin::new(&mut last)).is_ready());
        drop(faulty);
        assert_eq!((limiter.running(), limiter.queued()), (0, 0));
    }
}

#[test]
fn a_waker_that_panics_does_not_hide_idleness_from_others() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let slot = limiter.try_acquire();
    let (mut faulty, mut other) = (pin!(limiter.wait_idle()), pin!(limiter.wait_idle()));
    poll_with_panicking_waker(faulty.as_mut());
    let waker = CountingWaker::new();
    assert!(waker.poll(other.as_mut()).is_pending());
    assert!(catch_unwind(AssertUnwindSafe(|| drop(slot))).is_err());
    assert_eq!(waker.wakes(), 1);
    assert_limiter_free(&limiter, 1);
}

#[test]
fn a_callback_that_panics_loses_no_slot() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).rate(Rate::per_second(9)).build();
    let run = limiter
        .run_once(jobs.ok(0, 5))
        .feedback(|_, _| panic!("it panics"));
    assert!(catch_unwind(AssertUnwindSafe(|| executor.block_on(run))).is_err());
    assert_limiter_free(&limiter, 1);
}

#[test]
fn debug_says_what_the_queue_waits_for() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .limit(1)
        .quota("tokens", Rate::per_second(1))
        .build();
    let says = |text: &str| assert!(format!("{limiter:?}").contains(text), "{limiter:?}");
    let slot = limiter.try_acquire();
    let free = waiting(limiter.acquire().charge("tokens", 0));
    says("waiting_for: slots");
    drop(slot);
    says("waiting_for: a job that was woken");
    drop(free);
    let _charged = waiting(limiter.acquire());
    says("waiting_for: the quota tokens");
    limiter.pause_for(secs(1));
    says("waiting_for: the end of a pause");
}
