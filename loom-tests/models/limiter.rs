//! A `Limiter` loses no slot, token or wake-up between its lock and its wakers.

use std::future::ready;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use loom::cell::Cell;

use crate::anysem::limiter::Builder;
use crate::anysem::{Error, Limiter, Rate};
use crate::harness::*;

/// A limiter, and a handle on it for each role.
fn limiter_with<const HANDLES: usize>(
    policies: impl FnOnce(Builder) -> Builder,
) -> [Limiter; HANDLES] {
    let limiter = policies(Limiter::builder(StoppedClock::default())).build();
    std::array::from_fn(|_| limiter.clone())
}

fn assert_idle_with_every_slot_free(limiter: &Limiter) {
    assert_eq!((limiter.running(), limiter.queued()), (0, 0));
    assert!(Signal::new().poll(pin!(limiter.wait_idle())).is_ready());
    let slots: Vec<_> = std::iter::from_fn(|| limiter.try_acquire()).collect();
    assert_eq!(slots.len(), limiter.limit());
}

#[test]
fn jobs_take_turns_and_see_each_others_writes() {
    for has_keys in [false, true] {
        unbounded(move || {
            let [limiter] = limiter_with(|it| it.limit(1));
            let count = Rc::new(Cell::new(0));
            let [first, second] = [1, 2].map(|key| {
                let count = count.clone();
                let run =
                    limiter.run_once(async move { Ok::<_, ()>(count.replace(count.get() + 1)) });
                if has_keys { run.key(key) } else { run }
            });
            race![block_on(first).unwrap(), block_on(second).unwrap()];
            assert_eq!(count.get(), 2);
            assert_idle_with_every_slot_free(&limiter);
        });
    }
}

#[test]
fn an_offer_to_a_job_that_is_dropped_goes_to_the_next() {
    unbounded(|| {
        let [limiter] = limiter_with(|it| it.limit(1));
        let held = limiter.try_acquire();
        let (first, mut second) = (
            Parked::new(limiter.acquire()),
            Parked::new(limiter.acquire()),
        );
        race![drop(held), drop(first)];
        assert!(second.outcome().unwrap().is_ok());
        assert_idle_with_every_slot_free(&limiter);
    });
}

#[test]
fn two_changes_that_each_wake_several_jobs_leave_none_asleep() {
    unbounded(|| {
        let [limiter, raiser] = limiter_with(|it| it.limit(2));
        let held = block_on(limiter.acquire().weight(2));
        let mut waiting = [(); 4].map(|()| Parked::new(limiter.acquire()));
        race![drop(held), raiser.set_limit(4)];
        let slots = waiting
            .each_mut()
            .map(|job| job.outcome().unwrap().unwrap());
        drop(slots);
        assert_idle_with_every_slot_free(&limiter);
    });
}

#[test]
fn a_job_that_arrives_during_a_close_is_told() {
    unbounded(|| {
        let [limiter, closer] = limiter_with(|it| it.limit(1));
        let (_held, arrival) = (limiter.try_acquire(), limiter.acquire());
        race![
            assert_eq!(block_on(arrival).err(), Some(Error::Closed)),
            closer.close()
        ];
        assert_eq!(limiter.queued(), 0);
    });
}

#[test]
fn a_pause_holds_against_a_slot_that_is_being_handed_on() {
    unbounded(|| {
        let [limiter, pauser] = limiter_with(|it| it.limit(1));
        let held = limiter.try_acquire();
        let mut next = Parked::new(limiter.acquire());
        race![drop(held), pauser.pause()];
        assert!(next.outcome().is_none());
        limiter.resume();
        assert!(next.outcome().unwrap().is_ok());
    });
}

#[test]
fn two_jobs_share_out_exactly_the_tokens_that_are_left() {
    for left in [1, 2] {
        unbounded(move || {
            let rate = Rate::per_minute(left).unpaced();
            let [limiter] = limiter_with(|it| it.rate(rate).max_queue(0));
            let [first, second] = [(); 2].map(|()| limiter.run_once(ready(Ok::<_, ()>(()))));
            race![block_on(first).ok(), block_on(second).ok()];
            assert_eq!(limiter.stats().totals.succeeded, left.into());
        });
    }
}

#[test]
fn a_refund_reaches_a_job_that_is_arriving() {
    unbounded(|| {
        let [limiter] = limiter_with(|it| it.rate(Rate::per_minute(1).unpaced()));
        let (held, arrival) = (limiter.try_acquire().unwrap(), limiter.acquire());
        held.feedback(|feedback| feedback.used("rate", 0));
        race![drop(held), drop(block_on(arrival).unwrap())];
        assert_eq!(limiter.stats().available("rate"), Some(0));
    });
}

#[test]
fn a_start_that_saw_no_need_for_the_clock_still_obeys_a_new_timed_pause() {
    unbounded(|| {
        let [limiter, starter, pauser] = limiter_with(|it| it);
        let attempts_at_pause = Rc::new(std::cell::Cell::new(0));
        let attempts = attempts_at_pause.clone();
        race![drop(starter.try_acquire()), {
            pauser.pause_for(Duration::from_secs(1));
            attempts.set(pauser.stats().totals.attempts);
        }];
        sometimes(attempts_at_pause.get() == 0);
        assert_eq!(limiter.stats().totals.attempts, attempts_at_pause.get());
    });
}

#[test]
fn a_brief_idle_moment_is_not_missed() {
    bounded(3, || {
        let [limiter, user] = limiter_with(|it| it.limit(1));
        let held = limiter.try_acquire();
        let mut idle = Parked::new(limiter.wait_idle());
        let late = limiter.wait_idle();
        race![block_on(late), {
            drop(held);
            drop(user.try_acquire());
        }];
        let _busy_again = limiter.try_acquire();
        assert!(idle.outcome().is_some());
    });
}

#[test]
fn a_job_that_is_made_during_a_drain_is_refused_or_waited_for() {
    unbounded(|| {
        let [maker, drainer] = limiter_with(|it| it);
        let made = Rc::new(std::cell::Cell::new(None));
        let was_idle = Rc::new(std::cell::Cell::new(false));
        let (call, idle) = (made.clone(), was_idle.clone());
        race![call.set(Some(maker.acquire())), {
            drainer.drain();
            idle.set(Signal::new().poll(pin!(drainer.wait_idle())).is_ready());
        }];
        let has_started = block_on(made.take().unwrap()).is_ok();
        sometimes(has_started);
        assert!(!(has_started && was_idle.get()));
    });
}

#[test]
fn a_job_that_claims_an_offer_sees_what_the_last_one_wrote() {
    unbounded(|| {
        let [limiter] = limiter_with(|it| it.limit(1));
        let written = Rc::new(Cell::new(0));
        let read = written.clone();
        let held = limiter.try_acquire();
        let mut next = Box::pin(limiter.run_once(async move { Ok::<_, ()>(read.get()) }));
        assert!(Signal::new().poll(next.as_mut()).is_pending());
        race![assert_eq!(block_on(next), Ok(1)), {
            written.set(1);
            drop(held);
        }];
        assert_idle_with_every_slot_free(&limiter);
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn an_arrival_starts_although_it_races_a_release_and_a_lower_limit() {
        bounded(2, || {
            let [limiter, lowerer] = limiter_with(|it| it.limit(2));
            let held = block_on(limiter.acquire().weight(2));
            let arrival = limiter.acquire();
            race![
                drop(block_on(arrival).unwrap()),
                drop(held),
                lowerer.set_limit(1)
            ];
            assert_idle_with_every_slot_free(&limiter);
        });
    }

    #[test]
    fn an_urgent_arrival_that_takes_an_offer_away_strands_nobody() {
        bounded(1, || {
            let [limiter] = limiter_with(|it| it.limit(1));
            let held = limiter.try_acquire();
            let [plain, urgent] = [0, 9].map(|priority| limiter.acquire().priority(priority));
            race![drop(block_on(plain)), drop(block_on(urgent)), drop(held)];
            assert_idle_with_every_slot_free(&limiter);
        });
    }
}
