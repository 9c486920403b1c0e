//! Several limiters that share a store in memory.

mod cases;
mod histories;
mod ledger;
mod network;
mod outages;
mod server;

use std::time::Duration;

/// The most tokens that any stretch of one `period` holds, of starts that are in order.
fn fullest_window(starts: &[(Duration, u64)], period: Duration) -> u64 {
    let (mut oldest, mut held) = (0, 0);
    let held_at = starts.iter().map(|(at, tokens)| {
        held += tokens;
        while starts[oldest].0 + period <= *at {
            (held, oldest) = (held - starts[oldest].1, oldest + 1);
        }
        held
    });
    held_at.max().unwrap_or(0)
}

/// Gives a process an endless map of jobs that take `millis`, and have its number as their id.
fn keep_busy(fleet: &network::Fleet, process: usize, limiter: &anysem::Limiter, millis: u64) {
    let jobs = fleet.jobs.clone();
    fleet.spawn_in(
        process,
        limiter.map(0.., move |_: u64, _| jobs.ok(process as u64, millis)),
    );
}

/// How many jobs each id has started from that millisecond on.
fn starts_since<const N: usize>(fleet: &network::Fleet, millis: u64) -> [usize; N] {
    let starts = fleet.jobs.starts();
    std::array::from_fn(|id| {
        starts
            .iter()
            .filter(|it| it.0 == id as u64 && it.1 >= millis)
            .count()
    })
}
