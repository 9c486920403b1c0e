//! Snapshots of a limiter, for dashboards.

use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;

use super::error::Error;
use crate::Rate;
use crate::rate::time::{Nanos, duration};

/// How an attempt or a job ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
    /// Any error but the job's own.
    Error(Error),
}

impl Outcome {
    #[inline]
    pub(crate) fn of<T, E>(attempt: &Result<T, Error<E>>) -> Self {
        match attempt {
            Ok(_) => Self::Succeeded,
            Err(Error::TimedOut) => Self::Error(Error::TimedOut),
            Err(Error::LeaseLost) => Self::Error(Error::LeaseLost),
            Err(_) => Self::Failed,
        }
    }
}

/// The state of a limiter at one moment, from [`Limiter::stats`](super::Limiter::stats).
///
/// # Examples
///
/// Print a line for a dashboard:
///
/// ```
/// use anysem::Limiter;
/// use anysem_tokio::Tokio;
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let api = Limiter::builder(Tokio).limit(2).build();
///     api.map(0..5, |n, _| async move { if n < 4 { Ok(n) } else { Err("no") } }).await;
///
///     let stats = api.stats();
///     println!("{} of {} slots, {} queued", stats.running, stats.limit, stats.queued);
///     assert_eq!((stats.totals.succeeded, stats.totals.failed), (4, 1));
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The limit of the moment.
    pub limit: usize,
    /// Slots in use: the sum of the running attempts' weights.
    pub running: usize,
    /// Jobs that wait to start.
    pub queued: usize,
    /// Jobs that wait out the delay before a retry.
    pub backing_off: usize,
    /// Keys that take memory: those with jobs, or with a history that still matters.
    pub keys: usize,
    /// Whether `pause` or `pause_for` is in force.
    pub is_paused: bool,
    /// Whether the store of its [fleet](super::fleet) has failed to answer the last message.
    pub is_unreachable: bool,
    /// Keys whose [breaker](super::Breaker) is open. Jobs without a key count as one key.
    pub open_breakers: usize,
    /// How long the job that has been queued for longest has waited. Zero if none is queued.
    pub oldest_wait: Duration,
    /// An entry for each period of each quota. In a fleet they are as its store last said.
    pub quotas: Vec<QuotaStats>,
    /// Counts since the limiter was built.
    pub totals: Totals,
}

impl Stats {
    /// The tokens of the quota `name` that could be spent now: the fewest among its periods. `None`
    /// if the limiter has no such quota.
    pub fn available(&self, name: &str) -> Option<u64> {
        tightest(&self.quotas, name).map(|quota| quota.available)
    }
}

fn tightest<'a>(quotas: &'a [QuotaStats], name: &str) -> Option<&'a QuotaStats> {
    let periods = quotas.iter().filter(|quota| quota.name == name);
    periods.min_by_key(|quota| (quota.available, Reverse(quota.more_in)))
}

/// What is left of one period of a quota, in [`Stats`] or [`KeyStats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuotaStats {
    /// Its name. That of [`Builder::rate`](super::Builder::rate) is `"rate"`.
    pub name: String,
    /// Its rate.
    pub rate: Rate,
    /// The tokens that could be spent now. For a paced rate that is at most its burst.
    pub available: u64,
    /// How long until there are more. Zero if it is full.
    pub more_in: Duration,
}

/// Counts since a limiter was built, in [`Stats`].
///
/// Each job that has ended is in exactly one of the counts from `succeeded` to `closed`, by how it
/// ended in the end. An acquired slot counts as succeeded when it is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Jobs that returned `Ok`.
    pub succeeded: u64,
    /// Jobs that ended with [`Error::Job`].
    pub failed: u64,
    /// Jobs whose future was dropped before it finished.
    pub cancelled: u64,
    /// Jobs that ended with [`Error::TimedOut`].
    pub timed_out: u64,
    /// Jobs that ended with [`Error::LeaseLost`].
    pub lease_lost: u64,
    /// Jobs that ended with [`Error::QueueTimedOut`].
    pub queue_timed_out: u64,
    /// Jobs that ended with [`Error::QueueFull`].
    pub queue_full: u64,
    /// Jobs that ended with [`Error::TooHeavy`].
    pub too_heavy: u64,
    /// Jobs that ended with [`Error::TooCostly`].
    pub too_costly: u64,
    /// Jobs that ended with [`Error::BreakerOpen`].
    pub breaker_open: u64,
    /// Jobs that ended with [`Error::Cleared`].
    pub cleared: u64,
    /// Jobs that ended with [`Error::Closed`].
    pub closed: u64,
    /// Attempts that started, retries included.
    pub attempts: u64,
    /// Failed attempts that were followed by a back-off.
    pub retries: u64,
    /// Retries that the [retry budget](super::Builder::retry_budget) did not allow.
    pub retries_denied: u64,
    /// The time that the attempts which started spent in the queue, added up. Divide it by
    /// `attempts` for the mean.
    pub wait: Duration,
}

impl Totals {
    /// Jobs that ended with a refusal of any kind.
    pub fn refused(&self) -> u64 {
        let never_fit = self.too_heavy + self.too_costly;
        let stopped = self.breaker_open + self.cleared + self.closed;
        self.queue_timed_out + self.queue_full + never_fit + stopped
    }

    #[inline]
    pub(super) fn add_wait(&mut self, wait: Nanos) {
        self.wait = self.wait.saturating_add(duration(wait));
    }

    #[inline]
    pub(super) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Failed => &mut self.failed,
            Outcome::Cancelled => &mut self.cancelled,
            Outcome::Error(Error::TimedOut) => &mut self.timed_out,
            Outcome::Error(Error::LeaseLost) => &mut self.lease_lost,
            Outcome::Error(Error::QueueTimedOut) => &mut self.queue_timed_out,
            Outcome::Error(Error::QueueFull) => &mut self.queue_full,
            Outcome::Error(Error::TooHeavy) => &mut self.too_heavy,
            Outcome::Error(Error::TooCostly) => &mut self.too_costly,
            Outcome::Error(Error::BreakerOpen) => &mut self.breaker_open,
            Outcome::Error(Error::Cleared) => &mut self.cleared,
            Outcome::Error(Error::Closed) => &mut self.closed,
        } += 1;
    }
}

/// One key at one moment, from [`Limiter::key_stats`](super::Limiter::key_stats).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyStats {
    /// Slots in use: the sum of the running attempts' weights.
    pub running: usize,
    /// Jobs that wait to start.
    pub queued: usize,
    /// Jobs that wait out the delay before a retry.
    pub backing_off: usize,
    /// Whether its [breaker](super::Breaker) is open.
    pub is_breaker_open: bool,
    /// The rest of its own pause, from `pause_key_for` or `throttled`. Zero if it has none.
    pub paused_for: Duration,
    /// An entry for each period of each of its own quotas.
    pub quotas: Vec<QuotaStats>,
}

impl KeyStats {
    /// The tokens of the key's quota `name` that could be spent now: the fewest among its periods.
    ///
    /// `None` if it has no such quota. A key that has no jobs and has all its tokens back is
    /// forgotten, and its [`KeyLimits`](super::KeyLimits) with it.
    pub fn available(&self, name: &str) -> Option<u64> {
        tightest(&self.quotas, name).map(|quota| quota.available)
    }

    /// How long until more are [`available`](Self::available). Zero if the quota is full.
    pub fn more_in(&self, name: &str) -> Option<Duration> {
        tightest(&self.quotas, name).map(|quota| quota.more_in)
    }
}
