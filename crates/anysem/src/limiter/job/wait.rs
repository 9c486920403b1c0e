//! A job waits: in the queue, or for the end of a back-off.
//!
//! The scheduler asks only a few waiting jobs to set a timer, and they may all be abandoned. So each
//! job also has a *self-check*: it polls again by when all ahead of it could have been passed, and
//! then each time that its wait has grown fourfold.

use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::{Job, Local, Stage};
use crate::events;
use crate::limiter::Error;
use crate::limiter::demand::Key;
use crate::limiter::options::JobOptions;
use crate::limiter::scheduler::{GRACE, Id, Outcome, Progress};
use crate::limiter::shared::{ReadClock, State};

/// What is left to do once the lock is released. It is filled in place, because returning it
/// through the lock's closures measurably slows a start.
#[derive(Default)]
struct Plan {
    /// For a job that still waits: the time, and when it must poll again.
    now: Duration,
    until: Duration,
    /// The timer would only watch for abandoned jobs, on a limiter that has no other use for one.
    timer_is_optional: bool,
    /// For a job that has started.
    must_clear_timers: bool,
}

impl Local {
    /// Notes what the scheduler decided.
    #[inline(always)]
    fn note(
        &mut self,
        progress: Progress,
        state: &mut State,
        options: &JobOptions,
        plan: &mut Plan,
    ) {
        match progress {
            Progress::Waiting { id, check_at } => {
                self.stage = Stage::Queued { id };
                self.plan_wait(check_at, state, options, plan);
            }
            Progress::Started(permit) => {
                (self.stage, self.since) = (Stage::Running(permit), state.now());
                match options.attempt_timeout {
                    Some(_) => state.spare_timers.lend_unset(&mut self.timer),
                    None => plan.must_clear_timers = state.take_back(&mut self.timer),
                }
            }
            Progress::Refused(refusal) => self.stage = Stage::Refused(refusal),
        }
    }

    #[inline(always)]
    fn plan_wait(
        &mut self,
        check_at: Duration,
        state: &mut State,
        options: &JobOptions,
        plan: &mut Plan,
    ) {
        plan.now = state.now();
        if self.self_check_at <= plan.now {
            let after = self.time_to_self_check(state, options);
            self.self_check_at = plan.now.saturating_add(after.max(2 * GRACE));
        }
        plan.timer_is_optional = !state.is_timed() && self.queue_deadline == Duration::MAX;
        plan.until = match plan.timer_is_optional && !state.can_watch {
            true => Duration::MAX,
            false => check_at.min(self.self_check_at).min(self.queue_deadline),
        };
        if plan.until < Duration::MAX && !state.spare_timers.lend_set(&mut self.timer) {
            state.spare_timers.lend_unset(&mut self.timer);
        }
    }

    #[inline(always)]
    fn time_to_self_check(&self, state: &State, options: &JobOptions) -> Duration {
        if state.now() > self.since {
            return (state.now() - self.since).saturating_mul(3);
        }
        let all_passed = Duration::from_secs(GRACE.as_secs() * state.queued() as u64);
        // A timer that ends no later than the attempt's would can serve for that too.
        (options.attempt_timeout).map_or(all_passed, |timeout| timeout.min(all_passed))
    }
}

impl Job {
    /// Ready once the attempt may run, and for as long as it does. A refusal finishes the job.
    #[inline]
    pub(in crate::limiter) fn poll_start(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
    ) -> Poll<Result<(), Error>> {
        let plan = &mut Plan::default();
        match self.local.stage {
            Stage::Running(_) => return Poll::Ready(Ok(())),
            Stage::New => {
                if self.shared.seems_to_have_queue() || !self.try_start(options, plan) {
                    self.submit(cx, options, None, plan);
                }
            }
            Stage::Queued { id } => {
                if !self.try_claim(id, options, plan) {
                    self.poll_queued(cx, options, id, plan);
                }
            }
            Stage::BackingOff { id } => self.poll_back_off(cx, options, id, plan),
            Stage::Refused(_) => {}
            Stage::Finished => panic!("a limiter's future was polled after it finished"),
        }
        match self.local.stage {
            Stage::Running(_) => {
                if plan.must_clear_timers {
                    self.clear_timers();
                }
                let (resource, weight) = (&self.shared.resource, options.demand.weight);
                self.trace.holding(resource, weight, Some(cx.waker()));
                Poll::Ready(Ok(()))
            }
            Stage::Queued { .. } if plan.now < self.local.queue_deadline => {
                self.sleep(cx, plan);
                Poll::Pending
            }
            Stage::Queued { .. } => Poll::Ready(Err(self.refuse(Error::QueueTimedOut))),
            Stage::Refused(refusal) => Poll::Ready(Err(self.refuse(refusal))),
            Stage::BackingOff { .. } => Poll::Pending,
            Stage::New | Stage::Finished => unreachable!("the scheduler has been asked"),
        }
    }

    #[cold]
    fn refuse(&mut self, refusal: Error) -> Error {
        self.end(Outcome::Error(refusal));
        events::refused(&refusal, self.local.attempt);
        refusal
    }

    /// Returns whether the job started or was refused. It takes no waker, and mostly no time.
    #[inline]
    fn try_start(&mut self, options: &JobOptions, plan: &mut Plan) -> bool {
        let Self { shared, local, .. } = self;
        let clock = match options.demand.key {
            Key::NONE => ReadClock::IF_TIMED,
            _ => ReadClock::ALWAYS,
        };
        shared.update(clock, |state| {
            let progress = state.try_start(&options.demand, local.generation);
            (progress.map(|it| local.note(it, state, options, plan))).is_some()
        })
    }

    #[inline]
    fn try_claim(&mut self, id: Id, options: &JobOptions, plan: &mut Plan) -> bool {
        let Self { shared, local, .. } = self;
        shared.update(ReadClock::ALWAYS, |state| {
            let progress = state.try_claim(id).map(Progress::Started);
            (progress.map(|it| local.note(it, state, options, plan))).is_some()
        })
    }

    /// A retry passes the id of its back-off.
    fn submit(
        &mut self,
        cx: &Context<'_>,
        options: &JobOptions,
        after: Option<Id>,
        plan: &mut Plan,
    ) {
        let mut waker = Some(self.queue_waker(cx, options));
        let Self { shared, local, .. } = self;
        let _last_waker = shared.update(ReadClock::ALWAYS, |state| {
            let last_waker = after.and_then(|id| state.cancel(id));
            let timeout = options.queue_timeout;
            (local.since, local.self_check_at) = (state.now(), Duration::ZERO);
            local.queue_deadline =
                timeout.map_or(Duration::MAX, |it| state.now().saturating_add(it));
            let progress = state.submit(&options.demand, local.generation, local.bound, &mut waker);
            local.note(progress, state, options, plan);
            last_waker
        });
    }

    fn poll_queued(&mut self, cx: &mut Context<'_>, options: &JobOptions, id: Id, plan: &mut Plan) {
        let slept_until = self.local.timer.poll(cx);
        let mut waker = Some(self.queue_waker(cx, options));
        let Self { shared, local, .. } = self;
        let _last_waker = shared.update(ReadClock::ALWAYS, |state| {
            if let Poll::Ready(deadline) = slept_until {
                state.advance(deadline);
            }
            let (progress, last_waker) = state.poll(id, &mut waker);
            local.note(progress, state, options, plan);
            last_waker
        });
    }

    /// The waker to queue with.
    #[inline(always)]
    fn queue_waker(&mut self, cx: &Context<'_>, options: &JobOptions) -> Waker {
        let (resource, demand) = (&self.shared.resource, &options.demand);
        let waker = (self.trace).waiting(resource, demand.weight, demand.priority, cx.waker());
        Waker::clone(&waker)
    }

    /// Sees to it that a job that still waits is polled again in time.
    #[inline]
    fn sleep(&mut self, cx: &mut Context<'_>, plan: &Plan) {
        let timer = &mut self.local.timer;
        if plan.until == Duration::MAX {
            timer.clear();
        } else if !timer.will_do(plan.now, plan.until) {
            self.set_timer(cx, plan);
        } else if timer.poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    fn set_timer(&mut self, cx: &mut Context<'_>, plan: &Plan) {
        let Self { shared, local, .. } = self;
        let mut set = || {
            local.timer.set_until(&shared.timer, plan.now, plan.until);
            if local.timer.poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        };
        // A limiter with only a limit works where its timer does not, as on a tokio runtime with
        // timers turned off.
        #[cfg(feature = "std")]
        if plan.timer_is_optional {
            if std::panic::catch_unwind(core::panic::AssertUnwindSafe(set)).is_err() {
                local.timer = Default::default();
                shared.with(|state| state.can_watch = false);
            }
            return;
        }
        #[cfg(not(feature = "std"))]
        let _ = plan.timer_is_optional;
        set();
    }

    fn poll_back_off(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
        id: Id,
        plan: &mut Plan,
    ) {
        if self.local.timer.poll(cx).is_ready() {
            return self.submit(cx, options, Some(id), plan);
        }
        let Self { shared, local, .. } = self;
        let mut waker = Some(cx.waker().clone());
        let _last_waker = shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
            let (progress, last_waker) = state.poll(id, &mut waker);
            if let Progress::Refused(refusal) = progress {
                local.stage = Stage::Refused(refusal);
            }
            last_waker
        });
    }
}
