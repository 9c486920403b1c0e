//! Running a model under every schedule.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::Location;

use super::{process, scene};

/// What one thread does in a race.
pub(crate) type Role = Box<dyn FnOnce()>;

// loom runs all threads of a model on one real thread, so they share these unseen.
thread_local! {
    static EXECUTIONS: Cell<u64> = const { Cell::new(0) };
    static REACHED: RefCell<HashMap<&'static Location<'static>, bool>> = RefCell::default();
}

/// Checks a model with no bound on preemptions.
pub(crate) fn unbounded(model: impl Fn() + Send + Sync + 'static) {
    explore(None, model);
}

/// Checks a model with at most so many preemptions, plus `EXTRA_PREEMPTIONS`.
pub(crate) fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let extra = std::env::var("EXTRA_PREEMPTIONS").map_or(0, |extra| {
        extra.parse().expect("EXTRA_PREEMPTIONS must be a number")
    });
    explore(Some(preemptions + extra), model);
}

fn explore(bound: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    if process::passed_in_a_child() {
        return;
    }
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = bound;
    // The checks after a race take many steps. A spin still reaches this, and fails.
    builder.max_branches = 4000;
    // Reaching either cap would pass silently.
    builder.max_duration = None;
    builder.max_permutations = None;
    builder.check(move || {
        model();
        scene::finish();
        EXECUTIONS.set(EXECUTIONS.get() + 1);
    });

    println!("{} executions", EXECUTIONS.take());
    for (place, reached) in REACHED.take() {
        assert!(reached, "no schedule makes the condition at {place} true");
    }
}

/// Fails the model unless `condition` holds in some schedule, so that it cannot pass idly.
#[track_caller]
pub(crate) fn sometimes(condition: bool) {
    let place = Location::caller();
    REACHED.with_borrow_mut(|reached| *reached.entry(place).or_default() |= condition);
}

/// Runs each expression on a thread of its own, then checks the scene if there is one.
macro_rules! race {
    ($($role:expr),+ $(,)?) => {
        $crate::harness::run_together(vec![$(Box::new(move || { $role; })),+])
    };
}
pub(crate) use race;

pub(crate) fn run_together(mut roles: Vec<Role>) {
    let own = roles.remove(0);
    scene::begin_race();
    let others: Vec<_> = roles.into_iter().map(loom::thread::spawn).collect();
    own();
    for other in others {
        other.join().unwrap();
    }
    scene::check_at_rest();
}
