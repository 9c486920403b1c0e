//! The part of a `RateLimiter` that needs no timer: the meter and the queue under one lock, and the
//! semaphores that wake the waiters.
//!
//! On bare metal the lock masks interrupts. So each step is short, and divisions stay outside.

use core::time::Duration;

use anysem_core::Semaphore;
use anysem_core::diagnostics::{Kind, Resource};

use super::meter::Meter;
use super::queue::{Count, Position, Queue};
use super::slices::InlineSlices;
use super::time::Nanos;
use super::{Rate, TooCostly};
use crate::Finally;
use crate::lock::Lock;

pub(super) struct State {
    pub(super) meter: Meter<InlineSlices>,
    pub(super) queue: Queue,
}

pub(super) struct Shared {
    pub(super) state: Lock<State>,
    /// Its permit is the right to be first in the queue.
    pub(super) turn: Semaphore,
    /// Wakes the waiters that hold a turn: the rate has changed, or another is first.
    pub(super) first_changed: Semaphore,
    /// Wakes the waiters without a turn: the queue will end much sooner than they expected.
    pub(super) queue_shortened: Semaphore,
    pub(super) resource: Resource,
}

/// What a caller does next.
pub(super) enum Step {
    Started {
        now: Nanos,
    },
    Sleep {
        now: Nanos,
        until: Nanos,
    },
    /// Somebody else is first: any waiter, for a newcomer, or an older one that holds a turn too.
    GiveWay,
}

impl Shared {
    const_unless_loom! {
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub(super) const fn new(rate: Rate) -> Self {
            Self {
                state: Lock::new(State {
                    meter: Meter::new(rate),
                    queue: Queue::new(),
                }),
                turn: Semaphore::new(1).internal(),
                first_changed: Semaphore::new(0).internal(),
                queue_shortened: Semaphore::new(0).internal(),
                resource: Resource::new(Kind::RateLimiter, usize::MAX),
            }
        }
    }

    #[inline]
    pub(super) fn turn_is_free(&self) -> bool {
        self.turn.available_permits() > 0
    }

    /// Takes the reading `now`, asks when `cost` is due, and acts on an answer that still holds.
    ///
    /// Where the lock may mask interrupts, these are three short stretches. If an interrupt starts
    /// something in between, the meter is asked again. loom checks this form, whose
    /// interleavings include those of the other.
    #[inline]
    fn decide(
        &self,
        cost: u32,
        now: Duration,
        mut act: impl FnMut(&mut State, Nanos) -> Step,
    ) -> Result<Step, TooCostly> {
        if cfg!(all(
            feature = "std",
            not(feature = "interrupt-safe"),
            not(loom)
        )) {
            return self.state.with(|state| {
                state.meter.advance(now);
                Ok(act(state, state.meter.due(cost)?))
            });
        }
        self.advance(now);
        loop {
            let ask = |State { meter, .. }: &mut State| (meter.due(cost), meter.version());
            let (due, version) = self.state.with(ask);
            let due = before_masking(due?);
            let act_if_unchanged =
                |state: &mut State| (state.meter.version() == version).then(|| act(state, due));
            if let Some(step) = self.state.with(act_if_unchanged) {
                return Ok(step);
            }
        }
    }

    fn advance(&self, now: Duration) {
        self.state.with(|state| state.meter.advance(now));
    }

    /// The step of a waiter that holds a turn, or, with no `position`, of a newcomer.
    // A microcontroller has room for only one copy.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn try_start(
        &self,
        cost: u32,
        position: Option<&Position>,
        now: Duration,
    ) -> Result<Step, TooCostly> {
        let turn_is_free = self.turn_is_free();
        let mut displaced_another = false;
        let step = self.decide(cost, now, |State { meter, queue }, due| {
            let is_first = match position {
                Some(&position) => !queue.is_behind_first(position),
                None => queue.is_clear(turn_is_free),
            };
            let now = meter.latest();
            if !is_first {
                Step::GiveWay
            } else if due > now {
                displaced_another = position.is_some_and(|&it| queue.claim_first(it, due));
                Step::Sleep { now, until: due }
            } else {
                meter.spend(cost);
                Step::Started { now }
            }
        });
        if displaced_another {
            self.wake_all(&self.first_changed);
        }
        step
    }

    /// Notes that the first waiter, which slept until `due`, was woken only `now`.
    pub(super) fn make_up_lateness(&self, due: Nanos, now: Duration) {
        self.advance(now);
        self.state.with(|state| state.meter.make_up_lateness(due));
    }

    /// The step of a waiter that has no turn yet.
    pub(super) fn step_without_turn(&self, position: Position, now: Duration) -> Step {
        let passed_one = self.pass_overdue_waiter(now);
        self.state.with(|State { meter, queue }| {
            // Waiters that are not polled come in runs, such as all those of one task.
            let ahead = if passed_one {
                Count::ZERO
            } else {
                queue.ahead_of(position)
            };
            let now = meter.latest();
            let until = queue.plan_check(ahead, &meter.rules.bucket, now);
            Step::Sleep { now, until }
        })
    }

    /// Lets the others go on if the holder of the turn is no longer polled. Returns whether it did.
    pub(super) fn pass_overdue_waiter(&self, now: Duration) -> bool {
        self.advance(now);
        let pass = |State { meter, queue }: &mut State| queue.pass_if_overdue(meter.latest());
        let passed = self.state.with(pass);
        if passed {
            self.turn.add_permits(1);
        }
        passed
    }

    pub(super) fn set_rate(&self, rate: Rate) {
        let before = self.state.with(|state| state.meter.snapshot());
        let change = before_masking(before.with_rate(rate));
        self.state.with(|state| state.meter.apply(change));
        // One that has become too costly can act at once.
        self.state.with(|State { meter, queue }| {
            queue.reschedule_first(|cost| meter.due(cost).unwrap_or(0));
        });
        let _even_if_a_waker_panics = Finally(|| self.replan_checks());
        self.wake_all(&self.first_changed);
    }

    /// Wakes the waiters without a turn if they sleep far longer than they now should.
    pub(super) fn replan_checks(&self) {
        let cancel = |State { meter, queue }: &mut State| {
            queue.cancel_late_checks(&meter.rules.bucket, meter.latest())
        };
        if self.state.with(cancel) {
            self.wake_all(&self.queue_shortened);
        }
    }

    /// A listener queues before it looks at the state, so none misses a change. The semaphore's own
    /// count of its queue is not exact during a race, so this adds enough for every waiter.
    fn wake_all(&self, listeners: &Semaphore) {
        let waiting = self.state.with(|state| state.queue.waiting());
        listeners.add_permits(waiting.waiters as usize);
        forget_signals(listeners);
    }
}

/// Drops the signals that no listener was there for.
#[inline(never)] // Smaller firmware.
pub(super) fn forget_signals(listeners: &Semaphore) {
    listeners.forget_permits(usize::MAX);
}

/// Keeps the compiler from moving the arithmetic behind `value` into the next critical section.
#[inline]
fn before_masking<T>(value: T) -> T {
    core::hint::black_box(value)
}
