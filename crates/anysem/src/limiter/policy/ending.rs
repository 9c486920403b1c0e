//! What a policy is told about an attempt that has ended.

use crate::limiter::feedback::Report;
use crate::limiter::stats::Outcome;
use crate::rate::time::Nanos;

/// How things stood when an attempt started.
#[derive(Clone, Copy, Default)]
pub(crate) struct Start {
    pub(crate) at: Nanos,
    /// How long it had been in the queue.
    pub(crate) waited: Nanos,
    /// How many attempts started before it. Times would not order those of one clock tick.
    pub(crate) number: u64,
    /// Its number with its key's breaker.
    pub(crate) number_in_key: u32,
    /// The limiter's slots that were in use or offered. Offers count, as jobs that are woken
    /// together start one by one.
    pub(crate) load: usize,
    /// When its job's last attempt failed, if it is a retry.
    pub(crate) last_failed_at: Option<Nanos>,
}

pub(crate) struct Ending<'a> {
    pub(crate) outcome: Outcome,
    pub(crate) report: &'a Report,
    pub(crate) now: Nanos,
    /// The number that the next attempt to start will get.
    pub(crate) next_number: u64,
}

impl<'a> Ending<'a> {
    #[cfg(all(test, not(loom)))]
    pub(super) fn of(outcome: Outcome, report: &'a Report, now: Nanos) -> Self {
        Self {
            outcome,
            report,
            now,
            next_number: 0,
        }
    }

    pub(super) fn latency(&self, start: &Start) -> Nanos {
        (self.now - start.at).saturating_sub(self.report.reader_wait)
    }

    #[inline]
    pub(crate) fn is_plain_success(&self) -> bool {
        self.outcome == Outcome::Succeeded && self.report.is_empty()
    }
}
