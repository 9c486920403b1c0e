//! One job's way through a limiter: queue, run, back off, and round again.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use anysem_core::diagnostics::Trace;

use super::Error;
use super::demand::Key;
use super::feedback::{Feedback, OnAttempt, Report};
use super::options::{JobOptions, Options};
use super::scheduler::{Generation, Id, Outcome, Permit, Progress, QueueBound};
use super::shared::{ReadClock, Shared, State};
use super::slot::LimiterSlot;
use super::timer::JobTimer;
use crate::events;

#[derive(Clone, Copy)]
enum Stage {
    /// It holds nothing and is in no queue, but keeps the limiter from being idle.
    New,
    Queued {
        id: Id,
    },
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
    queue_deadline: Duration,
    timer: JobTimer,
}

/// What a job that still waits needs to set its timer.
struct Wait {
    now: Duration,
    until: Duration,
    /// The timer would only watch for abandoned jobs, on a limiter that has no other use for one.
    is_optional: bool,
}

impl Local {
    /// Notes what the scheduler decided.
    #[inline]
    fn note(
        &mut self,
        progress: Progress,
        state: &mut State,
        options: &JobOptions,
    ) -> Option<Wait> {
        let (id, check_at) = match progress {
            Progress::Waiting { id, check_at } => (id, check_at),
            Progress::Started(permit) => {
                self.stage = Stage::Running(permit);
                if options.attempt_timeout.is_some() {
                    state.lend_sleep(&mut self.timer);
                }
                return None;
            }
            Progress::Refused(refusal) => {
                self.stage = Stage::Refused(refusal);
                return None;
            }
        };
        self.stage = Stage::Queued { id };
        let is_optional = !state.is_timed() && self.queue_deadline == Duration::MAX;
        let until = match is_optional && !state.can_watch {
            true => Duration::MAX,
            false => check_at.min(self.queue_deadline),
        };
        if until < Duration::MAX {
            state.lend_sleep(&mut self.timer);
        }
        Some(Wait {
            now: state.now(),
            until,
            is_optional,
        })
    }

    #[inline]
    fn leave(&mut self, state: &mut State, outcome: Option<Outcome>) {
        self.stage = Stage::Finished;
        state.leave(outcome);
        state.take_back_sleep(&mut self.timer);
    }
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
        let current = shared.with(|state| state.enter());
        Self {
            shared: Arc::clone(shared),
            local: Local {
                stage: Stage::New,
                generation: generation.unwrap_or(current),
                bound,
                attempt: 0,
                queue_deadline: Duration::MAX,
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
            Stage::Queued { .. } | Stage::BackingOff { .. }
        )
    }

    pub(super) fn awaits_first_attempt(&self) -> bool {
        self.local.attempt == 0 && self.waits()
    }

    pub(super) fn awaits_retry(&self) -> bool {
        self.local.attempt > 0 && self.waits()
    }

    /// Ready once the attempt may run, and for as long as it does. A refusal finishes the job.
    #[inline]
    pub(super) fn poll_start(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
    ) -> Poll<Result<(), Error>> {
        match self.local.stage {
            Stage::Running(_) => return Poll::Ready(Ok(())),
            Stage::New => {
                if self.shared.seems_to_have_queue() || !self.try_start(options) {
                    ready!(self.submit(cx, options, None));
                }
            }
            Stage::Refused(_) => {}
            Stage::Queued { id } => {
                if !self.try_claim(id, options) {
                    ready!(self.poll_queued(cx, options, id));
                }
            }
            Stage::BackingOff { id } => ready!(self.poll_back_off(cx, options, id)),
            Stage::Finished => panic!("a limiter's future was polled after it finished"),
        }
        self.local.timer.clear();
        match self.local.stage {
            Stage::Refused(refusal) => {
                self.end(Outcome::Error(refusal));
                events::refused(&refusal, self.local.attempt);
                Poll::Ready(Err(refusal))
            }
            _ => {
                let (resource, weight) = (&self.shared.resource, options.demand.weight);
                self.trace.holding(resource, weight, Some(cx.waker()));
                Poll::Ready(Ok(()))
            }
        }
    }

    /// Returns whether the job started or was refused. It takes no waker, and mostly no time.
    #[inline]
    fn try_start(&mut self, options: &JobOptions) -> bool {
        let Self { shared, local, .. } = self;
        let clock = match options.demand.key {
            Key::NONE => ReadClock::IF_TIMED,
            _ => ReadClock::ALWAYS,
        };
        shared.update(clock, |state| {
            let progress = state.try_start(&options.demand, local.generation);
            progress.map(|it| local.note(it, state, options)).is_some()
        })
    }

    #[inline]
    fn try_claim(&mut self, id: Id, options: &JobOptions) -> bool {
        let Self { shared, local, .. } = self;
        shared.update(ReadClock::IF_TIMED, |state| {
            let progress = state.try_claim(id).map(Progress::Started);
            progress.map(|it| local.note(it, state, options)).is_some()
        })
    }

    /// Ready once the job has started or been refused. A retry passes the id of its back-off.
    fn submit(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
        after: Option<Id>,
    ) -> Poll<()> {
        let mut waker = Some(self.queue_waker(cx, options));
        let Self { shared, local, .. } = self;
        let (wait, _last_waker) = shared.update(ReadClock::ALWAYS, |state| {
            let last_waker = after.and_then(|id| state.cancel(id));
            let timeout = options.queue_timeout;
            local.queue_deadline =
                timeout.map_or(Duration::MAX, |it| state.now().saturating_add(it));
            let progress = state.submit(&options.demand, local.generation, local.bound, &mut waker);
            (local.note(progress, state, options), last_waker)
        });
        self.sleep(cx, wait)
    }

    fn poll_queued(&mut self, cx: &mut Context<'_>, options: &JobOptions, id: Id) -> Poll<()> {
        let slept_until = self.local.timer.poll(cx);
        let mut waker = Some(self.queue_waker(cx, options));
        let Self { shared, local, .. } = self;
        let (wait, _last_waker) = shared.update(ReadClock::ALWAYS, |state| {
            if let Poll::Ready(deadline) = slept_until {
                state.advance(deadline);
            }
            let (progress, last_waker) = state.poll(id, &mut waker);
            (local.note(progress, state, options), last_waker)
        });
        self.sleep(cx, wait)
    }

    /// The waker to queue with.
    #[inline(always)]
    fn queue_waker(&mut self, cx: &Context<'_>, options: &JobOptions) -> Waker {
        let (resource, demand) = (&self.shared.resource, &options.demand);
        let waker = (self.trace).waiting(resource, demand.weight, demand.priority, cx.waker());
        Waker::clone(&waker)
    }

    /// Sets the timer of a job that still waits, or ends its wait if its time is up.
    #[inline]
    fn sleep(&mut self, cx: &mut Context<'_>, wait: Option<Wait>) -> Poll<()> {
        let Some(wait) = wait else {
            return Poll::Ready(());
        };
        if wait.now >= self.local.queue_deadline {
            self.give_up();
            return Poll::Ready(());
        }
        if wait.until == Duration::MAX {
            self.local.timer.clear();
        } else if self.local.timer.deadline() != Some(wait.until) {
            self.set_timer(cx, &wait);
        }
        Poll::Pending
    }

    fn set_timer(&mut self, cx: &mut Context<'_>, wait: &Wait) {
        let Self { shared, local, .. } = self;
        let mut set = || {
            (local.timer).set(&shared.timer, wait.until, wait.until - wait.now);
            if local.timer.poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        };
        // A limiter with only a limit works where its timer does not, as on a tokio runtime with
        // timers turned off.
        #[cfg(feature = "std")]
        if wait.is_optional {
            if std::panic::catch_unwind(core::panic::AssertUnwindSafe(set)).is_err() {
                local.timer = JobTimer::default();
                shared.with(|state| state.can_watch = false);
            }
            return;
        }
        #[cfg(not(feature = "std"))]
        let _ = wait.is_optional;
        set();
    }

    #[cold]
    fn give_up(&mut self) {
        let Self { shared, local, .. } = self;
        if let Stage::Queued { id } = local.stage {
            local.stage = Stage::Refused(Error::QueueTimedOut);
            drop(shared.update(ReadClock::NEVER, |state| state.cancel(id)));
        }
    }

    fn poll_back_off(&mut self, cx: &mut Context<'_>, options: &JobOptions, id: Id) -> Poll<()> {
        if self.local.timer.poll(cx).is_ready() {
            return self.submit(cx, options, Some(id));
        }
        let Self { shared, local, .. } = self;
        let mut waker = Some(cx.waker().clone());
        let (ended, _last_waker) = shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| match state
            .poll(id, &mut waker)
        {
            (Progress::Refused(refusal), last_waker) => {
                local.stage = Stage::Refused(refusal);
                (Poll::Ready(()), last_waker)
            }
            (_, last_waker) => (Poll::Pending, last_waker),
        });
        ended
    }

    /// Polls the attempt that [`Self::poll_start`] let in, and drops it when it ends.
    #[inline]
    pub(super) fn poll_attempt<T, E>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<impl Future<Output = Result<T, E>>>>,
        options: &JobOptions,
    ) -> Poll<Result<T, Error<E>>> {
        let running = attempt.as_mut().as_pin_mut().expect("an attempt was made");
        let outcome = match self.trace.run_job(cx.waker(), || running.poll(cx)) {
            Poll::Ready(outcome) => outcome.map_err(Error::Job),
            Poll::Pending => {
                let Some(limit) = options.attempt_timeout else {
                    return Poll::Pending;
                };
                if self.local.timer.deadline().is_none() {
                    (self.local.timer).set(&self.shared.timer, Duration::MAX, limit);
                }
                ready!(self.local.timer.poll(cx));
                events::timed_out(limit);
                Err(Error::TimedOut)
            }
        };
        attempt.set(None);
        Poll::Ready(outcome)
    }

    /// Passes on what the caller has to say about the attempt, which still has its slots.
    #[inline]
    pub(super) fn give_feedback<T, E, Fb: OnAttempt<T, E>>(
        &mut self,
        outcome: &Result<T, Error<E>>,
        on_attempt: &mut Fb,
    ) {
        if Fb::IS_SET {
            let mut feedback = Feedback::new(self.shared.quota_names.clone());
            on_attempt.call(outcome, &mut feedback);
            self.report(feedback.report);
        }
    }

    fn report(&mut self, report: Report) {
        if let Stage::Running(permit) = self.local.stage {
            self.shared.with(|state| state.report(permit, report));
        }
    }

    /// Runs attempts until one succeeds, there is a refusal, or the policies give up.
    #[inline]
    pub(super) fn poll_attempts<T, E, Fut, If, After, On, Fb>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<Fut>>,
        make_attempt: impl FnOnce(u32) -> Fut,
        options: &mut Options<If, After, On, Fb>,
    ) -> Poll<Result<T, Error<E>>>
    where
        Fut: Future<Output = Result<T, E>>,
        If: FnMut(&Error<E>) -> bool,
        After: FnMut(&Error<E>) -> Option<Duration>,
        On: FnMut(&Error<E>, u32, Duration),
        Fb: OnAttempt<T, E>,
    {
        if attempt.is_none() {
            ready!(self.poll_start(cx, &options.job)).map_err(Error::for_job)?;
            attempt.set(Some(make_attempt(self.local.attempt)));
        }
        let outcome = ready!(self.poll_attempt(cx, attempt, &options.job));
        self.give_feedback(&outcome, &mut options.feedback);
        if let (Err(error), Some(policy)) = (&outcome, &self.shared.settings.retry) {
            let policy = *policy;
            let delay = self.free_slots(Outcome::of(&outcome)).and_then(|number| {
                let (shared, attempt) = (&self.shared, self.local.attempt);
                let now = || shared.timer.now();
                (options.hooks).decide(&policy, error, attempt, number, now, || {
                    !shared.settings.has_retry_budget
                        || shared.update(ReadClock::ALWAYS, |state| state.try_spend_retry())
                })
            });
            if delay.is_some_and(|delay| self.back_off(delay, options.job.demand.key)) {
                // Always yielding keeps retries without a delay from hogging the executor.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        self.end(Outcome::of(&outcome));
        Poll::Ready(outcome)
    }

    /// Ends a failed attempt. Returns the failure's number, if the job may go on.
    fn free_slots(&mut self, outcome: Outcome) -> Option<u64> {
        self.trace.clear();
        let Self { shared, local, .. } = self;
        local.timer.clear();
        shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
            if let Stage::Running(permit) = core::mem::replace(&mut local.stage, Stage::New) {
                state.finish(permit, outcome, local.attempt == 0);
            }
            state.check_open(local.generation).ok()?;
            state.failures += 1;
            Some(state.failures - 1)
        })
    }

    /// Returns whether the job may go on.
    fn back_off(&mut self, delay: Duration, key: Key) -> bool {
        let Self { shared, local, .. } = self;
        let began = shared.update(ReadClock::NEVER, |state| {
            state.lend_sleep(&mut local.timer);
            let id = state.back_off(key, local.generation);
            id.map(|id| local.stage = Stage::BackingOff { id }).is_ok()
        });
        if began {
            (local.attempt, local.bound) = (local.attempt + 1, QueueBound::Exempt);
            local.timer.set(&shared.timer, Duration::MAX, delay);
        }
        began
    }

    /// Finishes by handing the running attempt's slots to the caller.
    pub(super) fn take_slot(&mut self) -> LimiterSlot {
        let Stage::Running(permit) = core::mem::replace(&mut self.local.stage, Stage::Finished)
        else {
            unreachable!("only a job that has started has slots");
        };
        let slot = LimiterSlot::new(Arc::clone(&self.shared), permit, self.trace.take());
        if self.local.timer.sleep.is_some() {
            (self.shared).with(|state| state.take_back_sleep(&mut self.local.timer));
        }
        slot
    }

    /// Gives back whatever the job has, and counts it as ended.
    #[inline]
    pub(super) fn end(&mut self, outcome: Outcome) {
        self.trace.clear();
        let Self { shared, local, .. } = self;
        local.timer.clear();
        let _last_waker = shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
            let mut last_waker = None;
            match local.stage {
                Stage::Running(permit) => state.finish(permit, outcome, local.attempt == 0),
                Stage::Queued { id } | Stage::BackingOff { id } => last_waker = state.cancel(id),
                Stage::New | Stage::Refused(_) | Stage::Finished => {}
            }
            local.leave(state, Some(outcome));
            last_waker
        });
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
