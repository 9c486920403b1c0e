//! Six threads do random operations on one semaphore or lock, under seeded random and PCT schedules.
//!
//! A lost wake-up is a deadlock, which shuttle reports. `SHUTTLE_SCHEDULES` sets how many schedules
//! each test tries.

#![allow(dead_code, reason = "the loom models use more of their harness")]

mod barging_and_locks;
mod explore;
#[path = "../../models/harness/scene.rs"]
mod scene;
mod semaphore;
#[path = "../../models/harness/signal.rs"]
mod signal;
#[path = "../../models/harness/task.rs"]
mod task;

use anysem_shuttle as anysem;

use explore::{Schedules, explore};
use signal::Signal;

/// Declares a module of two tests for each mix.
macro_rules! mixes {
    ($($file:ident::$mix:ident),+) => {$(
        mod $mix {
            use super::*;

            #[test]
            fn at_random() {
                explore(Schedules::Random, $file::$mix);
            }

            #[test]
            fn by_pct() {
                explore(Schedules::Pct, $file::$mix);
            }
        }
    )+};
}

mixes!(
    semaphore::without_sleeping,
    semaphore::with_sleeping,
    barging_and_locks::barging,
    barging_and_locks::rw_lock
);
