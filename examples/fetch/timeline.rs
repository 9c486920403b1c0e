//! A text picture of when jobs ran.

use std::ops::Range;
use std::time::Instant;

const COLUMNS: f64 = 60.0;

/// Prints one row a job, on a common time axis.
pub(crate) fn print(jobs: &[Range<Instant>]) {
    let Some(whole) = (jobs.iter().cloned()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    else {
        return;
    };
    let length = whole.end - whole.start;
    let column = |at: Instant| ((at - whole.start).div_duration_f64(length) * COLUMNS) as usize;
    println!("\n  Each job starts as a slot frees (the first {length:.0?}):");
    for (number, job) in jobs.iter().enumerate() {
        let (start, end) = (column(job.start), column(job.end));
        let bar = "#".repeat((end - start).max(1));
        println!("  job {number:>2} |{}{bar}", " ".repeat(start));
    }
}
