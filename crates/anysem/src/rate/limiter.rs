//! The public face of the rate limiter.

use core::fmt;
use core::time::Duration;

use anysem_core::diagnostics::Trace;

use super::meter::Meter;
use super::shared::{Shared, State, Step};
use super::slices::InlineSlices;
use super::time::{duration, nanos};
use super::waiter::Waiter;
use super::{Rate, TooCostly};
use crate::Timer;

/// Makes callers wait so that their starts keep to a [`Rate`]. It needs no allocator.
///
/// # Examples
///
/// Send ten requests a second:
///
/// ```
/// use anysem::{Rate, RateLimiter};
/// use anysem_tokio::Tokio;
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let limiter = RateLimiter::new(Tokio, Rate::per_second(10));
///     let began = tokio::time::Instant::now();
///     for _ in 0..5 {
///         limiter.acquire().await;
///         // Send a request.
///     }
///     assert_eq!(began.elapsed().as_millis(), 400);
/// }
/// ```
///
/// # Fairness
///
/// Callers are served in the order they first poll, so cheap ones cannot starve a costly one.
///
/// A waiter that is not polled for a second after its turn has come is passed by the others. It
/// keeps its place, and goes ahead of them when it is polled again. To notice such a waiter, each
/// of the others has one sleep on the timer. Each such waiter in a row, or one whose waker panics,
/// delays them by one to two seconds, or longer if the queue has just sped up. Passed waiters that
/// come back together may change order among themselves.
///
/// # Cancel safety
///
/// Tokens are spent in the poll that finishes an acquire. Dropping one before that spends nothing
/// and gives up its place.
pub struct RateLimiter<T> {
    timer: T,
    shared: Shared,
}

impl<T> RateLimiter<T> {
    const_unless_loom! {
        /// A limiter that has spent nothing yet, so the first start goes at once.
        ///
        /// # Examples
        ///
        /// Share one limiter across a program:
        ///
        /// ```
        /// use anysem::{Rate, RateLimiter};
        /// use anysem_tokio::Tokio;
        ///
        /// #[tokio::main(flavor = "current_thread", start_paused = true)]
        /// async fn main() {
        ///     static API: RateLimiter<Tokio> = RateLimiter::new(Tokio, Rate::per_minute(60));
        ///
        ///     API.acquire().await;
        /// }
        /// ```
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub const fn new(timer: T, rate: Rate) -> Self {
            Self {
                timer,
                shared: Shared::new(rate),
            }
        }
    }

    /// The rate in force.
    pub fn rate(&self) -> Rate {
        self.shared.state.with(|state| state.meter.rate())
    }

    /// Changes the rate, for those already waiting too. They keep their order.
    ///
    /// The starts of the last period count against the new rate, and the new pace counts from the
    /// last call that tried to start. A waiter whose cost no longer fits gets its error when it is
    /// first in line.
    ///
    /// Unspent tokens stay, as far as the new burst holds them. A large cost that is still being
    /// paid off holds the next start back for at most one new period, or for as long as it would
    /// have under the old rate. If the period grows, starts from before the old one may already be
    /// forgotten.
    ///
    /// # Examples
    ///
    /// Slow down when the server asks for it:
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let limiter = RateLimiter::new(Tokio, Rate::per_second(100));
    ///     limiter.acquire().await;
    ///
    ///     limiter.set_rate(Rate::per_second(2));
    ///     assert_eq!(limiter.wait_time(1), Ok(Duration::from_millis(500)));
    /// }
    /// ```
    pub fn set_rate(&self, rate: Rate) {
        self.shared.set_rate(rate);
    }

    /// How many callers are waiting, including any that have been passed.
    ///
    /// # Examples
    ///
    /// Refuse work when the queue is long:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let limiter = RateLimiter::new(Tokio, Rate::per_second(10));
    ///     if limiter.queued() < 100 {
    ///         limiter.acquire().await;
    ///     }
    /// }
    /// ```
    pub fn queued(&self) -> usize {
        self.shared
            .state
            .with(|state| state.queue.waiting().waiters as usize)
    }
}

impl<T: Timer> RateLimiter<T> {
    /// Waits until the rate allows one more start, and counts it.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future spends nothing and gives up its place.
    ///
    /// # Examples
    ///
    /// Retry a connection at most once a second:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let attempts = RateLimiter::new(Tokio, Rate::per_second(1));
    ///     for _ in 0..3 {
    ///         attempts.acquire().await;
    ///         // Try to connect.
    ///     }
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self) -> impl Future<Output = ()> {
        let trace = Trace::here();
        async move {
            let fits = self.take(1, trace).await;
            debug_assert!(fits.is_ok(), "every rate allows a cost of 1");
        }
    }

    /// Waits until the rate allows a start that costs `cost` tokens, and counts it. A cost of zero
    /// never waits.
    ///
    /// # Errors
    ///
    /// At once, if `cost` is above the rate's [`window_limit`](Rate::window_limit). Also when the
    /// caller is first in line, if [`set_rate`](Self::set_rate) has lowered that limit meanwhile.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future spends nothing and gives up its place.
    ///
    /// # Examples
    ///
    /// Upload at most a megabyte a second:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let bytes = RateLimiter::new(Tokio, Rate::per_second(1_000_000));
    ///     for chunk in vec![0_u8; 200_000].chunks(65_536) {
    ///         bytes.acquire_many(chunk.len() as u32).await.unwrap();
    ///         // Write the chunk.
    ///     }
    ///     assert!(bytes.acquire_many(2_000_000).await.is_err());
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire_many(&self, cost: u32) -> impl Future<Output = Result<(), TooCostly>> {
        self.take(cost, Trace::here())
    }

    /// Like [`acquire`](Self::acquire), for a thread that is not async. It parks the thread, so do
    /// not call it in a task.
    ///
    /// The timer must work on this thread. `anysem_smol::Smol` does on any, with no runtime.
    ///
    /// # Examples
    ///
    /// Pace a loop in a program that has no async code:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_smol::Smol;
    ///
    /// let requests = RateLimiter::new(Smol, Rate::per_second(100));
    /// for _ in 0..3 {
    ///     requests.blocking_acquire();
    ///     // Send a request.
    /// }
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(&self) {
        crate::block_on::block_on(self.acquire());
    }

    /// Like [`blocking_acquire`](Self::blocking_acquire), for a start that costs `cost` tokens.
    ///
    /// # Errors
    ///
    /// As [`acquire_many`](Self::acquire_many).
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire_many(&self, cost: u32) -> Result<(), TooCostly> {
        crate::block_on::block_on(self.acquire_many(cost))
    }

    /// Apart from its callers, because an `async fn` cannot learn its caller's line.
    async fn take(&self, cost: u32, trace: Trace) -> Result<(), TooCostly> {
        if self.try_acquire_many(cost)? {
            return Ok(());
        }
        Waiter::join(&self.shared, &self.timer, cost, trace).await
    }

    /// Counts one start and returns `true`, if the rate allows it now and nobody is waiting.
    ///
    /// # Examples
    ///
    /// Log at most one warning a minute:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let warnings = RateLimiter::new(Tokio, Rate::per_minute(1));
    ///     assert!(warnings.try_acquire());
    ///     assert!(!warnings.try_acquire());
    /// }
    /// ```
    #[must_use = "`false` means that the start must not go ahead"]
    pub fn try_acquire(&self) -> bool {
        self.try_acquire_many(1) == Ok(true)
    }

    /// Counts a start that costs `cost` tokens and returns `true`, if the rate allows it now and
    /// nobody is waiting. A cost of zero is always allowed.
    ///
    /// # Errors
    ///
    /// If `cost` is above the rate's [`window_limit`](Rate::window_limit).
    ///
    /// # Examples
    ///
    /// Accept a batch only if all of it fits:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let emails = RateLimiter::new(Tokio, Rate::per_minute(100).unpaced());
    ///     assert_eq!(emails.try_acquire_many(70), Ok(true));
    ///     assert_eq!(emails.try_acquire_many(70), Ok(false));
    /// }
    /// ```
    pub fn try_acquire_many(&self, cost: u32) -> Result<bool, TooCostly> {
        if cost == 0 {
            return Ok(true);
        }
        let mut now = self.timer.now();
        loop {
            match self.shared.try_start(cost, None, now)? {
                Step::Started { .. } => return Ok(true),
                Step::GiveWay if self.shared.pass_overdue_waiter(now) => {}
                Step::GiveWay => return Ok(false),
                // The reading is from before the lock, and the tokens may have come since.
                Step::Sleep { now: seen, until } => {
                    let earlier = core::mem::replace(&mut now, self.timer.now());
                    if nanos(now.saturating_sub(earlier)) < until - seen {
                        return Ok(false);
                    }
                }
            }
        }
    }

    /// How many calls of [`try_acquire`](Self::try_acquire) in a row would succeed right now.
    ///
    /// It is 0 while others wait. A rate without a burst has 1 at most, though one start may cost
    /// more than that.
    ///
    /// # Examples
    ///
    /// Fill in a `RateLimit-Remaining` header:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let limiter = RateLimiter::new(Tokio, Rate::per_minute(5).unpaced());
    ///     limiter.acquire().await;
    ///     assert_eq!(limiter.available(), 4);
    /// }
    /// ```
    pub fn available(&self) -> u64 {
        let (meter, ahead, now) = self.look();
        if ahead == 0 { meter.available(now) } else { 0 }
    }

    /// How long [`acquire_many(cost)`](Self::acquire_many) would wait if it were called now. It
    /// spends nothing.
    ///
    /// Those who are already waiting count. The answer is exact if there are none. Otherwise it is
    /// an estimate, which can be short if their costs are a large part of the rate.
    ///
    /// # Errors
    ///
    /// If `cost` is above the rate's [`window_limit`](Rate::window_limit).
    ///
    /// # Examples
    ///
    /// Fill in a `Retry-After` header:
    ///
    /// ```
    /// use anysem::{Rate, RateLimiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let limiter = RateLimiter::new(Tokio, Rate::per_minute(2).unpaced());
    ///     while limiter.try_acquire() {}
    ///
    ///     let wait = limiter.wait_time(1).unwrap();
    ///     assert_eq!(wait.as_secs_f64().ceil(), 60.0);
    /// }
    /// ```
    pub fn wait_time(&self, cost: u32) -> Result<Duration, TooCostly> {
        if cost == 0 {
            return Ok(Duration::ZERO);
        }
        let (meter, ahead, now) = self.look();
        meter.rate().room_beside(cost)?;
        Ok(duration(meter.wait_behind(ahead, cost, now)))
    }

    /// What a caller that arrived now would find: a copy of the meter, to divide on outside the
    /// lock, the tokens queued ahead, and the time.
    fn look(&self) -> (Meter<InlineSlices>, u64, Duration) {
        let now = self.timer.now();
        if !self.shared.turn_is_free() {
            self.shared.pass_overdue_waiter(now);
        }
        let turn_is_free = self.shared.turn_is_free();
        self.shared.state.with(|State { meter, queue }| {
            let ahead = if queue.is_clear(turn_is_free) {
                0
            } else {
                queue.waiting().tokens
            };
            (*meter, ahead, now)
        })
    }
}

/// Shows how many wait, and what the first of them waits for. `until` is a reading of the timer.
impl<T> fmt::Debug for RateLimiter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (meter, waiting, first_cost) = self
            .shared
            .state
            .with(|State { meter, queue }| (*meter, queue.waiting(), queue.first_cost()));
        let mut fields = f.debug_struct("RateLimiter");
        fields.field("rate", &meter.rate());
        fields.field("queued", &waiting.waiters);
        fields.field("queued_tokens", &waiting.tokens);
        if let Some(cost) = first_cost {
            fields.field("first_cost", &cost);
        }
        match first_cost.and_then(|cost| Some((meter.due(cost).ok()?, meter.paced_at(cost)))) {
            Some((due, paced_at)) if due > meter.latest() => {
                let rule = if due > paced_at {
                    "room in the period"
                } else {
                    "the pace"
                };
                fields.field("waits_for", &rule);
                fields.field("until", &meter.to_reading(due));
            }
            _ if waiting.waiters > 0 => {
                fields.field("waits_for", &"its task to poll it");
            }
            _ => {}
        }
        fields.finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for RateLimiter<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let (rate, queued) = (self.rate(), self.queued());
        defmt::write!(
            f,
            "RateLimiter {{ rate: {}, queued: {=usize} }}",
            rate,
            queued
        );
    }
}
