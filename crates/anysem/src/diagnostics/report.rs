//! The public report.

use core::fmt;
use core::time::Duration;

use super::snapshot::Snapshot;
use super::{cause, text};

/// Lists every semaphore, lock, pool and limiter that has waiters, with the likely cause first.
///
/// It may be called from any thread while the program is stuck, and needs no executor.
///
/// # Example: print the report of a stuck program
///
/// ```
/// use std::{thread, time::Duration};
///
/// thread::spawn(|| {
///     loop {
///         thread::sleep(Duration::from_secs(10));
///         let report = anysem::diagnostics::report();
///         if report.has_cause() {
///             eprintln!("{report}");
///         }
///     }
/// });
/// ```
pub fn report() -> Report {
    Report {
        snapshot: Snapshot::take(),
        min_age: Duration::from_secs(1),
    }
}

/// Who held and who waited at the moment of [`report`]. Print it with `{}`.
///
/// Each holder and waiter has a row with its state, weight, age, task, and the line that asked for
/// it. Of the rows that share a state and a line, `{}` shows ten and `{:#}` shows all. The text is
/// for people, and may change.
///
/// # Example: allow for jobs that take half a minute
///
/// ```
/// let report = anysem::diagnostics::report().stuck_after(std::time::Duration::from_secs(60));
/// assert_eq!(report.to_string(), "Nothing is waiting.\n");
/// ```
#[derive(Clone)]
#[must_use = "a report does nothing unless it is printed"]
pub struct Report {
    snapshot: Snapshot,
    min_age: Duration,
}

impl Report {
    /// Sets how long a hold or a wait must have lasted to be named as a cause. The default is one
    /// second. Younger holders and waiters are still listed.
    pub fn stuck_after(mut self, age: Duration) -> Self {
        self.min_age = age;
        self
    }

    /// Whether the report names a likely cause. A permit that is held for long is none while the
    /// others change hands.
    pub fn has_cause(&self) -> bool {
        !cause::find(&self.snapshot, self.min_age).is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write(
            f,
            &self.snapshot,
            &cause::find(&self.snapshot, self.min_age),
        )
    }
}

/// The same text as `Display`.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
