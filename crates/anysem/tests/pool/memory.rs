//! What is allocated, counted on the test's own thread.

use std::pin::pin;
use std::task::Poll;

use allocation_counter::measure;
use anysem::Pool;

use crate::support::{poll_once, yield_once};

fn spin<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(&mut future) {
            return output;
        }
    }
}

#[test]
fn single_jobs_and_the_controls_allocate_nothing() {
    static POOL: Pool = Pool::new(1);
    let allocated = measure(|| {
        let held = POOL.try_acquire();
        let mut run = pin!(POOL.run(yield_once()));
        let mut idle = pin!(POOL.wait_idle());
        assert!(poll_once(&mut run).is_pending() && poll_once(&mut idle).is_pending());
        POOL.pause();
        POOL.set_limit(2);
        POOL.resume();
        drop(held);
        spin(run);
        spin(idle);
    });
    assert_eq!(allocated.count_total, 0);
}

#[test]
fn a_maps_allocations_follow_the_limit_and_not_the_jobs() {
    let pool = Pool::new(8);
    let allocated =
        measure(|| assert_eq!(spin(pool.map(0..20_000, |_| yield_once())).len(), 20_000));
    assert!(allocated.count_total < 60, "{allocated:?}");
}
