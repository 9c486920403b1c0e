//! The part of a `RateLimiter` that needs no timer: the meter and the queue under one lock, and the
//! semaphores that wake the waiters.
//!
//! On bare metal the lock masks interrupts. So each step is short, and divisions stay outside.

use core::time::Duration;

use anysem_core::Semaphore;
use anysem_core::diagnostics::{Kind, Resource};

use super::meter::Meter;
use super::queue::{Count, Position, Queue, next_check};
use super::slices::InlineSlices;
use super::time::Nanos;
use super::{Rate, TooCostly};
use crate::lock::Lock;

pub(super) struct State {
    pub(super) meter: Meter<InlineSlices>,
    pub(super) queue: Queue,
}

impl State {
    /// When the first waiter may start. One that is unknown or too costly can act at once.
    fn first_due(&self) -> Nanos {
        let cost = self.queue.first_cost();
        cost.and_then(|cost| self.meter.due(cost).ok()).unwrap_or(0)
    }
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

/// What became of a caller that has not queued.
pub(super) enum Arrival {
    Started,
    TooSoonBy(Nanos),
    OthersWait,
}

/// What a waiter does next.
pub(super) enum Step {
    Started {
        now: Nanos,
    },
    Sleep {
        now: Nanos,
        until: Nanos,
    },
    /// An older waiter holds a turn too.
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

    /// Takes the reading `now`, asks the meter with `ask`, and acts on an answer that still holds.
    ///
    /// Where the lock may mask interrupts, these are three short stretches. If an interrupt starts
    /// something in between, the meter is asked again. loom checks this form, whose
    /// interleavings include those of the other.
    #[inline]
    fn decide<A, R>(
        &self,
        now: Duration,
        ask: impl Fn(&State) -> A,
        mut act: impl FnMut(&mut State, A) -> R,
    ) -> R {
        if cfg!(all(
            feature = "std",
            not(feature = "interrupt-safe"),
            not(loom)
        )) {
            return self.state.with(|state| {
                state.meter.advance(now);
                act(state, ask(state))
            });
        }
        self.state.with(|state| state.meter.advance(now));
        loop {
            let (answer, version) = self.state.with(|state| (ask(state), state.meter.version()));
            let answer = before_masking(answer);
            let acted = (self.state)
                .with(|state| (state.meter.version() == version).then(|| act(state, answer)));
            if let Some(result) = acted {
                return result;
            }
        }
    }

    #[inline]
    pub(super) fn arrive(&self, cost: u32, now: Duration) -> Result<Arrival, TooCostly> {
        let turn_is_free = self.turn_is_free();
        let ask = |state: &State| state.meter.due(cost);
        self.decide(now, ask, |State { meter, queue }, due| {
            let (due, now) = (due?, meter.latest());
            Ok(if !queue.is_clear(turn_is_free) {
                Arrival::OthersWait
            } else if due > now {
                Arrival::TooSoonBy(due - now)
            } else {
                meter.spend(cost);
                Arrival::Started
            })
        })
    }

    /// Notes that the first waiter, which slept until `due`, was woken only `now`.
    pub(super) fn make_up_lateness(&self, due: Nanos, now: Duration) {
        self.state.with(|State { meter, .. }| {
            meter.observe(now);
            meter.make_up_lateness(due);
        });
    }

    /// The step of a waiter that holds a turn.
    pub(super) fn step_with_turn(
        &self,
        position: Position,
        now: Duration,
    ) -> Result<Step, TooCostly> {
        let mut displaced_another = false;
        let ask = |state: &State| state.meter.due(position.cost);
        let step = self.decide(now, ask, |State { meter, queue }, due| {
            let (due, now) = (due?, meter.latest());
            if queue.is_behind_first(position) {
                return Ok(Step::GiveWay);
            }
            if due > now {
                displaced_another = queue.claim_first(position, due);
                return Ok(Step::Sleep { now, until: due });
            }
            meter.spend(position.cost);
            Ok(Step::Started { now })
        });
        if displaced_another {
            self.wake_all(&self.first_changed);
        }
        step
    }

    /// The step of a waiter that has no turn yet.
    pub(super) fn step_without_turn(&self, position: Position, now: Duration) -> Step {
        let passed_one = self.pass_overdue_waiter(now);
        let (now, first_due, ahead, rate) = self.state.with(|State { meter, queue }| {
            let now = meter.latest();
            let first_due = queue.poll_expected_at(now);
            (now, first_due, queue.ahead_of(position), meter.rate())
        });
        // Waiters that are not polled come in runs, such as all those of one task.
        let ahead = if passed_one { Count::ZERO } else { ahead };
        let until = before_masking(next_check(first_due, ahead, rate));
        self.state.with(|state| state.queue.note_check(until));
        Step::Sleep { now, until }
    }

    /// Lets the others go on if the holder of the turn is no longer polled. Returns whether it did.
    pub(super) fn pass_overdue_waiter(&self, now: Duration) -> bool {
        let ask = |state: &State| (state.queue.first_cost(), state.first_due());
        let passed = self.decide(now, ask, |State { meter, queue }, (cost, due)| {
            queue.first_cost() == cost && queue.pass_if_overdue(due, meter.latest())
        });
        if passed {
            self.turn.add_permits(1);
        }
        passed
    }

    pub(super) fn set_rate(&self, rate: Rate) {
        let before = self.state.with(|state| state.meter.snapshot());
        let change = before_masking(before.with_rate(rate));
        self.state.with(|state| state.meter.apply(change));
        let _even_if_a_waker_panics = ReplanChecks(self);
        self.wake_all(&self.first_changed);
    }

    /// A listener queues before it looks at the state, so none misses a change. The semaphore's own
    /// count of its queue is not exact during a race, so this adds enough for every waiter.
    fn wake_all(&self, listeners: &Semaphore) {
        let waiting = self.state.with(|state| state.queue.waiting());
        listeners.add_permits(waiting.waiters as usize);
        listeners.forget_permits(usize::MAX);
    }
}

/// When dropped, wakes the waiters without a turn if they sleep far longer than they now should.
pub(super) struct ReplanChecks<'a>(pub(super) &'a Shared);

impl Drop for ReplanChecks<'_> {
    fn drop(&mut self) {
        let shared = self.0;
        if !shared.state.with(|state| state.queue.has_checks()) {
            return;
        }
        let first_due = before_masking(shared.state.with(|state| state.first_due()));
        let (now, waiting, rate) = (shared.state)
            .with(|State { meter, queue }| (meter.latest(), queue.waiting(), meter.rate()));
        let needed_by = before_masking(next_check(first_due.max(now), waiting, rate));
        if (shared.state).with(|state| state.queue.cancel_late_checks(needed_by, now)) {
            shared.wake_all(&shared.queue_shortened);
        }
    }
}

/// Keeps the compiler from moving the arithmetic behind `value` into the next critical section.
#[inline]
fn before_masking<T>(value: T) -> T {
    core::hint::black_box(value)
}
