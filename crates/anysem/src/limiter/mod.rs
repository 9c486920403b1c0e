//! [`Limiter`], a pool with policies, and its builder, error, futures and stream.

#[allow(dead_code)]
mod adaptive;
mod admission;
mod builder;
mod course;
mod error;
mod items;
mod many;
mod options;
mod shared;
mod single;
mod timer;
mod waiting;

use core::fmt;

use crate::{Rate, RateLimiter, Timer};
use shared::{Handle, Shared};
use timer::AnyTimer;

pub use builder::Builder;
pub use error::Error;
pub use many::{Map, Unordered};
pub use single::{Acquire, Run, RunOnce};

/// A limit on jobs, with a rate, a bounded queue, timeouts and retries that work together.
///
/// Unlike a [`Pool`](crate::Pool) it may refuse a job, and its [`Error`] says why. Clones share
/// everything, and its futures own a clone, so they can be spawned.
///
/// ```
/// use anysem::{Limiter, Rate, Retry};
/// use std::time::Duration;
/// # use anysem_testkit::Executor;
/// # let executor = Executor::new();
/// # let timer = executor.clock();
/// # async fn fetch(attempt: u32) -> Result<&'static str, u16> {
/// #     if attempt == 0 { Err(503) } else { Ok("hello") }
/// # }
/// # executor.block_on(async {
///
/// let api = Limiter::builder(timer)
///     .limit(5)
///     .rate(Rate::per_second(100))
///     .attempt_timeout(Duration::from_secs(5))
///     .retry(Retry::new())
///     .build();
///
/// let reply = api
///     .run(|attempt| fetch(attempt))
///     .retry_if(|error| error.job().is_none_or(|status| *status >= 500))
///     .await;
/// assert_eq!(reply, Ok("hello"));
/// # });
/// ```
///
/// # Fairness
///
/// Higher priority goes first, and first polled goes first within a priority. A heavy job at the
/// head of the line is not overtaken by light ones. A retry joins the back of its priority.
///
/// A job takes its slots and then waits for the rate, and counts as queued until it starts.
#[derive(Clone)]
pub struct Limiter(Handle);

impl Limiter {
    /// Starts setting up a limiter that keeps time by `timer`, such as an adapter's `Tokio`.
    pub fn builder<T>(timer: T) -> Builder
    where
        T: Timer<Sleep: Send + 'static> + Send + Sync + 'static,
    {
        Builder::new(AnyTimer::new(timer))
    }

    /// Ends every job submitted so far that is not running with [`Error::Cleared`], those backing
    /// off and the rest of each map included. Each leaves the queue when it is next polled.
    ///
    /// Running attempts finish, but are not retried. Later jobs run as usual.
    pub fn clear(&self) {
        self.shared().clear();
    }

    /// Like [`clear`](Self::clear) with [`Error::Closed`], and refuses all later jobs too. Follow
    /// it with [`wait_idle`](Self::wait_idle) to shut down gracefully.
    pub fn close(&self) {
        self.shared().close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.shared().is_closed()
    }

    /// Changes the limit, as [`Pool::set_limit`](crate::Pool::set_limit) does. Queued jobs that
    /// weigh more than the new limit end with [`Error::TooHeavy`].
    ///
    /// # Panics
    ///
    /// If `limit` is 0 or above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        self.0.set_limit(limit);
    }

    /// The limit: [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT) if none was set.
    pub fn limit(&self) -> usize {
        self.0.limit()
    }

    /// Sets or changes the rate, as [`RateLimiter::set_rate`] does.
    pub fn set_rate(&self, rate: Rate) {
        self.shared().set_rate(rate);
    }

    /// The rate, if there is one.
    pub fn rate(&self) -> Option<Rate> {
        self.shared().rate().map(RateLimiter::rate)
    }

    /// How many slots are in use: the sum of the running attempts' weights.
    pub fn running(&self) -> usize {
        self.0.running()
    }

    /// How many jobs wait for slots or the rate. Those backing off are not among them.
    pub fn queued(&self) -> usize {
        self.0.queued()
    }

    /// Starts no more attempts until [`resume`](Self::resume). Running attempts, back-offs and
    /// timeouts go on. Pauses do not nest.
    pub fn pause(&self) {
        self.0.pause();
    }

    /// Ends a [`pause`](Self::pause). Does nothing if there is none.
    pub fn resume(&self) {
        self.0.resume();
    }

    /// Whether the limiter is paused.
    pub fn is_paused(&self) -> bool {
        self.0.is_paused()
    }

    /// Waits for a moment when nothing is running, queued or backing off, and no map is
    /// unfinished.
    ///
    /// A job or map counts from the call that makes it until it completes or is dropped, so one
    /// that was spawned and has not been polled yet is waited for.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future affects nothing else.
    pub fn wait_idle(&self) -> impl Future<Output = ()> + Send + use<> {
        let pool = self.0.clone();
        async move { pool.wait_idle().await }
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("pool", &*self.0)
            .field("rate", &self.rate())
            .field("settings", &self.shared().settings)
            .field("closed", &self.is_closed())
            .finish()
    }
}
