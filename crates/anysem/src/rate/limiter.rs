//! The line of callers in front of a schedule.

use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use anysem_core::{Semaphore, SemaphorePermit};

use super::meter::Meter;
use super::slices::InlineSlices;
use super::{Rate, TooCostly};
use crate::Timer;
use crate::lock::Lock;

/// Makes callers wait so that their starts keep to a [`Rate`]. It needs no allocator.
///
/// ```
/// use anysem::{Rate, RateLimiter, Timer};
/// # use anysem_testkit::Executor;
/// # let executor = Executor::new();
/// # let timer = executor.clock();
/// # executor.block_on(async {
///
/// let limiter = RateLimiter::new(&timer, Rate::per_second(10));
/// for _ in 0..5 {
///     limiter.acquire().await;
/// }
/// assert_eq!(timer.now().as_millis(), 400);
/// # });
/// ```
///
/// # Fairness
///
/// Callers are served in the order they first poll, so cheap ones cannot starve a costly one. Only
/// the first in line sleeps on the timer, and nobody polls.
///
/// # Cancel safety
///
/// Tokens are spent in the poll that finishes an acquire. Dropping one before that spends nothing
/// and gives up its place.
pub struct RateLimiter<T> {
    timer: T,
    /// Its one permit is the right to start next.
    turn: Semaphore,
    /// Gains a permit when the rate changes, to cut short the sleep of the first in line.
    rate_changed: Semaphore,
    schedule: Lock<Meter<InlineSlices>>,
}

enum Verdict {
    Started,
    Wait(Duration),
}

impl<T> RateLimiter<T> {
    const_unless_loom! {
        /// A limiter that has spent nothing yet, so the first start goes at once.
        pub const fn new(timer: T, rate: Rate) -> Self {
            Self {
                timer,
                turn: Semaphore::new(1),
                rate_changed: Semaphore::new(0),
                schedule: Lock::new(Meter::new(rate)),
            }
        }
    }

    /// The rate in force.
    pub fn rate(&self) -> Rate {
        self.schedule.with(|schedule| schedule.rate())
    }

    /// Changes the rate, for those already waiting too.
    ///
    /// The starts of the last period count against the new rate. A waiter whose cost no longer
    /// fits gets its error when it is first in line.
    pub fn set_rate(&self, rate: Rate) {
        self.schedule
            .with(|schedule| schedule.set_rate(rate, Duration::ZERO));
        self.rate_changed.add_permits_up_to(1, 1);
    }
}

impl<T: Timer> RateLimiter<T> {
    /// Waits until the rate allows one more start, and counts it.
    pub async fn acquire(&self) {
        let fits = self.acquire_many(1).await;
        debug_assert!(fits.is_ok(), "every rate allows a cost of 1");
    }

    /// Waits until the rate allows a start that costs `cost` tokens, and counts it. A cost of zero
    /// never waits.
    ///
    /// # Errors
    ///
    /// At once, if `cost` is above the rate's [`window_limit`](Rate::window_limit).
    pub async fn acquire_many(&self, cost: u32) -> Result<(), TooCostly> {
        if cost == 0 {
            return Ok(());
        }
        self.check_cost(cost)?;
        let _turn = self.take_turn(0).await;
        self.spend_in_turn(cost).await
    }

    /// Counts one start and returns `true`, if the rate allows it now and nobody is waiting.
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
    pub fn try_acquire_many(&self, cost: u32) -> Result<bool, TooCostly> {
        if cost == 0 {
            return Ok(true);
        }
        let Ok(_turn) = self.turn.try_acquire() else {
            return self.check_cost(cost).map(|()| false);
        };
        Ok(matches!(self.try_start(cost, false)?, Verdict::Started))
    }

    /// Waits to be first in line. Whoever has the turn keeps it, whatever its priority.
    pub(crate) async fn take_turn(&self, priority: i8) -> SemaphorePermit<'_> {
        let turn = self.turn.request(1).priority(priority).acquire().await;
        turn.expect("the turn is never closed")
    }

    /// Waits until the rate allows `cost`, and counts it. The caller holds the turn.
    pub(crate) async fn spend_in_turn(&self, cost: u32) -> Result<(), TooCostly> {
        let mut slept = false;
        while let Verdict::Wait(wait) = self.try_start(cost, slept)? {
            slept = self.sleep_unless_rate_changes(wait).await;
        }
        Ok(())
    }

    pub(crate) fn check_cost(&self, cost: u32) -> Result<(), TooCostly> {
        (self.schedule).with(|schedule| schedule.rate().room_beside(cost).map(drop))
    }

    /// The caller holds the turn, which keeps the clock's readings in order.
    fn try_start(&self, cost: u32, slept: bool) -> Result<Verdict, TooCostly> {
        let now = self.timer.now();
        (self.schedule).with(|schedule| {
            let due = schedule.earliest_start(cost)?;
            if due > now {
                return Ok(Verdict::Wait(if due == Duration::MAX {
                    due
                } else {
                    due - now
                }));
            }
            schedule.commit(now, cost, slept);
            Ok(Verdict::Started)
        })
    }

    /// Returns whether the sleep ran to its end.
    async fn sleep_unless_rate_changes(&self, wait: Duration) -> bool {
        let mut sleep = pin!(self.timer.sleep(wait));
        let mut change = pin!(self.rate_changed.acquire());
        poll_fn(|cx| match change.as_mut().poll(cx) {
            Poll::Ready(Ok(signal)) => {
                signal.forget();
                Poll::Ready(false)
            }
            _ => sleep.as_mut().poll(cx).map(|()| true),
        })
        .await
    }
}

impl<T> fmt::Debug for RateLimiter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiter")
            .field("rate", &self.rate())
            .finish_non_exhaustive()
    }
}
