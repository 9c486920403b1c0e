//! [`Limiter`] itself, and reading its state.

use alloc::sync::Arc;
use core::fmt;
use core::hash::Hash;

use super::demand::QuotaId;
use super::shared::Shared;
use super::stats::{KeyStats, Stats};
use crate::Rate;

/// A limit on jobs, with quotas, a bounded queue, timeouts, retries and fair shares for tenants.
///
/// Unlike a [`Pool`](crate::Pool) it may refuse a job, and its [`Error`](super::Error) says why. Clones share
/// everything, and its futures own a clone, so they can be spawned. The [`Builder`](super::Builder) lists the
/// policies, and [`Run`](super::Run) the options of one call.
///
/// # Examples
///
/// Call an API five at a time and 100 times a second, with a timeout and retries:
///
/// ```
/// use anysem::{Limiter, Rate, Retry};
/// use anysem_tokio::Tokio;
/// use std::time::Duration;
///
/// async fn fetch(attempt: u32) -> Result<&'static str, u16> {
///     if attempt == 0 { Err(503) } else { Ok("hello") }
/// }
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let api = Limiter::builder(Tokio)
///         .limit(5)
///         .rate(Rate::per_second(100))
///         .attempt_timeout(Duration::from_secs(5))
///         .retry(Retry::new())
///         .build();
///
///     assert_eq!(api.run(fetch).await, Ok("hello"));
/// }
/// ```
///
/// # Order
///
/// There is one queue. A job starts when it is next and its slots and tokens are all there. It takes
/// them in one step, and holds nothing until then.
///
/// Higher priority goes first. Within a priority, [keys](super::Run::key) take turns by their shares, and
/// each key's jobs go in the order of their first polls. A retry joins the back of its priority.
///
/// Light jobs do not overtake a heavy one that is next. A job is passed only in these cases, and it
/// keeps its place:
///
/// - Its own key's limit or rate holds it back.
/// - It waits for a quota of which the other job is charged nothing.
/// - It was woken to start, and has not been polled for a second.
#[derive(Clone)]
pub struct Limiter(pub(super) Arc<Shared>);

impl Limiter {
    /// The limit: [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT) if none was set, and the value of the
    /// moment if it is adaptive.
    pub fn limit(&self) -> usize {
        self.0.with(|scheduler| scheduler.limit())
    }

    /// The rate, if there is one.
    pub fn rate(&self) -> Option<Rate> {
        self.0.with(|scheduler| scheduler.rate(QuotaId::RATE))
    }

    /// How many slots are in use: the sum of the running attempts' weights.
    pub fn running(&self) -> usize {
        self.0.with(|scheduler| scheduler.running())
    }

    /// How many jobs wait to start. Those backing off are not among them.
    pub fn queued(&self) -> usize {
        self.0.with(|scheduler| scheduler.queued())
    }

    /// Whether [`pause`](Self::pause) or [`pause_for`](Self::pause_for) is in force.
    pub fn is_paused(&self) -> bool {
        self.0.update(|scheduler| scheduler.is_paused())
    }

    /// Whether [`close`](Self::close) or [`drain`](Self::drain) has been called.
    pub fn is_closed(&self) -> bool {
        self.0.with(|scheduler| scheduler.is_closed())
    }

    /// Every count at one moment. [`Stats`] has an example.
    pub fn stats(&self) -> Stats {
        self.0
            .update(|scheduler| scheduler.stats(&self.0.quota_names))
    }

    /// The jobs of one [key](super::Run::key), and what is left of its quotas.
    ///
    /// Pass the type that the jobs were given: `Some("acme")` is another key than `"acme"`.
    ///
    /// # Examples
    ///
    /// See how busy a tenant is:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let service = Limiter::builder(Tokio).limit(8).build();
    ///     let _slot = service.acquire().key("acme").await.unwrap();
    ///     assert_eq!(service.key_stats("acme").running, 1);
    /// }
    /// ```
    pub fn key_stats(&self, key: impl Hash) -> KeyStats {
        let key = self.0.key(key);
        self.0.update(|scheduler| scheduler.key_stats(key))
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
