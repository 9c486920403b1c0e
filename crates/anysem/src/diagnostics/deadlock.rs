//! Finds holders that wait for each other, by reducing the wait-for graph.
//!
//! A cycle alone proves nothing, because a holder outside it may free enough permits. So every old
//! waiter is first presumed stuck. Those are acquitted who could be served if every holder that is
//! not held up by a stuck waiter let go, until nobody is. The cycles among the rest are deadlocks.

use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;

use super::snapshot::{Entry, Queue, Snapshot, Waits, total_weight};

/// A holder, and the wait that keeps it from letting go.
#[derive(Clone, Copy)]
pub(super) struct Edge<'a> {
    pub(super) holder: &'a Entry,
    pub(super) wait: &'a Entry,
}

/// The deadlocks among those who have waited for at least `min_age`.
pub(super) fn find(snapshot: &Snapshot, min_age: Duration) -> Vec<Vec<Edge<'_>>> {
    let queues = &snapshot.queues;
    let edges = stuck_holders(queues, min_age);
    // One way out of each resource is enough to find a cycle. Prefer one that leads elsewhere.
    let way_out = |queue: usize| {
        let to_itself = |edge: &&Edge<'_>| edge.wait.queue == queue;
        edges[queue].iter().min_by_key(to_itself).copied()
    };

    let mut deadlocks = Vec::new();
    let mut visited = vec![false; queues.len()];
    for mut queue in 0..queues.len() {
        let mut path: Vec<Edge<'_>> = Vec::new();
        while !core::mem::replace(&mut visited[queue], true) {
            let Some(edge) = way_out(queue) else { break };
            path.push(edge);
            queue = edge.wait.queue;
        }
        match path.iter().position(|edge| edge.holder.queue == queue) {
            // Its holders all wait for more of the same resource.
            Some(start) if start + 1 == path.len() => deadlocks.push(edges[queue].clone()),
            Some(start) => deadlocks.push(path.split_off(start)),
            None => {}
        }
    }
    deadlocks.retain(|cycle| is_credible(cycle, queues));
    deadlocks
}

/// For each resource, the holders that can never let go.
fn stuck_holders(queues: &[Queue], min_age: Duration) -> Vec<Vec<Edge<'_>>> {
    let mut stuck: Vec<&[Entry]> = queues.iter().map(servable_waiters).collect();
    loop {
        let old = stuck
            .iter()
            .copied()
            .flatten()
            .filter(|waiter| waiter.age >= min_age);
        let waits = Waits::new(old);
        let edge = |holder| waits.of(holder).map(|wait| Edge { holder, wait });
        let edges: Vec<Vec<_>> = queues
            .iter()
            .map(|queue| queue.holders.iter().filter_map(edge).collect())
            .collect();

        let mut is_settled = true;
        for ((queue, stuck), edges) in queues.iter().zip(&mut stuck).zip(&edges) {
            let lost = total_weight(edges.iter().map(|edge| edge.holder));
            let left = queue.total().saturating_sub(lost);
            // The first waiter that does not fit holds up all those behind it.
            let served = stuck.iter().take_while(|it| it.weight <= left).count();
            *stuck = &stuck[served..];
            is_settled &= served == 0;
        }
        if is_settled {
            return edges;
        }
    }
}

/// The waiters that only holders stand in the way of. The others have a cause of their own.
fn servable_waiters(queue: &Queue) -> &[Entry] {
    let fits = |waiter: &&Entry| !queue.status.paused && waiter.weight <= queue.total();
    &queue.waiters[..queue.waiters.iter().take_while(fits).count()]
}

/// One task that seems to wait for its own permits has usually handed them to tasks it spawned.
fn is_credible(cycle: &[Edge<'_>], queues: &[Queue]) -> bool {
    cycle.iter().any(|Edge { holder, .. }| {
        holder.is_job || queues[holder.queue].is_lock() || holder.owner != cycle[0].holder.owner
    })
}
