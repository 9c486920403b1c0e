//! How the cost of each operation changes with the length of the queue.

use std::cmp::Reverse;
use std::pin::Pin;
use std::time::Duration;

use anysem::{Acquire, Semaphore};

use crate::contender::{poll, ready};
use crate::race::{Track, median, nanoseconds_each, timed};
use crate::table::{Table, count, time};

pub(crate) fn run(track: &mut Track) {
    if !track.starts("Semaphore growth") {
        return;
    }
    let header = [
        "Waiters",
        "Priorities",
        "Queue",
        "Cancel, in random order",
        "Grant",
    ];
    let mut table = Table::new("docs/benchmarks.md: Growth", header);
    for levels in [1, 256] {
        for waiters in [1_000, 100_000, 1_000_000] {
            let waiters = track.scaled(waiters);
            let rounds: Vec<_> = (0..track.rounds(7))
                .map(|_| round(waiters, levels))
                .collect();
            let steps = (0..3).map(|step| median(rounds.iter().map(|it| it[step]).collect()));
            let times = steps.map(|total| time(nanoseconds_each(total, waiters)));
            table.row(
                &count(waiters),
                [levels.to_string()].into_iter().chain(times),
            );
        }
    }
    table.print();
}

/// The times to queue all the waiters, to cancel them all, and to grant them all.
fn round(waiters: usize, levels: u16) -> [Duration; 3] {
    let mut random = fastrand::Rng::with_seed(1);
    let priorities: Vec<i8> = (0..waiters).map(|_| random.u16(..levels) as i8).collect();
    let semaphore = Semaphore::new(0);
    let acquire = |index: usize| Some(semaphore.request(1).priority(priorities[index]).acquire());
    let mut slots: Vec<Pin<Box<Option<Acquire<'_>>>>> =
        (0..waiters).map(|_| Box::pin(None)).collect();
    let queue_all = |slots: &mut [Pin<Box<Option<_>>>]| {
        for (index, slot) in slots.iter_mut().enumerate() {
            slot.set(acquire(index));
            assert!(poll(slot.as_mut().as_pin_mut().unwrap()).is_pending());
        }
    };
    let mut order: Vec<usize> = (0..waiters).collect();

    let queue = timed(|| queue_all(&mut slots));
    random.shuffle(&mut order);
    let cancel = timed(|| order.iter().for_each(|&index| slots[index].set(None)));

    queue_all(&mut slots);
    order.sort_by_key(|&index| (Reverse(priorities[index]), index));
    semaphore.add_permits(1);
    let grant = timed(|| {
        for &index in &order {
            drop(ready(slots[index].as_mut().as_pin_mut().unwrap()));
        }
    });
    [queue, cancel, grant]
}
