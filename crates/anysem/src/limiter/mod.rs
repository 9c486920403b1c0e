//! [`Limiter`], a limit on jobs with policies, and its builder, error, futures and stream.

mod adaptive;
mod builder;
mod controls;
mod demand;
mod error;
mod feedback;
mod idle;
mod items;
mod job;
mod many;
mod options;
#[cfg(feature = "tower")]
pub(crate) mod request;
mod scheduler;
mod shared;
mod single;
mod slot;
mod stats;
mod timer;

use alloc::sync::Arc;
use core::fmt;
use core::hash::Hash;

use crate::{Rate, Timer};
use demand::RATE;
use shared::{ReadClock, Shared};

pub use builder::Builder;
pub use error::Error;
pub use feedback::Feedback;
pub use many::{Map, Unordered};
pub use single::{Acquire, Run, RunOnce};
pub(crate) use slot::LimiterSlot;
pub use stats::{KeyStats, QuotaStats, Stats, Totals};

/// A limit on jobs, with quotas, a bounded queue, timeouts, retries and fair shares for tenants.
///
/// Unlike a [`Pool`](crate::Pool) it may refuse a job, and its [`Error`] says why. Clones share
/// everything, and its futures own a clone, so they can be spawned. The [`Builder`] lists the
/// policies, and [`Run`] the options of one call.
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
/// Higher priority goes first. Within a priority, [keys](Run::key) take turns by their shares, and
/// each key's jobs go in the order of their first polls. A retry joins the back of its priority.
///
/// Light jobs do not overtake a heavy one that is next. A job is passed only in these cases, and it
/// keeps its place:
///
/// - Its own key's limit or rate holds it back.
/// - It waits for tokens, and the other job is charged none.
/// - It was woken to start, and has not been polled for a second.
#[derive(Clone)]
pub struct Limiter(Arc<Shared>);

impl Limiter {
    /// Starts setting up a limiter that keeps time by `timer`, such as an adapter's `Tokio`.
    pub fn builder<T>(timer: T) -> Builder
    where
        T: Timer<Sleep: Send + 'static> + Send + Sync + 'static,
    {
        Builder::new(Arc::new(timer))
    }

    /// The limit: [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT) if none was set, and the value of the
    /// moment if it is adaptive.
    pub fn limit(&self) -> usize {
        self.0.with(|state| state.limit())
    }

    /// The rate, if there is one.
    pub fn rate(&self) -> Option<Rate> {
        self.0.with(|state| state.rate(RATE))
    }

    /// How many slots are in use: the sum of the running attempts' weights.
    pub fn running(&self) -> usize {
        self.0.with(|state| state.running())
    }

    /// How many jobs wait to start. Those backing off are not among them.
    pub fn queued(&self) -> usize {
        self.0.with(|state| state.queued())
    }

    /// Whether [`pause`](Self::pause) or [`pause_for`](Self::pause_for) is in force.
    pub fn is_paused(&self) -> bool {
        (self.0).update(ReadClock::IF_TIMED, |state| state.is_paused())
    }

    /// Whether [`close`](Self::close) or [`drain`](Self::drain) has been called.
    pub fn is_closed(&self) -> bool {
        self.0.with(|state| state.is_closed())
    }

    /// Every count at one moment. [`Stats`] has an example.
    pub fn stats(&self) -> Stats {
        (self.0).update(ReadClock::ALWAYS, |state| {
            state.stats(&self.0.quota_names.0)
        })
    }

    /// The counts of one [key](Run::key). They are all 0 for a key that has no jobs.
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
        self.0.with(|state| state.key_stats(key))
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // It does not read the clock, which may work only inside a runtime.
        let names = &self.0.quota_names.0;
        let (stats, waits_for, is_closed) = (self.0).with(|state| {
            (
                state.stats(names),
                state.waits_for(names),
                state.is_closed(),
            )
        });
        let mut fields = f.debug_struct("Limiter");
        fields
            .field("limit", &stats.limit)
            .field("running", &stats.running)
            .field("queued", &stats.queued);
        if let Some((reason, quota)) = waits_for {
            fields.field("waiting_for", &format_args!("{reason}{quota}"));
        }
        fields
            .field("backing_off", &stats.backing_off)
            .field("paused", &stats.is_paused)
            .field("closed", &is_closed)
            .field("quotas", &stats.quotas)
            .field("settings", &self.0.settings)
            .finish()
    }
}
