//! One job's way through a limiter: queue, run, back off, and round again.

mod attempt;
mod plan;
mod steady;
mod timer;
mod wait;

use alloc::sync::Arc;
use core::time::Duration;

use anysem_core::diagnostics::Trace;

use super::Error;
use super::scheduler::{Generation, Id, Outcome, Permit, QueueBound};
use super::shared::{ReadClock, Shared, State, Ticket};
use super::slot::LimiterSlot;

use timer::TaskHint;
pub(super) use timer::{JobTimer, SpareTimers};

#[derive(Clone, Copy)]
enum Stage {
    /// It holds nothing and is in no queue, but keeps the limiter from being idle.
    New,
    Queued(Ticket),
    Running(Permit),
    BackingOff {
        id: Id,
    },
    Refused(Error),
    Finished,
}

/// Whatever stage it is dropped in, it leaves the scheduler's counts right.
pub(super) struct Job {
    shared: Arc<Shared>,
    local: Local,
    pub(super) trace: Trace,
}

/// The part of a job that changes under the scheduler's lock.
struct Local {
    stage: Stage,
    generation: Generation,
    bound: QueueBound,
    attempt: u32,
    /// When it joined the queue, or when it started from there.
    since: Duration,
    queue_deadline: Duration,
    /// When it next looks whether the queue is stuck, unless it is asked to look sooner.
    self_check_at: Duration,
    timer: JobTimer,
}

impl Job {
    /// A job that is unfinished from now on. The item of a map passes the map's `generation`.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(
        shared: &Arc<Shared>,
        bound: QueueBound,
        generation: Option<Generation>,
    ) -> Self {
        let current = shared.enter();
        Self {
            shared: Arc::clone(shared),
            local: Local {
                stage: Stage::New,
                generation: generation.unwrap_or(current),
                bound,
                attempt: 0,
                since: Duration::ZERO,
                queue_deadline: Duration::MAX,
                self_check_at: Duration::ZERO,
                timer: JobTimer::default(),
            },
            trace: Trace::here(),
        }
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    fn waits(&self) -> bool {
        matches!(
            self.local.stage,
            Stage::Queued(_) | Stage::BackingOff { .. }
        )
    }

    pub(super) fn awaits_first_attempt(&self) -> bool {
        self.local.attempt == 0 && self.waits()
    }

    pub(super) fn awaits_retry(&self) -> bool {
        self.local.attempt > 0 && self.waits()
    }

    /// Finishes by handing the running attempt's slots to the caller.
    pub(super) fn take_slot(&mut self) -> LimiterSlot {
        let Stage::Running(permit) = core::mem::replace(&mut self.local.stage, Stage::Finished)
        else {
            unreachable!("only a job that has started has slots");
        };
        let slot = LimiterSlot::new(Arc::clone(&self.shared), permit, self.trace.take());
        if self.local.timer.has_box() {
            self.local.timer.clear_unless_reusable();
            if (self.shared).with(|state| state.take_back(&mut self.local.timer)) {
                self.clear_timers();
            }
        }
        slot
    }

    /// Gives back whatever the job has, and counts it as ended.
    #[inline]
    pub(super) fn end(&mut self, outcome: Outcome) {
        self.trace.clear();
        self.local.timer.clear_unless_reusable();
        let Self { shared, local, .. } = self;
        let timers_are_left = match local.stage {
            Stage::Running(permit) => {
                shared.try_finish(permit, |state| local.leave(state, outcome))
            }
            _ => None,
        };
        if timers_are_left.unwrap_or_else(|| self.end_with_clock(outcome)) {
            self.clear_timers();
        }
    }

    fn end_with_clock(&mut self, outcome: Outcome) -> bool {
        let Self { shared, local, .. } = self;
        let (timers_are_left, _last_waker) = shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
            let mut last_waker = None;
            match local.stage {
                Stage::Running(permit) => state.finish(permit, outcome, local.attempt == 0),
                Stage::Queued(Ticket { id, .. }) | Stage::BackingOff { id } => {
                    last_waker = state.cancel(id)
                }
                Stage::New | Stage::Refused(_) | Stage::Finished => {}
            }
            (local.leave(state, outcome), last_waker)
        });
        timers_are_left
    }

    /// Clears the job's timer and gives it back. If no job waits, it clears the spare ones too.
    fn clear_timers(&mut self) {
        loop {
            self.local.timer.clear();
            let mut cleared = core::mem::take(&mut self.local.timer);
            let has_another = self.shared.with(|state| {
                state.take_back(&mut cleared)
                    && state
                        .spare_timers
                        .lend_set(&mut self.local.timer, TaskHint::default())
            });
            if !has_another {
                return;
            }
        }
    }
}

impl Local {
    /// Returns whether timers are left to clear.
    #[inline(always)]
    fn leave(&mut self, state: &mut State, outcome: Outcome) -> bool {
        self.stage = Stage::Finished;
        state.leave(Some(outcome));
        state.take_back(&mut self.timer)
    }
}

impl Drop for Job {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.local.stage, Stage::Finished) {
            self.end(Outcome::Cancelled);
        }
    }
}

impl Outcome {
    #[inline]
    pub(super) fn of<T, E>(attempt: &Result<T, Error<E>>) -> Self {
        match attempt {
            Ok(_) => Self::Succeeded,
            Err(Error::TimedOut) => Self::Error(Error::TimedOut),
            Err(_) => Self::Failed,
        }
    }
}
