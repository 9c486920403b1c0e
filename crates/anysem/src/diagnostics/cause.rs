//! Decides why each resource has waiters, and which reason to show first.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;

use super::deadlock::{self, Edge};
use super::snapshot::{Entry, Queue, Snapshot, Waits};

pub(super) enum Cause<'a> {
    Deadlock(Vec<Edge<'a>>),
    NeverPolled {
        granted: &'a Entry,
        /// What its task waits for instead.
        wait: Option<&'a Entry>,
    },
    TooLarge(&'a Entry),
    Paused(&'a Entry),
    HeldLong {
        holder: &'a Entry,
        wait: Option<&'a Entry>,
    },
    /// A semaphore has no permits at all, as is normal for one that counts events.
    Empty(&'a Entry),
    /// A limiter holds its waiters back for something other than slots.
    Throttled(&'a Entry),
}

impl Cause<'_> {
    /// What is surely a fault comes first. What may follow from another cause, or be meant, is last.
    fn rank(&self) -> (u8, Reverse<Duration>) {
        let (rank, entry) = match self {
            Self::Deadlock(cycle) => (0, cycle[0].wait),
            Self::NeverPolled { granted, .. } => (1, *granted),
            Self::TooLarge(waiter) => (2, *waiter),
            Self::Paused(waiter) => (3, *waiter),
            Self::HeldLong { holder, wait: None } => (4, *holder),
            Self::Empty(waiter) => (5, *waiter),
            Self::Throttled(waiter) => (6, *waiter),
            Self::HeldLong { holder, .. } => (7, *holder),
        };
        (rank, Reverse(entry.age))
    }
}

/// At most one cause for each resource, the likeliest first. Nothing younger than `min_age` counts.
pub(super) fn find(snapshot: &Snapshot, min_age: Duration) -> Vec<Cause<'_>> {
    let deadlocks = deadlock::find(snapshot, min_age);
    let mut is_deadlocked = vec![false; snapshot.queues.len()];
    for edge in deadlocks.iter().flatten() {
        is_deadlocked[edge.holder.queue] = true;
    }
    let waits = Waits::new(snapshot.queues.iter().flat_map(|queue| &queue.waiters));
    let others = snapshot
        .queues
        .iter()
        .zip(is_deadlocked)
        .filter(|(_, is_deadlocked)| !is_deadlocked)
        .filter_map(|(queue, _)| cause_of(queue, &waits, min_age));
    let mut causes: Vec<_> = deadlocks
        .into_iter()
        .map(Cause::Deadlock)
        .chain(others)
        .collect();
    causes.sort_by_key(Cause::rank);
    causes
}

fn cause_of<'a>(queue: &'a Queue, waits: &Waits<'a>, min_age: Duration) -> Option<Cause<'a>> {
    let is_old = |entry: &&Entry| entry.age >= min_age;
    let old_waiter = queue.waiters.iter().find(is_old);
    if queue.status.paused {
        return old_waiter.map(Cause::Paused);
    }
    let is_limiter = queue.is_limiter();
    if let Some(granted) = queue.granted.iter().find(is_old).filter(|_| !is_limiter) {
        let wait = waits.in_task_of(granted);
        return Some(Cause::NeverPolled { granted, wait });
    }
    let head = queue.waiters.first()?;
    let mut old_holders = queue.holders.iter().filter(is_old);
    let held_long = |holder| Cause::HeldLong {
        holder,
        wait: waits.of(holder),
    };
    if is_limiter && queue.in_use().saturating_add(head.weight) <= queue.total() {
        // Its key's limit may be what a job and the job inside it compete for.
        let nested = |holder: &&Entry| waits.of(holder).is_some_and(|it| it.queue == head.queue);
        return old_holders
            .find(nested)
            .map(held_long)
            .or(old_waiter.map(Cause::Throttled));
    }
    if head.weight > queue.total() {
        return match queue.total() {
            0 => old_waiter.map(Cause::Empty),
            _ => old_waiter.map(|_| Cause::TooLarge(head)),
        };
    }
    // A slow holder is in nobody's way while the other permits change hands.
    let is_stalled = queue.stalled_for >= min_age;
    old_holders.next().filter(|_| is_stalled).map(held_long)
}
