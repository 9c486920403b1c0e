//! A job waits: in the queue, or for the end of a back-off.
//!
//! The scheduler asks only a few waiting jobs to set a timer, and they may all be abandoned. So each
//! job also has a *self-check*: it polls again by when all ahead of it could have been passed, and
//! then each time that its wait has grown fourfold.

use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use super::{Job, Local, Stage};
use crate::events;
use crate::limiter::Error;
use crate::limiter::demand::Key;
use crate::limiter::options::JobOptions;
use crate::limiter::scheduler::{GRACE, Id, Outcome, Progress};
use crate::limiter::shared::{ReadClock, State};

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
        self.plan_self_check(state, options);
        let is_optional = !state.is_timed() && self.queue_deadline == Duration::MAX;
        let until = match is_optional && !state.can_watch {
            true => Duration::MAX,
            false => check_at.min(self.self_check_at).min(self.queue_deadline),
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
    fn plan_self_check(&mut self, state: &State, options: &JobOptions) {
        let now = state.now();
        if self.self_check_at > now {
            return;
        }
        let after = match now - self.queued_at {
            Duration::ZERO => {
                let all_passed = GRACE * u32::try_from(state.queued()).unwrap_or(u32::MAX);
                // A timer that ends no later than the attempt's would can serve for that too.
                all_passed.min(options.attempt_timeout.unwrap_or(Duration::MAX))
            }
            waited => waited.saturating_mul(3),
        };
        self.self_check_at = now.saturating_add(after.max(2 * GRACE));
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
        match options.attempt_timeout {
            Some(_) => self.local.timer.keep_for_attempt(),
            None => self.local.timer.clear(),
        }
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
            (local.queued_at, local.self_check_at) = (state.now(), Duration::ZERO);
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
                local.timer = Default::default();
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
}
