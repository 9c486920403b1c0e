//! The executor races again, for the barging semaphore at several bounds, and its worst waits.

use crate::contender::{Contender, each_bound, each_contender};
use crate::executor::Executor;
use crate::race::Track;
use crate::semaphore::{Load, TASK_OPERATIONS, entrant, executor_races, tasks};
use crate::table::{Table, count, ratio, time};
use crate::waits::worst_wait;

/// A `Vec` of `$expression`, with `$S` as each semaphore from the fairest to the least fair.
macro_rules! each_row {
    (|$S:ident| $expression:expr) => {{
        let mut rows = Vec::from(each_contender!(|$S| $expression; anysem::Semaphore));
        rows.extend(each_bound!(|$S| $expression));
        rows.extend(each_contender!(|$S| $expression; async_lock::Semaphore));
        rows
    }};
}

const PREFIX: &str = "BargingSemaphore: ";

pub(crate) fn run(track: &mut Track) {
    for (title, executor, load) in executor_races() {
        let executor: &Executor = &executor;
        let entrants = each_row!(|S| entrant::<S>(move |n| tasks::<S>(n, executor, load)));
        track.race(&format!("{PREFIX}{title}"), TASK_OPERATIONS, entrants);
    }
    let outcomes = track.take_outcomes();
    if outcomes.is_empty() {
        return;
    }

    let operations = track.scaled(TASK_OPERATIONS);
    let loads = [Load::YIELDING, Load::NOT_YIELDING];
    let worst_waits = each_row!(|S| (S::NAME, loads.map(|load| worst_wait::<S>(operations, load))));

    let mut header = vec![""];
    header.extend((outcomes.iter()).filter_map(|it| Some(it.title.split_once("tasks, ")?.1)));
    header.extend(["Worst wait, 4 permits", "Worst wait, 1 permit"]);
    let mut table = Table::new("docs/benchmarks.md: BargingSemaphore", header);
    for (row, (name, waits)) in worst_waits.into_iter().enumerate() {
        let speeds = outcomes.iter().map(|outcome| {
            let own = outcome.figures[row].nanoseconds;
            let async_lock = outcome.figures[outcome.figures.len() - 1].nanoseconds;
            format!("{} ({})", time(own), ratio(async_lock, own))
        });
        table.row(name, speeds.chain(waits.map(count)));
    }
    table.print();
}
