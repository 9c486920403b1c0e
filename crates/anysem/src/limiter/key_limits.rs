//! The limits that a job brings for its key.

use alloc::sync::Arc;

use super::demand::QuotaId;
use super::limits::Limits;
use crate::pool::check_limit;
use crate::{InvalidLimit, Rate};

/// The bounds of one key, such as a tenant's plan or a host's crawl delay. It is cheap to clone.
///
/// Jobs bring it along with [`key_limits`](super::Run::key_limits), so the limiter keeps no table of
/// tenants. Whatever it does not set is as the builder's `*_per_key` settings say.
///
/// # Examples
///
/// Move a tenant to a larger plan. What it has used today still counts:
///
/// ```
/// use anysem::{KeyLimits, Limiter, Rate};
/// use anysem_tokio::Tokio;
/// use std::time::Duration;
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let a_day = |requests| Rate::per(requests, Duration::from_secs(86_400)).unpaced();
///     let free = KeyLimits::new().limit(2).quota("requests", a_day(100));
///     let pro = KeyLimits::new().limit(16).quota("requests", a_day(100_000));
///
///     let service = Limiter::builder(Tokio).limit(64).build();
///     for plan in [&free, &free, &pro] {
///         service.run(async |_| Ok::<_, String>(())).key("acme").key_limits(plan).await.unwrap();
///     }
///     assert_eq!(service.key_stats("acme").available("requests"), Some(99_997));
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct KeyLimits(pub(super) Arc<Limits>);

impl KeyLimits {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the key's jobs use at most `slots` at a time.
    ///
    /// # Panics
    ///
    /// If `slots` is 0 or above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn limit(mut self, slots: usize) -> Self {
        check_limit(slots);
        Arc::make_mut(&mut self.0).limit = Some(slots);
        self
    }

    /// Like [`limit`](Self::limit), but fails where that panics. [`InvalidLimit`] has an example.
    pub fn try_limit(self, slots: usize) -> Result<Self, InvalidLimit> {
        InvalidLimit::check_slots(slots).map(|()| self.limit(slots))
    }

    /// Refuses a job that would have to wait while `jobs` others of its key do.
    pub fn max_queue(mut self, jobs: usize) -> Self {
        Arc::make_mut(&mut self.0).max_queue = Some(jobs);
        self
    }

    /// The [`quota`](Self::quota) named `"rate"`, whose charge is a job's `cost`. It takes the place
    /// of the builder's [`rate_per_key`](super::Builder::rate_per_key).
    pub fn rate(self, rate: Rate) -> Self {
        self.quota(QuotaId::RATE_NAME, rate)
    }

    /// Gives the key a quota of its own, as [`Builder::quota`](super::Builder::quota) gives the
    /// limiter one. Call it again with the same name to add another period.
    pub fn quota(mut self, name: &str, rate: Rate) -> Self {
        Arc::make_mut(&mut self.0).add_quota(name, rate);
        self
    }
}
