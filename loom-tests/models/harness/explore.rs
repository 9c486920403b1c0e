//! Running a model under every schedule.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use super::{compare, process, scene};

/// What one thread does in a race.
pub(crate) type Role = Box<dyn FnOnce()>;

// loom runs all threads of a model on one real thread, so they share these unseen.
thread_local! {
    static IS_BOUNDED: Cell<bool> = const { Cell::new(false) };
    static EXECUTIONS: Cell<u64> = const { Cell::new(0) };
    static FIRST_ROLE: Cell<usize> = const { Cell::new(0) };
    static REACHED: RefCell<HashMap<&'static Location<'static>, bool>> = RefCell::default();
}

/// Checks a model of two threads, with no bound on preemptions.
pub(crate) fn unbounded(model: impl Fn() + Send + Sync + 'static) {
    explore(None, model);
}

/// Checks a model of three threads with at most so many preemptions, plus `EXTRA_PREEMPTIONS`.
pub(crate) fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let thread = std::thread::current();
    assert!(
        thread
            .name()
            .is_some_and(|test| test.contains("::three_threads::")),
        "the deep run finds a bounded model by its module, `three_threads`"
    );
    let extra = std::env::var("EXTRA_PREEMPTIONS").map_or(0, |extra| {
        extra.parse().expect("EXTRA_PREEMPTIONS must be a number")
    });
    explore(Some(preemptions + extra), model);
}

fn explore(bound: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    if process::passed_in_a_child() {
        return;
    }
    IS_BOUNDED.set(bound.is_some());
    // loom remembers only the last read of an atomic, so it may not move one thread's read past
    // another's read-then-write. Letting each role start first comes at that from the other side.
    // `race_two` has no such gap.
    let first_roles = if bound.is_some() { 0..3 } else { 0..1 };
    let model = Arc::new(model);
    let execution = move || {
        model();
        scene::finish();
        EXECUTIONS.set(EXECUTIONS.get() + 1);
    };
    for first_role in first_roles {
        FIRST_ROLE.set(first_role);
        match compare::requested().filter(|_| bound.is_none()) {
            Some(limit) => compare::with_plain_loom(limit, execution.clone()),
            None => builder(bound).check(execution.clone()),
        }
    }

    println!("{} executions", EXECUTIONS.take());
    for (place, reached) in REACHED.take() {
        assert!(reached, "no schedule makes the condition at {place} true");
    }
}

pub(super) fn builder(bound: Option<usize>) -> loom::model::Builder {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = bound;
    // Reaching either cap would pass silently.
    builder.max_duration = None;
    builder.max_permutations = None;
    builder
}

pub(super) fn is_bounded() -> bool {
    IS_BOUNDED.get()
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
    let threads = if is_bounded() { 3 } else { 2 };
    assert_eq!(
        roles.len(),
        threads,
        "two threads run unbounded, and three bounded"
    );
    roles.rotate_left(FIRST_ROLE.get());
    let own = roles.remove(0);
    scene::begin_race();
    if is_bounded() {
        let others: Vec<_> = roles.into_iter().map(loom::thread::spawn).collect();
        own();
        for other in others {
            other.join().unwrap();
        }
    } else if compare::is_pruning() {
        loom::race_two(own, roles.remove(0));
    } else {
        loom::race_two_unpruned(own, roles.remove(0));
    }
    scene::check_at_rest();
}
