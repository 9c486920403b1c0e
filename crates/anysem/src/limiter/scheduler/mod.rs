//! One queue and one decision: a job starts when it is next and everything that it needs is there,
//! and takes it all in that step.
//!
//! The [`Scheduler`] is a plain state machine, with no futures, atomics, lock or clock. It is given
//! the time, and leaves the wakers to wake in a queue. Every change ends in `dispatch`.
//!
//! ```text
//!                     offer                  claim, in the job's own poll
//! submit --> Queued ---------> Offered ----------------------------------> running --> finish
//!             ^  ^              |   |                                                    |
//!             |  '--withdraw----'   | not claimed within GRACE                           v
//!             '------poll------- Passed                                             BackingOff
//! ```
//!
//! A job must be woken before it can start, and a rate must hold for the moments at which attempts
//! really begin. So `dispatch` only *offers* a start, and the job *claims* it. An offer keeps later
//! jobs from being woken for the same slots and tokens. It is withdrawn, with the job back in its
//! place, when a pause, a lower limit or rate, or a job of higher priority comes first.
//!
//! | File | Job |
//! | --- | --- |
//! | `queue.rs` | Jobs arrive, are polled and leave |
//! | `dispatch.rs` | Who is offered a start |
//! | `attempt.rs` | What an attempt takes and gives back |
//! | `controls.rs` | Changes of limit, rate and pause; clear and close |
//! | `generation.rs`, `idle.rs` | Which jobs a clear or a close applies to; when no job is left |
//! | `timers.rs` | Which waiting jobs sleep on the timer |
//! | `steady.rs` | Short cuts for a full limiter whose jobs are alike |
//! | `key.rs`, `index.rs` | The order: by priority, then by key, then by arrival |
//! | `fairness.rs`, `bottleneck.rs` | Which key is next |

mod attempt;
mod bottleneck;
mod budget;
mod controls;
mod dispatch;
mod fairness;
mod generation;
mod idle;
mod index;
mod key;
mod queue;
mod quotas;
#[cfg(feature = "http")]
mod retry_after;
mod slab;
mod snapshot;
mod steady;
mod timers;
mod waiter;
mod waiters;

use alloc::collections::VecDeque;
use core::task::Waker;
use core::time::Duration;

use super::Error;
use super::adaptive::AdaptiveLimit;
use super::demand::Key;
use super::stats::Totals;
use crate::Rate;
use crate::rate::Meter;
use attempt::Attempt;
use bottleneck::{Bottleneck, QuotaWait};
use budget::RetryBudget;
use dispatch::Shortage;
use fairness::Fairness;
use generation::Generations;
use index::Index;
use key::KeyState;
use quotas::Quotas;
use slab::PagedSlab;
use timers::Timers;
use waiter::{AgeList, PlaceList};
use waiters::Waiters;

pub(super) use attempt::Permit;
pub(super) use generation::Generation;
pub(super) use idle::IdleWatch;
pub(super) use queue::{Progress, QueueBound};
pub(super) use slab::Id;
pub(super) use steady::Finished;

/// How long a woken job has to claim its start before others pass it.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// The key of jobs that have none. It is never removed.
const KEYLESS: Id = Id::FIRST;

/// Room for wakers that is kept when none is waiting to be woken.
const KEPT_WAKERS: usize = 2048;

/// The bounds that never change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) max_queue: usize,
    pub(super) evicts: bool,
    pub(super) limit_per_key: usize,
    pub(super) rate_per_key: Option<Rate>,
    pub(super) max_queue_per_key: usize,
}

impl Bounds {
    pub(super) const NONE: Self = Self {
        max_queue: usize::MAX,
        evicts: false,
        limit_per_key: usize::MAX,
        rate_per_key: None,
        max_queue_per_key: usize::MAX,
    };
}

/// What a scheduler starts from.
pub(super) struct Config<'a> {
    pub(super) limit: usize,
    pub(super) adaptive: Option<AdaptiveLimit>,
    /// How many quotas have names, `"rate"` included.
    pub(super) quotas: usize,
    /// Each with the number of its quota.
    pub(super) rates: &'a [(usize, Rate)],
    pub(super) bounds: Bounds,
    pub(super) retry_budget: Option<f64>,
}

/// How an attempt or a job ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
    /// [`Error::TimedOut`], or a refusal.
    Error(Error),
}

/// The fields that every job writes come first, so that they share few cache lines.
#[repr(C)]
pub(super) struct Scheduler {
    quotas: Quotas,
    /// The latest reading that it was given.
    now: Duration,
    /// Slots. Among short cuts only their sum is right, and `running` may wrap, because a job that
    /// started with a ticket can finish before the scheduler hears of its start.
    running: usize,
    offered: usize,
    queued: usize,
    /// Jobs and maps that have not ended, less those that `Shared::enter` counted. It wraps.
    unfinished: usize,
    next_number: u64,
    /// Every job that is queued, offered or passed.
    arrivals: AgeList,
    offers: PlaceList,
    /// The totals that every job adds to. `totals` has the rest.
    started: u64,
    succeeded: u64,
    waited: Duration,
    /// If set, the quotas are sure to have the tokens for every offer, and for so many more. Each
    /// dispatch unsets it.
    starts_left: Option<u32>,
    waiters: Waiters,

    /// At most the priority of every offered job.
    lowest_offered: i8,
    limit: usize,
    bounds: Bounds,
    /// Keys, the adaptive limit or the retry budget must hear how each attempt went.
    observes_attempts: bool,
    is_paused: bool,
    paused_until: Option<Duration>,
    generations: Generations,
    /// At least the weight of every waiting job, so that most changes of limit need not look for
    /// jobs that have become too heavy.
    heaviest: usize,
    /// A job that needs no tokens has waited since the queue was last empty.
    has_had_free_jobs: bool,

    /// What held the next job back at the last dispatch.
    shortage: Shortage,
    timers: Timers,
    /// See `steady.rs`. Each dispatch sets it anew.
    steady_until: Duration,
    /// Most changes wake one job at most, so the first waker is kept apart.
    first_to_wake: Option<Waker>,
    to_wake: VecDeque<Waker>,
    totals: Totals,

    idle_watchers: ::slab::Slab<Option<Waker>>,
    /// Counts the moments of idleness, so that a watcher does not miss a brief one.
    idle_moments: u64,
    backing_off: AgeList,
    backing_off_len: usize,
    attempts: PagedSlab<Attempt>,
    adaptive: Option<AdaptiveLimit>,
    retry_budget: Option<RetryBudget>,

    /// Until a key or a bound for keys is used, only the flows in `keys` are kept up to date, and
    /// nothing below it.
    uses_keys: bool,
    keys: PagedSlab<KeyState>,
    index: Index,
    fairness: Fairness,
    bottleneck: Bottleneck,
}

impl Scheduler {
    pub(super) fn new(config: Config<'_>) -> Self {
        let bounds = config.bounds;
        let mut keys = PagedSlab::with_capacity(1);
        keys.insert(KeyState::new(
            Key::NONE,
            bounds.rate_per_key.map(Meter::new),
        ));
        let uses_keys =
            bounds.evicts || bounds.limit_per_key < usize::MAX || bounds.rate_per_key.is_some();
        Self {
            now: Duration::ZERO,
            observes_attempts: uses_keys
                || config.adaptive.is_some()
                || config.retry_budget.is_some(),
            limit: (config.adaptive.as_ref()).map_or(config.limit, AdaptiveLimit::limit),
            adaptive: config.adaptive,
            quotas: Quotas::new(config.quotas, config.rates),
            bounds,
            retry_budget: config.retry_budget.map(RetryBudget::new),
            is_paused: false,
            paused_until: None,
            generations: Generations::default(),
            running: 0,
            offered: 0,
            attempts: PagedSlab::with_capacity(config.limit.min(8) * config.rates.len().min(1)),
            started: 0,
            succeeded: 0,
            waited: Duration::ZERO,
            starts_left: None,
            waiters: Waiters::new(),
            arrivals: AgeList::default(),
            queued: 0,
            next_number: 0,
            heaviest: 0,
            has_had_free_jobs: false,
            offers: PlaceList::default(),
            lowest_offered: i8::MAX,
            backing_off: AgeList::default(),
            backing_off_len: 0,
            uses_keys,
            keys,
            index: Index::default(),
            fairness: Fairness::default(),
            bottleneck: Bottleneck::default(),
            shortage: Shortage::NONE,
            timers: Timers::default(),
            steady_until: Duration::ZERO,
            first_to_wake: None,
            to_wake: VecDeque::new(),
            unfinished: 0,
            idle_watchers: ::slab::Slab::new(),
            idle_moments: 0,
            totals: Totals::default(),
        }
    }

    /// Whether a start or a finish depends on the time, even when no job waits.
    #[inline]
    pub(super) fn is_timed(&self) -> bool {
        !self.quotas.meters.is_empty() | self.observes_attempts | self.paused_until.is_some()
    }

    #[inline]
    pub(super) fn has_queue(&self) -> bool {
        self.queued > 0
    }

    #[inline]
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    /// Threads read the clock before they lock, so a reading may be older than the last.
    #[inline]
    pub(super) fn advance(&mut self, now: Duration) {
        if now <= self.now {
            return;
        }
        let before = core::mem::replace(&mut self.now, now);
        self.paused_until.take_if(|until| *until <= now);
        if self.uses_keys {
            self.advance_keys(before);
        }
    }

    fn advance_keys(&mut self, before: Duration) {
        if self.has_queue() {
            self.record_contention(self.now - before);
        }
        self.age_keys();
    }

    fn record_contention(&mut self, time: Duration) {
        self.fairness.add_contended_time(time);
        let quota = match self.shortage {
            Shortage { slots: true, .. } => None,
            Shortage { due: None, .. } => return,
            Shortage {
                due: Some((_, meter)),
                ..
            } => Some(QuotaWait {
                meter,
                period: self.quotas.meters[meter].1.rate().period(),
                unused_part_of_slots: 1.0 - self.running as f64 / self.limit as f64,
            }),
        };
        (self.bottleneck).record(time, quota, self.fairness.typical_hold_nanos());
    }

    #[inline]
    fn wake(&mut self, id: Id) {
        if let Some(waker) = self.waiters[id].waker.take() {
            self.queue_wake(waker);
        }
    }

    #[inline]
    fn queue_wake(&mut self, waker: Waker) {
        match self.first_to_wake {
            None => self.first_to_wake = Some(waker),
            Some(_) => self.to_wake.push_back(waker),
        }
    }

    /// Each change must end with this.
    #[inline]
    pub(super) fn take_first_waker(&mut self) -> Option<Waker> {
        self.first_to_wake.take()
    }

    #[inline]
    pub(super) fn wakers_queued(&self) -> usize {
        self.to_wake.len()
    }

    #[inline]
    pub(super) fn take_waker(&mut self) -> Option<Waker> {
        let waker = self.to_wake.pop_front();
        if self.to_wake.capacity() > KEPT_WAKERS && self.to_wake.is_empty() {
            self.to_wake = VecDeque::new();
        }
        waker
    }
}
