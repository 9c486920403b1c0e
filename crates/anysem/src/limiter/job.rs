//! One job's way through a limiter: wait, run, back off, and round again.
//!
//! Start at [`Job::poll_attempts`], which is the whole of `Run::poll`.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use anysem_core::diagnostics::Trace;

use super::backlog::Wait;
use super::deadlines::Deadlines;
use super::error::Error;
use super::feedback::{Load, OnAttempt, Report};
use super::generation::Generation;
use super::options::{Callbacks, JobOptions};
use super::queue::{Id, Origin};
use super::scheduler::{Arrival, Failure, Poller, Progress};
use super::shared::{Settings, Shared};
use super::sleep::Sleep;
use super::stats::Outcome;
use crate::events;
use crate::rate::time::{NEVER, Nanos, duration};

#[derive(Clone, Copy)]
enum Stage {
    /// The scheduler knows only that it exists.
    New,
    /// It is queued, or backs off.
    Waiting(Id),
    Running(Id),
    /// It runs with this weight, and the scheduler keeps no record of it.
    RunningBare(usize),
    Finished,
}

/// Whatever stage it is dropped in, it leaves the scheduler's counts right.
pub(super) struct Job {
    shared: Arc<Shared>,
    stage: Stage,
    origin: Origin,
    generation: Generation,
    /// Whether its key held it back at its last poll. Kept only for the item of a map.
    is_held_by_key: bool,
    attempt: u32,
    /// When the attempt started, once the clock has been read.
    started_at: Option<Nanos>,
    deadlines: Deadlines,
    sleep: Sleep,
    /// For the item of a map: before its first poll the place that was held for it, and after its
    /// start the place for the next item.
    pub(super) stand_in: Option<Id>,
    pub(super) trace: Trace,
}

impl Job {
    /// A job that is unfinished from now on.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(shared: Arc<Shared>, origin: Origin) -> Self {
        let generation = shared.with(|scheduler| scheduler.enter(None));
        Self::entered(shared, origin, generation)
    }

    /// One that the scheduler already counts as unfinished.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn entered(shared: Arc<Shared>, origin: Origin, generation: Generation) -> Self {
        Self {
            shared,
            stage: Stage::New,
            origin,
            generation,
            is_held_by_key: false,
            attempt: 0,
            started_at: None,
            deadlines: Deadlines::NONE,
            sleep: Sleep::default(),
            stand_in: None,
            trace: Trace::here(),
        }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// What it waits for, which tells a map whether to pull more items.
    pub(super) fn wait(&self) -> Option<Wait> {
        matches!(self.stage, Stage::Waiting(_)).then_some(match self.attempt {
            0 if self.is_held_by_key => Wait::Key,
            0 => Wait::Limiter,
            _ => Wait::Retry,
        })
    }

    /// Ready once the attempt may run, and for as long as it does. A refusal finishes the job.
    #[inline]
    pub(super) fn poll_start(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
    ) -> Poll<Result<(), Error>> {
        match self.stage {
            Stage::New | Stage::Waiting(_) => {}
            Stage::Running(_) | Stage::RunningBare(_) => return Poll::Ready(Ok(())),
            Stage::Finished => panic!("a limiter's future was polled after it finished"),
        }
        if let Some(name) = &options.unknown_quota {
            self.shared.quota_names.reject(name);
        }
        let (resource, demand) = (&self.shared.resource, &options.demand);
        let waker = self
            .trace
            .waiting(resource, demand.weight, demand.priority, cx.waker());
        // The stage is stored under the lock, since a waker may panic before `update` returns.
        let progress = self.shared.update(|scheduler| {
            if let Stage::New = self.stage {
                self.deadlines = Deadlines::new(options.time_limits, || scheduler.now());
            }
            let poller = Poller {
                waker: &waker,
                deadlines: &self.deadlines,
            };
            let progress = match self.stage {
                Stage::Waiting(id) => scheduler.poll(id, poller),
                _ if scheduler.try_start_bare(demand, self.generation, &self.deadlines) => {
                    (self.stage, self.started_at) = (Stage::RunningBare(demand.weight), None);
                    return None;
                }
                _ => {
                    let arrival = Arrival {
                        demand,
                        key_limits: options.key_limits.as_ref().map(|it| &it.0),
                        origin: self.origin,
                        generation: self.generation,
                        stand_in: self.stand_in.take(),
                    };
                    scheduler.submit(arrival, poller)
                }
            };
            self.stage = match progress {
                Progress::Started { id, at, follower } => {
                    (self.started_at, self.stand_in) = (at, follower);
                    Stage::Running(id)
                }
                Progress::Waiting { id, .. } => {
                    self.is_held_by_key =
                        self.origin == Origin::Item && scheduler.is_held_by_key(id);
                    Stage::Waiting(id)
                }
                Progress::Refused(_) => Stage::Finished,
            };
            Some(progress)
        });
        match progress {
            Some(Progress::Refused(refusal)) => {
                return Poll::Ready(Err(self.note_refusal(refusal)));
            }
            Some(Progress::Waiting { at, until, .. }) => {
                self.sleep.end_by(until, at, &self.shared.timer);
                if self.sleep.poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
            Some(Progress::Started { .. }) | None => {}
        }
        self.trace
            .holding(resource, demand.weight, Some(cx.waker()));
        Poll::Ready(Ok(()))
    }

    fn note_refusal(&mut self, refusal: Error) -> Error {
        self.trace.clear();
        self.sleep.clear();
        if self.origin != Origin::Try {
            events::refused(&refusal, self.attempt);
        }
        refusal
    }

    /// Polls the attempt that [`Self::poll_start`] let in, and drops it when it ends.
    #[inline]
    pub(super) fn poll_attempt<T, E>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<impl Future<Output = Result<T, E>>>>,
    ) -> Poll<Result<T, Error<E>>> {
        let lease = match self.stage {
            Stage::Running(id) if self.shared.settings.is_shared => Some(self.watch_lease(id, cx)),
            _ => None,
        };
        let running = attempt.as_mut().as_pin_mut().expect("an attempt was made");
        let outcome = if lease.is_some_and(|(now, ends_at)| ends_at <= now) {
            Err(Error::LeaseLost)
        } else if let Poll::Ready(outcome) = self.trace.run_job(cx.waker(), || running.poll(cx)) {
            outcome.map_err(Error::Job)
        } else {
            ready!(self.poll_timeout(cx, lease));
            Err(Error::TimedOut)
        };
        attempt.set(None);
        Poll::Ready(outcome)
    }

    /// In a fleet: the time, and when the attempt's lease ends.
    fn watch_lease(&self, id: Id, cx: &Context<'_>) -> (Nanos, Nanos) {
        self.shared
            .update(|it| (it.now(), it.watch_lease(id, cx.waker())))
    }

    fn poll_timeout(&mut self, cx: &mut Context<'_>, lease: Option<(Nanos, Nanos)>) -> Poll<()> {
        let Self {
            shared,
            sleep,
            started_at,
            ..
        } = self;
        if !self.deadlines.cut_attempts_short() && lease.is_none() {
            sleep.clear();
            return Poll::Pending;
        }
        let started_at = *started_at.get_or_insert_with(|| shared.update(|it| it.now()));
        let ends_at = self.deadlines.attempt_ends_at(started_at);
        let (mut now, lease_ends_at) = lease.unwrap_or((started_at, NEVER));
        while now < ends_at {
            sleep.end_by(ends_at.min(lease_ends_at), now, &shared.timer);
            now = ready!(sleep.poll(cx)).max(shared.update(|it| it.now()));
            if now >= lease_ends_at {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        events::timed_out(duration(ends_at - started_at));
        Poll::Ready(())
    }

    /// What the caller has to say about the attempt, which still has its slots.
    #[inline]
    pub(super) fn ask_feedback<T, E, Fb: OnAttempt<T, E>>(
        &self,
        outcome: &Result<T, Error<E>>,
        options: &JobOptions,
        on_attempt: &mut Fb,
    ) -> Report {
        let mut report = Report::default();
        if let (Err(Error::TimedOut), Some(started_at)) = (outcome, self.started_at) {
            report.load = self.deadlines.hurried(started_at).then_some(Load::Hurried);
        }
        if let Err(Error::LeaseLost) = outcome {
            report.load = Some(Load::Ignored);
        }
        if !Fb::IS_SET {
            return report;
        }
        let mut feedback = self.shared.feedback(options.demand.has_key_limits, report);
        on_attempt.call(outcome, &mut feedback);
        feedback.report
    }

    /// Runs attempts until one succeeds, there is a refusal, or the policies give up.
    ///
    /// One call makes at most one attempt. After a failure, the next poll waits out the back-off in
    /// `poll_start`, as it would wait in the queue.
    #[inline]
    pub(super) fn poll_attempts<T, E, Fut, If, After, On, Fb>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<Fut>>,
        make_attempt: impl FnOnce(u32) -> Fut,
        options: &JobOptions,
        callbacks: &mut Callbacks<If, After, On, Fb>,
    ) -> Poll<Result<T, Error<E>>>
    where
        Fut: Future<Output = Result<T, E>>,
        If: FnMut(&Error<E>) -> bool,
        After: FnMut(&Error<E>) -> Option<Duration>,
        On: FnMut(&Error<E>, u32, Duration),
        Fb: OnAttempt<T, E>,
    {
        if attempt.is_none() {
            ready!(self.poll_start(cx, options)).map_err(Error::for_job)?;
            attempt.set(Some(make_attempt(self.attempt)));
        }
        let outcome = ready!(self.poll_attempt(cx, attempt));
        let mut report = self.ask_feedback(&outcome, options, &mut callbacks.feedback);
        let (hooks, number) = (&mut callbacks.hooks, self.attempt);
        let Settings {
            retries,
            has_breaker,
            ..
        } = self.shared.settings;
        // A breaker needs to know the kind of each error, and may grant more retries.
        let (retries, must_ask) = (retries.unwrap_or(0), has_breaker || retries > Some(number));
        if let (Err(error), true) = (&outcome, must_ask) {
            report.is_permanent = !(hooks.retry_if)(error);
            if !report.is_permanent && retries > 0 {
                let hint = (hooks.retry_after)(error);
                let Some(delay) = self.back_off(Outcome::of(&outcome), &report, hint, options)
                else {
                    return Poll::Ready(outcome);
                };
                events::retrying(number, delay);
                (hooks.on_retry)(error, number, delay);
                // Always yielding keeps retries without a delay from hogging the executor.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        self.end(Outcome::of(&outcome), &report);
        Poll::Ready(outcome)
    }

    /// Ends a failed attempt. Returns the wait before the next, or finishes the job.
    fn back_off(
        &mut self,
        outcome: Outcome,
        report: &Report,
        hint: Option<Duration>,
        options: &JobOptions,
    ) -> Option<Duration> {
        let failure = Failure {
            outcome,
            report,
            hint,
            deadlines: self.deadlines,
        };
        self.trace.clear();
        self.sleep.clear();
        self.attempt = self.attempt.saturating_add(1);
        self.shared.update(|scheduler| {
            let id = match self.stage {
                Stage::Running(id) => id,
                Stage::RunningBare(weight) => {
                    scheduler.record_bare(weight, &options.demand, self.generation)
                }
                _ => unreachable!("only a running attempt fails"),
            };
            let delay = scheduler.fail(id, failure);
            self.stage = delay.map_or(Stage::Finished, |_| Stage::Waiting(id));
            delay
        })
    }

    /// Finishes by handing the running attempt over to a `Slot`, which must end it.
    pub(super) fn hand_over(&mut self) -> (Id, Trace) {
        let Stage::Running(id) = core::mem::replace(&mut self.stage, Stage::Finished) else {
            unreachable!("a job with feedback has a record");
        };
        self.sleep.clear();
        (id, self.trace.take())
    }

    /// Gives back whatever the job has, and counts it as ended.
    #[inline]
    pub(super) fn end(&mut self, outcome: Outcome, report: &Report) {
        self.trace.clear();
        self.sleep.clear();
        match core::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::New => self
                .shared
                .update(|it| it.end_unstarted(self.generation, outcome)),
            Stage::RunningBare(weight) => self
                .shared
                .update(|it| it.end_bare(weight, self.generation, outcome)),
            Stage::Waiting(id) | Stage::Running(id) => {
                self.shared
                    .update(|scheduler| scheduler.end(id, outcome, report));
            }
            Stage::Finished => {}
        }
    }

    #[cold]
    fn cancel(&mut self) {
        if let Some(stand_in) = self.stand_in.take() {
            self.shared.update(|it| it.drop_stand_ins(Some(stand_in)));
        }
        self.end(Outcome::Cancelled, &Report::default());
    }
}

impl Drop for Job {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Finished) || self.stand_in.is_some() {
            self.cancel();
        }
    }
}
