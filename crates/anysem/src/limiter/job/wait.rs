//! A job waits: in the queue, or for the end of a back-off.

use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::plan::Plan;
use super::{Job, Stage};
use crate::events;
use crate::limiter::Error;
use crate::limiter::demand::Key;
use crate::limiter::options::JobOptions;
use crate::limiter::scheduler::{Id, Outcome, Progress};
use crate::limiter::shared::ReadClock;

impl Job {
    /// Ready once the attempt may run, and for as long as it does. A refusal finishes the job.
    #[inline]
    pub(in crate::limiter) fn poll_start(
        &mut self,
        cx: &mut Context<'_>,
        options: &JobOptions,
    ) -> Poll<Result<(), Error>> {
        let plan = &mut Plan::new(cx);
        match self.local.stage {
            Stage::Running(_) => return Poll::Ready(Ok(())),
            Stage::New => {
                if self.shared.seems_to_have_queue() || !self.try_start(options, plan) {
                    self.queue(cx, options, plan);
                }
            }
            Stage::Queued(ticket) => {
                let has_started = match self.shared.now_if_steady() {
                    Some(now) => self.claim_if_steady(ticket, now, options, plan),
                    None => self.try_claim(ticket.id, options, plan),
                };
                if !has_started {
                    self.poll_queued(cx, options, ticket.id, plan);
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
            Stage::Queued(_) if plan.now < self.local.queue_deadline => {
                self.sleep(cx, options, plan);
                Poll::Pending
            }
            Stage::Queued(_) => Poll::Ready(Err(self.refuse(Error::QueueTimedOut))),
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

    fn try_claim(&mut self, id: Id, options: &JobOptions, plan: &mut Plan) -> bool {
        let Self { shared, local, .. } = self;
        shared.update(ReadClock::ALWAYS, |state| {
            let progress = state.try_claim(id).map(Progress::Started);
            (progress.map(|it| local.note(it, state, options, plan))).is_some()
        })
    }

    fn queue(&mut self, cx: &Context<'_>, options: &JobOptions, plan: &mut Plan) {
        let mut waker = Some(self.queue_waker(cx, options));
        if !self.queue_if_steady(&mut waker, options, plan) {
            self.submit(waker, options, None, plan);
        }
    }

    /// A retry passes the id of its back-off.
    fn submit(
        &mut self,
        mut waker: Option<Waker>,
        options: &JobOptions,
        after: Option<Id>,
        plan: &mut Plan,
    ) {
        let Self { shared, local, .. } = self;
        let _last_waker = shared.update(ReadClock::ALWAYS, |state| {
            let last_waker = after.and_then(|id| state.cancel(id));
            local.arrive(state.now(), options);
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
    fn sleep(&mut self, cx: &mut Context<'_>, options: &JobOptions, plan: &Plan) {
        let until = self.local.next_poll(options, plan);
        let timer = &mut self.local.timer;
        if until == Duration::MAX {
            timer.clear();
        } else if !timer.will_do(plan.now, until) {
            self.set_timer(cx, plan, until);
        } else if timer.poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    fn set_timer(&mut self, cx: &mut Context<'_>, plan: &Plan, until: Duration) {
        let Self { shared, local, .. } = self;
        let mut set = || {
            local.timer.set_until(&shared.timer, plan.now, until);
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
            let waker = self.queue_waker(cx, options);
            return self.submit(Some(waker), options, Some(id), plan);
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
