//! A job runs an attempt, and decides what follows it.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::{Job, Stage};
use crate::events;
use crate::limiter::Error;
use crate::limiter::demand::Key;
use crate::limiter::feedback::{Feedback, OnAttempt, Report};
use crate::limiter::options::{JobOptions, Options};
use crate::limiter::scheduler::{Outcome, QueueBound};
use crate::limiter::shared::ReadClock;

impl Job {
    /// Polls the attempt that [`Self::poll_start`] let in, and drops it when it ends.
    #[inline]
    pub(in crate::limiter) fn poll_attempt<T, E>(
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
                let Self { shared, local, .. } = self;
                ready!((local.timer).poll_attempt_timeout(&shared.timer, local.since, limit, cx));
                events::timed_out(limit);
                Err(Error::TimedOut)
            }
        };
        attempt.set(None);
        Poll::Ready(outcome)
    }

    /// Passes on what the caller has to say about the attempt, which still has its slots.
    #[inline]
    pub(in crate::limiter) fn give_feedback<T, E, Fb: OnAttempt<T, E>>(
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
    pub(in crate::limiter) fn poll_attempts<T, E, Fut, If, After, On, Fb>(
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
            state.spare_timers.lend_unset(&mut local.timer);
            let id = state.back_off(key, local.generation);
            id.map(|id| local.stage = Stage::BackingOff { id }).is_ok()
        });
        if began {
            (local.attempt, local.bound) = (local.attempt + 1, QueueBound::Exempt);
            local.timer.set_after(&shared.timer, delay);
        }
        began
    }
}
