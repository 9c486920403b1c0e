//! `BargingSemaphore`. After every race `scene.rs` checks conservation, order, the bound on
//! overtakes, wake-ups and the getters, so a model with no assertion of its own still makes those.

mod every_race;
mod operations;
mod scene;

use std::rc::Rc;

use loom::cell::Cell;

use crate::harness::{bounded, race, sometimes, unbounded};
use operations::Operation::*;
use operations::*;

#[test]
fn two_arrivals_cannot_share_the_last_overtake() {
    unbounded(|| {
        let scene = scene::Scene::new(2, 1);
        scene.arrive(3);
        let (first, second) = (Rc::clone(&scene), Rc::clone(&scene));
        race![first.try_acquire(), second.try_acquire()];
        assert_eq!(scene.semaphore.available_permits(), 1);
        scene.finish();
    });
}

#[test]
fn the_head_or_an_arrival_gets_the_permit() {
    unbounded(|| {
        HEAD_WOKEN.race(&[Poll(1), TryAcquire], |scene| {
            sometimes(scene.task(1).holds());
            sometimes(scene.task(3).holds());
            assert_ne!(scene.task(1).holds(), scene.task(3).holds());
        });
    });
}

#[test]
fn a_last_waiter_that_is_served_leaves_nobody_to_overtake() {
    unbounded(|| {
        let scene = scene::Scene::new(0, 0);
        let last = scene.arrive(1);
        scene.add(1);
        scene.poll(&last);
        let (releaser, arrival) = (Rc::clone(&scene), Rc::clone(&scene));
        race![releaser.drop_task(&last), {
            arrival.add(1);
            assert!(arrival.try_acquire().holds(), "a free permit was refused");
        }];
        scene.finish();
    });
}

#[test]
fn a_release_finds_the_waiter_that_starts_the_queue() {
    bounded(3, || {
        NOBODY_WAITS.race(&[Drop(0), Arrive(1)], |scene| {
            sometimes(scene.task(1).holds());
            sometimes(scene.task(1).is_woken());
        });
    });
}

#[test]
fn a_release_finds_a_head_that_is_going_back_to_sleep() {
    bounded(3, || {
        HEAD_YIELDED.race(&[Drop(3), Poll(1)], |scene| {
            sometimes(scene.task(1).waits());
            assert!(!scene.task(2).is_woken());
        });
    });
}

#[test]
fn an_overtaken_head_that_yields_is_polled_again() {
    unbounded(|| {
        HEAD_OVERTAKEN.race(&[Drop(3), Poll(1)], |scene| {
            sometimes(scene.task(1).waits())
        })
    });
}

#[test]
fn a_permit_added_as_the_head_is_served_reaches_the_next() {
    unbounded(|| HEAD_WOKEN.race(&[Poll(1), Add], |scene| assert!(scene.task(2).is_woken())));
}

#[test]
fn a_head_that_is_not_polled_holds_up_no_second_permit() {
    bounded(3, || {
        HEAD_ASLEEP.race(&[Drop(0), Add], |scene| assert!(scene.task(2).is_woken()));
    });
}

#[test]
fn cancelling_a_heavy_head_wakes_the_next() {
    for other in [Drop(0), TryAcquire] {
        bounded(2, move || {
            HEAVY_HEAD.race(&[Drop(1), other], |scene| assert!(scene.task(2).is_woken()));
        });
    }
}

#[test]
fn close_reaches_a_head_that_is_going_back_to_sleep() {
    bounded(3, || {
        HEAD_YIELDED.race(&[Poll(1), Close], |scene| {
            sometimes(scene.task(1).waits());
            sometimes(!scene.task(1).waits());
        });
    });
}

#[test]
fn a_release_is_visible_to_whoever_counts_the_permit() {
    unbounded(|| {
        let scene = NOBODY_WAITS.scene();
        let (releaser, counter) = (Rc::clone(&scene), Rc::clone(&scene));
        let written = Rc::new(Cell::new(false));
        let read = Rc::clone(&written);
        race![
            (written.set(true), releaser.drop_task(&releaser.task(0))),
            {
                let is_back = counter.semaphore.available_permits() > 0;
                sometimes(is_back);
                assert!(!is_back || read.get());
            }
        ];
        scene.finish();
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn an_arrival_races_the_head_for_a_release() {
        bounded(0, || {
            HEAD_YIELDED.race(&[Drop(3), Poll(1), Arrive(1)], |scene| {
                sometimes(scene.task(1).holds())
            });
        });
    }

    #[test]
    fn the_head_is_cancelled_as_it_is_offered_a_permit() {
        bounded(1, || {
            HEAD_ASLEEP.race(&[Drop(0), Drop(1), Poll(2)], |scene| {
                sometimes(scene.task(2).holds())
            });
        });
    }

    #[test]
    fn a_head_on_its_way_back_through_the_inbox_is_not_passed() {
        bounded(1, || HEAD_YIELDED.race(&[Poll(1), Drop(3), Add], |_| ()));
    }

    #[test]
    fn two_arrivals_start_the_queue_as_the_permit_comes_back() {
        bounded(0, || {
            NOBODY_WAITS.race(&[Drop(0), Arrive(1), Arrive(1)], |_| ())
        });
    }
}
