//! Every two operations raced from each of a few states, and every three of the main ones.
//!
//! These have no assertions of their own: the harness's checks are the test.

use std::sync::Once;

use crate::harness::*;

#[derive(Debug, Clone, Copy)]
enum Operation {
    /// On the state's task with this index: releases its permits, or drops its future.
    Drop(usize),
    Poll(usize),
    ChangeWaker(usize),
    /// With this weight.
    Arrive(usize),
    ArriveAhead,
    TryAcquire,
    Add(usize),
    /// With a cap of 1.
    AddUpTo(usize),
    Forget,
    Reduce,
    Close,
}

use Operation::*;

impl Operation {
    const ANYONES: [Self; 10] = [
        Arrive(1),
        Arrive(2),
        ArriveAhead,
        TryAcquire,
        Add(1),
        Add(2),
        AddUpTo(1),
        Forget,
        Reduce,
        Close,
    ];

    fn run(self, tasks: &[Task]) {
        match self {
            Drop(index) => tasks[index].cancel(),
            Poll(index) => _ = tasks[index].poll(),
            ChangeWaker(index) => _ = tasks[index].poll_with_new_waker(),
            Arrive(weight) => _ = request(weight, 0).poll(),
            ArriveAhead => _ = request(1, 1).poll(),
            TryAcquire => _ = Task::try_acquire(1),
            Add(permits) => add(permits),
            AddUpTo(permits) => _ = add_up_to(permits, 1),
            Forget => _ = forget(1),
            Reduce => reduce(1),
            Close => close(),
        }
    }

    fn task(self) -> Option<usize> {
        match self {
            Drop(index) | Poll(index) | ChangeWaker(index) => Some(index),
            _ => None,
        }
    }
}

/// Every choice of `count` operations in which no two act on the same task.
fn choices(operations: &[Operation], count: usize) -> Vec<Vec<Operation>> {
    if count == 0 {
        return vec![vec![]];
    }
    let mut all = Vec::new();
    for (index, &first) in operations.iter().enumerate() {
        let clashes = |other: &Operation| first.task().is_some() && first.task() == other.task();
        for rest in choices(&operations[index..], count - 1) {
            if !rest.iter().any(clashes) {
                all.push([&[first], &*rest].concat());
            }
        }
    }
    all
}

/// Races every two of the operations that anyone can do and the state's `own`.
fn race_every_two(state: fn() -> Vec<Task>, own: &[Operation]) {
    for choice in choices(&[own, &Operation::ANYONES].concat(), 2) {
        bounded(2, model_of(state, choice));
    }
}

fn model_of(state: fn() -> Vec<Task>, choice: Vec<Operation>) -> impl Fn() + Send + Sync {
    let named = Once::new();
    move || {
        // If the test fails, the last race that it printed is the one.
        named.call_once(|| println!("{choice:?}"));
        let tasks = state();
        let role = |&operation: &Operation| -> Role {
            let tasks = tasks.clone();
            Box::new(move || operation.run(&tasks))
        };
        run_together(choice.iter().map(role).collect());
    }
}

#[test]
fn with_a_permit_free() {
    let state = || {
        start_with(2);
        vec![holding(1)]
    };
    race_every_two(state, &[Drop(0), AddUpTo(2)]);
}

#[test]
fn with_one_waiter() {
    let state = || {
        start_with(1);
        vec![holding(1), waiting(1)]
    };
    race_every_two(state, &[Drop(0), Drop(1), Poll(1), ChangeWaker(1)]);
}

fn a_line_of_waiters() -> Vec<Task> {
    start_with(2);
    vec![served(1), served(1), waiting(1), waiting(1)]
}

#[test]
fn with_a_line_of_waiters() {
    let own = [Drop(0), Drop(1), Drop(2), Poll(2), ChangeWaker(2), Drop(3)];
    race_every_two(a_line_of_waiters, &own);
}

#[test]
fn with_a_heavy_head() {
    let state = || {
        start_with(2);
        vec![holding(1), waiting(2), waiting(1)]
    };
    race_every_two(state, &[Drop(0), Drop(1), ChangeWaker(1), Drop(2)]);
}

#[test]
fn with_a_grant_not_yet_seen() {
    let state = || {
        start_with(1);
        let [holder, granted, low] = [holding(1), waiting(1), request(1, -1).poll()];
        holder.release();
        vec![granted, low]
    };
    race_every_two(state, &[Drop(0), Poll(0), ChangeWaker(0), Drop(1)]);
}

#[test]
fn with_debt() {
    let state = || {
        start_with(2);
        let tasks = vec![served(1), holding(1), waiting(1)];
        reduce(1);
        tasks
    };
    race_every_two(state, &[Drop(0), Drop(1), Drop(2), AddUpTo(2)]);
}

mod three_threads {
    use super::*;

    #[test]
    fn with_a_line_of_waiters() {
        let operations = [
            Drop(0),
            Drop(2),
            ChangeWaker(3),
            Arrive(1),
            Add(1),
            Reduce,
            Close,
        ];
        for choice in choices(&operations, 3) {
            bounded(0, model_of(a_line_of_waiters, choice));
        }
    }
}
