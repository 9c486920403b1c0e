//! What the clones of a limiter and its jobs have in common.

use alloc::sync::Arc;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use super::Error;
use super::timer::AnyTimer;
use super::waiting::Waiting;
use crate::pool::AtomicUsize;
use crate::{Pool, Rate, RateLimiter, Retry};

/// The policies that never change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) max_queue: usize,
    pub(super) queue_timeout: Option<Duration>,
    pub(super) attempt_timeout: Option<Duration>,
    pub(super) retry: Option<Retry>,
}

const CLOSED: usize = 1;
const RATE_IS_SET: usize = 2;
const ONE_CLEAR: usize = 4;

/// How often the limiter had been cleared when a job was submitted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Era(usize);

pub(super) struct Shared {
    pub(super) pool: Arc<Pool>,
    pub(super) timer: AnyTimer,
    pub(super) settings: Settings,
    /// Consulted only once `RATE_IS_SET`.
    rate: RateLimiter<AnyTimer>,
    /// The two flags, and above them a count of clears that may wrap.
    state: AtomicUsize,
    pub(super) waiting: Waiting,
    /// Numbers failures, so that a seeded policy still gives each its own jitter. `Relaxed`: it
    /// only has to differ.
    failures: AtomicUsize,
}

impl Shared {
    pub(super) fn rate(&self) -> Option<&RateLimiter<AnyTimer>> {
        (self.state.load(Acquire) & RATE_IS_SET != 0).then_some(&self.rate)
    }

    pub(super) fn set_rate(&self, rate: Rate) {
        self.rate.set_rate(rate);
        self.state.fetch_or(RATE_IS_SET, Release);
    }

    pub(super) fn clear(&self) {
        self.state.fetch_add(ONE_CLEAR, Release);
        self.waiting.wake_all();
    }

    pub(super) fn close(&self) {
        self.state.fetch_or(CLOSED, Release);
        self.waiting.wake_all();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.load(Acquire) & CLOSED != 0
    }

    pub(super) fn era(&self) -> Era {
        Era(self.state.load(Acquire) / ONE_CLEAR)
    }

    /// Fails if a job of that era may start no more attempts.
    pub(super) fn check_open(&self, era: Era) -> Result<(), Error> {
        if self.is_closed() {
            Err(Error::Closed)
        } else if self.era() != era {
            Err(Error::Cleared)
        } else {
            Ok(())
        }
    }

    pub(super) fn number_failure(&self) -> u64 {
        self.failures.fetch_add(1, Relaxed) as u64
    }
}

/// Lets one reference count keep both a job's ticket and its policies alive.
#[derive(Clone)]
pub(super) struct Handle(pub(super) Arc<Shared>);

impl Handle {
    pub(super) fn new(
        timer: AnyTimer,
        limit: usize,
        rate: Option<Rate>,
        settings: Settings,
    ) -> Self {
        Self(Arc::new(Shared {
            pool: Arc::new(Pool::new(limit)),
            rate: RateLimiter::new(timer.clone(), rate.unwrap_or(Rate::per_second(1))),
            state: AtomicUsize::new(if rate.is_some() { RATE_IS_SET } else { 0 }),
            timer,
            settings,
            waiting: Waiting::new(),
            failures: AtomicUsize::new(0),
        }))
    }
}

impl Deref for Handle {
    type Target = Pool;

    #[inline]
    fn deref(&self) -> &Pool {
        &self.0.pool
    }
}
