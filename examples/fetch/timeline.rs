//! Text pictures of when jobs ran, and of a limit over time.

use std::ops::Range;
use std::time::{Duration, Instant};

const COLUMNS: f64 = 60.0;

/// The time between two readings.
pub(crate) const INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Reading {
    pub(crate) limit: usize,
    pub(crate) workers: usize,
}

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

/// Prints one row a reading.
pub(crate) fn print_limits(readings: &[Reading]) {
    println!("\n  # is a slot with a worker, + a slot beyond the workers, . a worker left idle:");
    for (number, &Reading { limit, workers }) in (0..).zip(readings) {
        let busy = "#".repeat(limit.min(workers));
        let rest = if limit > workers { "+" } else { "." }.repeat(limit.abs_diff(workers));
        let seconds = (INTERVAL * number).as_secs_f64();
        println!("  {seconds:>4.1} s, limit {limit:>2} |{busy}{rest}");
    }
}
