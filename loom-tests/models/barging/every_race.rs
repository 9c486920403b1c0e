//! Every two operations raced from each state. The scene's checks are the test.

use std::sync::Once;

use super::operations::Operation::{self, *};
use super::operations::*;
use crate::harness::bounded;

/// Races every two of the operations that anyone can do and the state's `own`.
fn race_every_two(start: Start, own: &[Operation]) {
    let all = [own, &[Arrive(1), TryAcquire, Add, Close]].concat();
    for (index, &first) in all.iter().enumerate() {
        let clashes = |other: &&Operation| first.task().is_some() && first.task() == other.task();
        for &second in all[index..].iter().filter(|other| !clashes(other)) {
            let named = Once::new();
            bounded(1, move || {
                // If the test fails, the last race that it printed is the one.
                named.call_once(|| println!("{first:?}, {second:?}"));
                start.race(&[first, second], |_| ());
            });
        }
    }
}

#[test]
fn with_nobody_waiting() {
    race_every_two(NOBODY_WAITS, &[Drop(0)]);
}

#[test]
fn with_the_head_asleep() {
    race_every_two(HEAD_ASLEEP, &[Drop(0), Drop(1), ChangeWaker(1), Drop(2)]);
}

#[test]
fn with_the_head_woken() {
    race_every_two(HEAD_WOKEN, &[Poll(1), Drop(1), Poll(2), Drop(2)]);
}

#[test]
fn with_the_head_overtaken() {
    race_every_two(HEAD_OVERTAKEN, &[Again(3), Poll(1), Drop(1)]);
}

#[test]
fn with_the_head_about_to_sleep() {
    race_every_two(HEAD_YIELDED, &[Drop(3), ChangeWaker(1), Drop(1), Drop(2)]);
}

#[test]
fn with_the_head_asleep_again() {
    race_every_two(HEAD_MISSED, &[Drop(3), Poll(1), Drop(1), Drop(2)]);
}

#[test]
fn with_a_permit_kept_for_the_head() {
    race_every_two(HEAD_KEPT, &[Poll(1), Drop(1), Drop(2)]);
}

#[test]
fn with_a_heavy_head() {
    race_every_two(HEAVY_HEAD, &[Drop(0), Drop(1), Poll(1), Drop(2)]);
}
