//! The scheduler's state, and the small steps that all its parts take.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::task::Waker;

use super::bottleneck::Bottleneck;
use super::clock::{Clock, Lateness};
use super::fleet::{Farewell, Fleet};
use crate::AnyTimer;
use crate::Retry;
use crate::limiter::demand::Demand;
use crate::limiter::generation::{Generation, Generations};
use crate::limiter::limits::Limits;
use crate::limiter::policy::{Bounds, Lack};
use crate::limiter::queue::{Id, Queue};
use crate::limiter::stats::Totals;
use crate::notify::Idleness;
use crate::rate::time::Nanos;

/// What a scheduler starts from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) limits: Limits,
    pub(crate) limits_per_key: Limits,
    pub(crate) evicts: bool,
    pub(crate) retry: Option<Retry>,
    /// Set if a fleet shares the limiter.
    pub(crate) farewell: Option<Farewell>,
    pub(crate) share_when_unreachable: Option<f64>,
}

/// What a change leaves to be done outside the lock. Mostly that is one wake, or nothing.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) to_wake: Option<Waker>,
    pub(crate) more: Option<Box<MoreEffects>>,
}

#[derive(Default)]
pub(crate) struct MoreEffects {
    pub(crate) to_wake: Vec<Waker>,
    /// Dropping a waker may drop a task, and with it another job.
    pub(super) to_drop: Vec<Waker>,
    pub(crate) old_and_new_limit: Option<(usize, usize)>,
    pub(crate) became_idle: bool,
    pub(crate) breaker_became_open: Option<bool>,
}

impl Effects {
    #[cold]
    pub(super) fn more(&mut self) -> &mut MoreEffects {
        self.more.get_or_insert_default()
    }

    #[inline]
    pub(super) fn wake(&mut self, waker: Option<Waker>) {
        match self.to_wake {
            None => self.to_wake = waker,
            Some(_) => self.more().to_wake.extend(waker),
        }
    }

    #[inline]
    pub(super) fn drop_later(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.more().to_drop.push(waker);
        }
    }
}

/// Where the last dispatch stopped.
#[derive(Default)]
pub(super) struct Stall {
    pub(super) lacks_slots: bool,
    /// For each job that could have been next but waits for tokens, what it lacks.
    pub(super) lacks_tokens: Vec<Lack>,
    /// When a job can next start by the passing of time alone, and which.
    pub(super) due: Option<(Nanos, Id)>,
}

impl Stall {
    #[inline]
    pub(super) fn clear(&mut self) {
        (self.lacks_slots, self.due) = (false, None);
        self.lacks_tokens.clear();
    }
}

/// See `watch.rs`.
#[derive(Default)]
pub(super) struct Watch {
    /// The job that will notice if the queue stops, and the time by which it will poll.
    pub(super) watcher: Option<(Id, Nanos)>,
    /// No job that waits sleeps beyond this.
    pub(super) latest_check: Nanos,
    pub(super) last_offer_at: Nanos,
    pub(super) next_roll_call_at: Nanos,
}

pub(crate) struct Scheduler {
    pub(super) clock: Clock,
    /// Every change must read the clock, even if no job waits. It never goes back to false.
    pub(super) is_timed: bool,
    /// No job may start bare, because keys or a policy must hear how each attempt went.
    pub(super) keeps_records: bool,
    /// Some job has had a key.
    pub(super) has_keys: bool,
    pub(super) lateness: Lateness,
    pub(super) queue: Queue,
    pub(super) bounds: Bounds,
    pub(super) is_paused: bool,
    pub(super) timed_pause_ends_at: Nanos,
    /// The default policy if none is set, since `throttled` needs its cap and jitter either way.
    pub(super) retry: Retry,
    pub(super) generations: Generations,
    pub(super) fleet: Option<Box<Fleet>>,
    pub(super) stall: Stall,
    pub(super) bottleneck: Bottleneck,
    pub(super) watch: Watch,
    pub(super) stand_ins: usize,
    /// Nothing has changed since the last dispatch.
    pub(super) is_dispatched: bool,
    pub(super) totals: Totals,
    pub(super) idleness: Idleness,
    pub(super) effects: Effects,
}

impl Scheduler {
    pub(crate) fn new(timer: AnyTimer, config: Config) -> Self {
        let keeps_records = config.limits_per_key != Limits::default()
            || config.limits.adaptive.is_some()
            || config.farewell.is_some();
        let fleet = |farewell| Fleet::new(&config.limits, config.share_when_unreachable, farewell);
        let mut bounds = Bounds::new(&config.limits);
        bounds.quotas.reserve();
        Self {
            fleet: config.farewell.map(fleet).map(Box::new),
            clock: Clock::new(timer),
            is_timed: keeps_records || !config.limits.quotas.is_empty(),
            keeps_records,
            has_keys: false,
            lateness: Lateness::default(),
            queue: Queue::new(config.limits_per_key, config.evicts),
            bounds,
            is_paused: false,
            timed_pause_ends_at: 0,
            retry: config.retry.unwrap_or_default(),
            generations: Generations::default(),
            stall: Stall::default(),
            bottleneck: Bottleneck::default(),
            watch: Watch::default(),
            stand_ins: 0,
            is_dispatched: true,
            totals: Totals::default(),
            idleness: Idleness::new(),
            effects: Effects::default(),
        }
    }

    /// Comes before each change.
    #[inline]
    pub(crate) fn begin_change(&mut self) {
        self.is_dispatched = false;
        self.clock.begin_change();
        if self.is_timed || self.queue.is_active() {
            self.now();
        }
    }

    /// From now on, any attempt may depend on its key and on the time. Returns the time.
    #[inline]
    pub(super) fn attend_to_keys(&mut self) -> Nanos {
        (self.is_timed, self.keeps_records) = (true, true);
        self.now()
    }

    /// The time, which is read now unless it has been in this change.
    #[inline]
    pub(crate) fn now(&mut self) -> Nanos {
        self.clock.fresh().unwrap_or_else(|| self.advance())
    }

    /// Reads the clock, and accounts for the time since the last reading.
    fn advance(&mut self) -> Nanos {
        let (before, now) = (self.clock.now(), self.clock.read());
        if self.stall.lacks_slots || !self.stall.lacks_tokens.is_empty() {
            self.queue.add_contended_time(now - before);
            self.record_stall(now - before);
        }
        self.queue.advance(now);
        now
    }

    /// Tells the bottleneck what the queue has waited for during `time`.
    #[inline]
    fn record_stall(&mut self, time: Nanos) {
        if self.bounds.quotas.is_empty() {
            return;
        }
        self.bottleneck.record(time, self.queue.typical_hold());
        for lack in &self.stall.lacks_tokens {
            if let Lack::Tokens {
                quota,
                period,
                has_slots: true,
                ..
            } = *lack
            {
                let unused = 1.0 - self.bounds.load() as f64 / self.bounds.limit() as f64;
                let mut rates = self.bounds.quotas.rates().skip(period.unwrap_or(0));
                let rate = rates.find(|it| it.0 == quota);
                rate.inspect(|rate| self.bottleneck.blame(*rate, time as f64 * unused));
            }
        }
    }

    /// The job's demand, and the bounds that it must fit: the limiter's and its key's.
    #[inline]
    pub(super) fn bounds_of(&self, id: Id) -> (&Demand, [&Bounds; 2]) {
        let of_key = self.queue.key_bounds(id);
        (self.queue[id].demand(), [&self.bounds, of_key])
    }

    /// Has the job woken after the unlock, unless it is being polled or has been woken already.
    #[inline]
    pub(super) fn wake(&mut self, id: Id) {
        let job = &mut self.queue[id];
        if job.waker.is_some() {
            job.woken_at = self.clock.now();
            self.effects.wake(job.waker.take());
        }
    }

    /// A job or a map is made. It keeps the limiter from being idle until it leaves.
    #[inline]
    pub(crate) fn enter(&mut self, of_map: Option<Generation>) -> Generation {
        self.generations.enter(of_map)
    }

    #[inline]
    pub(crate) fn leave(&mut self, generation: Generation) {
        self.generations.leave(generation);
        if self.idleness.note(self.generations.is_idle()) {
            self.effects.more().became_idle = true;
        }
    }

    /// See [`Idleness::watch`].
    pub(crate) fn watch_for_idle(&mut self) -> Option<usize> {
        self.idleness.watch(self.generations.is_idle())
    }

    pub(crate) fn was_idle_since(&self, mark: usize) -> bool {
        self.idleness.was_idle_since(mark)
    }

    #[inline]
    pub(super) fn note_limit(&mut self, old: usize) {
        if self.bounds.limit() != old {
            self.effects.more().old_and_new_limit = Some((old, self.bounds.limit()));
        }
    }

    #[inline]
    pub(crate) fn take_effects(&mut self) -> Effects {
        core::mem::take(&mut self.effects)
    }
}
