//! The scheduler behind its lock, and all that must happen outside that lock: reading the clock,
//! and waking.

mod steady;
mod tickets;

use alloc::sync::Arc;
use core::hash::Hash;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::task::Waker;
use core::time::Duration;

use anysem_core::diagnostics::{Kind, Resource};
use siphasher::sip128::SipHasher13;

use super::demand::{Key, QuotaNames};
use super::job::{JobTimer, SpareTimers};
use super::scheduler::{Generation, Scheduler};
use super::timer::AnyTimer;
use crate::atomic::AtomicUsize;
use crate::lock::Lock;
use crate::{Retry, events};
use tickets::{Issued, Tickets};

pub(super) use tickets::Ticket;

/// The policies that jobs apply by themselves.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Settings {
    pub(super) queue_timeout: Option<Duration>,
    pub(super) attempt_timeout: Option<Duration>,
    pub(super) retry: Option<Retry>,
    pub(super) has_retry_budget: bool,
}

/// When a change needs the time. Reading the clock can cost as much as the rest of a start.
#[derive(Clone, Copy)]
pub(super) struct ReadClock(usize);

impl ReadClock {
    pub(super) const NEVER: Self = Self(0);
    pub(super) const IF_TIMED: Self = Self(IS_TIMED);
    pub(super) const IF_TIMED_OR_QUEUE: Self = Self(IS_TIMED | HAS_QUEUE);
    pub(super) const ALWAYS: Self = Self(ALWAYS);
}

const ALWAYS: usize = 1;
const IS_TIMED: usize = 2;
const HAS_QUEUE: usize = 4;
const IS_STEADY: usize = 8;

/// What every job writes comes first, so that two threads pass few cache lines back and forth.
#[repr(C)]
pub(crate) struct Shared {
    tickets: Tickets,
    /// How many jobs and maps were made without the lock. It wraps.
    entered: AtomicUsize,
    state: Lock<State>,
    /// A copy of the scheduler's.
    generation: AtomicUsize,
    /// A copy of `State::flags`. `Relaxed`: it is only a guess, which is checked under the lock.
    flags: AtomicUsize,
    pub(super) timer: Arc<dyn AnyTimer>,
    pub(super) settings: Settings,
    pub(super) quota_names: QuotaNames,
    key_secret: SipHasher13,
    pub(super) resource: Resource,
}

#[repr(C)]
pub(super) struct State {
    issued: Issued,
    pub(super) spare_timers: SpareTimers,
    scheduler: Scheduler,
    flags: usize,
    /// Numbers failures, so that a seeded policy still gives each its own jitter.
    pub(super) failures: u64,
    /// A timer that panicked is not asked again merely to watch for abandoned jobs.
    pub(super) can_watch: bool,
}

impl State {
    /// See [`SpareTimers::take_back`].
    #[inline]
    pub(super) fn take_back(&mut self, timer: &mut JobTimer) -> bool {
        self.spare_timers
            .take_back(timer, self.scheduler.has_queue())
    }
}

impl Deref for State {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl DerefMut for State {
    #[inline]
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }
}

fn flags_of(scheduler: &Scheduler) -> usize {
    ALWAYS
        | (usize::from(scheduler.is_timed()) * IS_TIMED)
        | (usize::from(scheduler.has_queue()) * HAS_QUEUE)
        | (usize::from(scheduler.is_steady_and_full()) * IS_STEADY)
}

impl Shared {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(
        scheduler: Scheduler,
        timer: Arc<dyn AnyTimer>,
        settings: Settings,
        quota_names: QuotaNames,
    ) -> Self {
        let flags = flags_of(&scheduler);
        let secret = || crate::retry::entropy(|| timer.now());
        Self {
            resource: Resource::new(Kind::Limiter, scheduler.limit()),
            state: Lock::new(State {
                scheduler,
                flags,
                spare_timers: SpareTimers::default(),
                issued: Issued::NONE,
                failures: 0,
                can_watch: true,
            }),
            tickets: Tickets::new(),
            entered: AtomicUsize::new(0),
            generation: AtomicUsize::new(0),
            flags: AtomicUsize::new(flags),
            key_secret: SipHasher13::new_with_keys(secret(), secret()),
            timer,
            settings,
            quota_names,
        }
    }

    pub(super) fn key(&self, key: impl Hash) -> Key {
        Key::of(key, self.key_secret)
    }

    /// A job or a map is made. It keeps the limiter from being idle until it leaves.
    #[inline]
    pub(super) fn enter(&self) -> Generation {
        // Acquire: pairs with `publish_generation`.
        self.entered.fetch_add(1, Acquire);
        Generation(self.generation.load(Relaxed))
    }

    /// Call it under the lock. `Relaxed`: the lock shows it every job that has left, and one whose
    /// making it misses was made no earlier than this call.
    #[inline]
    pub(super) fn entered(&self) -> usize {
        self.entered.load(Relaxed)
    }

    /// Call it under the lock, after a clear or a drain.
    pub(super) fn publish_generation(&self, generation: Generation) {
        self.generation.store(generation.0, Relaxed);
        // Release: pairs with `enter`. A job that enters later has the new generation, and
        // `entered` counts from now on one that entered earlier.
        self.entered.fetch_add(0, Release);
    }

    /// Whether jobs were waiting a moment ago.
    #[inline]
    pub(super) fn seems_to_have_queue(&self) -> bool {
        self.flags.load(Relaxed) & HAS_QUEUE != 0
    }

    /// For what neither depends on the time nor wakes anybody.
    #[inline(always)]
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.state.with(
            #[inline(always)]
            |state| {
                self.tickets
                    .collect(&mut state.issued, &mut state.scheduler);
                work(state)
            },
        )
    }

    /// Revokes the tickets, makes a change, then wakes whom it concerns.
    ///
    /// A waker may panic, so `change` must itself store whatever its caller has to clean up.
    #[inline(always)]
    pub(super) fn update<R>(&self, clock: ReadClock, change: impl FnOnce(&mut State) -> R) -> R {
        match clock.0 {
            0 => return self.update_at(None, change),
            ALWAYS => return self.update_at(Some(self.timer.now()), change),
            _ => {}
        }
        let mut change = Some(change);
        let mut now = (self.flags.load(Relaxed) & clock.0 != 0).then(|| self.timer.now());
        loop {
            let output = self.update_at(now, |state| {
                let has_enough = now.is_some() || state.flags & clock.0 == 0;
                change.take_if(|_| has_enough).map(|change| change(state))
            });
            match output {
                Some(output) => return output,
                None => now = Some(self.timer.now()),
            }
        }
    }

    #[inline(always)]
    fn update_at<R>(&self, now: Option<Duration>, change: impl FnOnce(&mut State) -> R) -> R {
        let (mut first, mut more, mut new_limit) = (None, 0, None);
        let output = self.state.with(
            #[inline(always)]
            |state| {
                self.tickets.revoke(&mut state.issued, &mut state.scheduler);
                if let Some(now) = now {
                    state.advance(now);
                }
                let (wakers_before, old_limit) = (state.wakers_queued(), state.limit());
                let output = change(state);
                if state.limit() != old_limit {
                    self.resource.set_total(state.limit());
                    new_limit = Some((old_limit, state.limit()));
                }
                if state.has_idle_watchers() {
                    state.wake_if_idle(self.entered());
                }
                let flags = flags_of(state);
                if flags != state.flags {
                    state.flags = flags;
                    self.flags.store(flags, Relaxed);
                }
                first = state.take_first_waker();
                more = state.wakers_queued() - wakers_before;
                output
            },
        );
        match first {
            Some(waker) if more == 0 => waker.wake(),
            Some(waker) => self.wake_all(waker, more),
            None => {}
        }
        if let Some((old, new)) = new_limit {
            events::limit_changed(old, new);
        }
        output
    }

    /// Wakes `first` and so many more, even if some panic.
    ///
    /// Each change takes as many wakers as it queued, though not always the same ones. So a waker
    /// that calls back into the limiter does not go through the rest at a deeper level.
    #[inline(never)]
    fn wake_all(&self, first: Waker, more: usize) {
        let rest = (0..more).map_while(|_| self.state.with(|state| state.take_waker()));
        crate::wake::wake_all(core::iter::once(first).chain(rest));
    }
}
