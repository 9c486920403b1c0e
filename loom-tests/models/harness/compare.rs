//! Checks the pruned search of two threads against loom's own, on the real models.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use loom::Trace;

thread_local! {
    static TRACES: RefCell<HashSet<Trace>> = RefCell::default();
    static EXECUTIONS: Cell<usize> = const { Cell::new(0) };
    static IS_PRUNING: Cell<bool> = const { Cell::new(true) };
}

/// How many executions loom's own search gets, if `COMPARE_PRUNING` asks for the comparison.
pub(super) fn requested() -> Option<usize> {
    let limit = std::env::var("COMPARE_PRUNING").ok()?;
    Some(limit.parse().expect("COMPARE_PRUNING must be a number"))
}

pub(super) fn is_pruning() -> bool {
    IS_PRUNING.get()
}

/// Fails if loom alone, within `limit` executions, has the threads read values that they never
/// read in the pruned search.
pub(super) fn with_plain_loom(limit: usize, execution: impl Fn() + Clone + Send + Sync + 'static) {
    let (pruned, _) = search(None, execution.clone());
    IS_PRUNING.set(false);
    let (plain, executions) = search(Some(limit), execution);
    IS_PRUNING.set(true);

    let extent = if executions + 1 < limit {
        "whole"
    } else {
        "partial"
    };
    let missed: Vec<_> = plain.difference(&pruned).collect();
    println!(
        "{} traces pruned, {} in loom's {extent} search, {} missed",
        pruned.len(),
        plain.len(),
        missed.len()
    );
    assert!(missed.is_empty(), "pruning lost {:?}", missed[0]);
}

fn search(
    limit: Option<usize>,
    execution: impl Fn() + Send + Sync + 'static,
) -> (HashSet<Trace>, usize) {
    let mut builder = super::explore::builder(None);
    if limit.is_some() {
        builder.max_permutations = limit;
        // loom looks at its limit only this often.
        builder.checkpoint_interval = 1;
    }
    builder.check(move || {
        let trace = loom::traced(&execution);
        TRACES.with_borrow_mut(|traces| traces.insert(trace));
        EXECUTIONS.set(EXECUTIONS.get() + 1);
    });
    (TRACES.take(), EXECUTIONS.take())
}
