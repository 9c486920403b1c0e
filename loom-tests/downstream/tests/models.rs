//! The user's models.
#![cfg(loom)]

use std::sync::Arc;

use anysem_loom_downstream::Door;
use loom::future::block_on;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;

/// Without anysem's `loom` feature, loom sees nothing inside the semaphore and racy models pass.
#[test]
#[should_panic(expected = "outside a Loom model")]
fn canary_anysem_is_built_on_loom() {
    anysem::Semaphore::new(1);
}

#[test]
fn a_door_of_one_loses_no_update() {
    loom::model(|| {
        let shared = Arc::new((Door::new(1), AtomicUsize::new(0)));
        let visitors = [shared.clone(), shared.clone()].map(|shared| {
            thread::spawn(move || {
                let (door, visits) = &*shared;
                let _inside = block_on(door.enter());
                visits.store(visits.load(Relaxed) + 1, Relaxed);
            })
        });
        for visitor in visitors {
            visitor.join().unwrap();
        }
        assert_eq!(shared.1.load(Relaxed), 2);
    });
}

#[test]
#[should_panic(expected = "there was room")]
fn the_planted_race_is_found() {
    loom::model(|| {
        let door = Arc::new(Door::new(1));
        let same_door = door.clone();
        let other = thread::spawn(move || drop(same_door.enter_if_room()));
        drop(door.enter_if_room());
        other.join().unwrap();
    });
}
