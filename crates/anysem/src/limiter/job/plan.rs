//! What a job makes of the scheduler's answer, and when it will poll again.
//!
//! The scheduler asks only a few waiting jobs to set a timer, and they may all be abandoned. So each
//! job also has a *self-check*: it polls again by when all ahead of it could have been passed, and
//! then each time that its wait has grown fourfold.

use core::task::Context;
use core::time::Duration;

use super::{Local, Stage, TaskHint};
use crate::limiter::options::JobOptions;
use crate::limiter::scheduler::{GRACE, Progress};
use crate::limiter::shared::{State, Ticket};

/// What is left to do once the lock is released. It is filled in place, because returning it
/// through the lock's closures measurably slows a start.
#[derive(Default)]
pub(super) struct Plan {
    task: TaskHint,
    /// For a job that still waits: the time, when the scheduler asks it to poll again, and how
    /// many wait.
    pub(super) now: Duration,
    pub(super) check_at: Duration,
    queued: usize,
    needs_timer: bool,
    /// The timer would only watch for abandoned jobs, on a limiter that has no other use for one.
    pub(super) timer_is_optional: bool,
    /// For a job that has started.
    pub(super) must_clear_timers: bool,
}

impl Plan {
    #[inline(always)]
    pub(super) fn new(cx: &Context<'_>) -> Self {
        Self {
            task: TaskHint::of(cx),
            ..Self::default()
        }
    }
}

impl Local {
    /// Notes what the scheduler decided.
    #[inline(always)]
    pub(super) fn note(
        &mut self,
        progress: Progress,
        state: &mut State,
        options: &JobOptions,
        plan: &mut Plan,
    ) {
        match progress {
            Progress::Waiting { id, check_at } => {
                self.stage = Stage::Queued(Ticket::of(state, id));
                self.plan_wait(check_at, state, plan);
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
    fn plan_wait(&mut self, check_at: Duration, state: &mut State, plan: &mut Plan) {
        (plan.now, plan.check_at, plan.queued) = (state.now(), check_at, state.queued());
        plan.timer_is_optional = !state.is_timed() && self.queue_deadline == Duration::MAX;
        plan.needs_timer = !plan.timer_is_optional || state.can_watch;
        if plan.needs_timer && !state.spare_timers.lend_set(&mut self.timer, plan.task) {
            state.spare_timers.lend_unset(&mut self.timer);
        }
    }

    /// The job begins to wait in the queue.
    #[inline(always)]
    pub(super) fn arrive(&mut self, now: Duration, options: &JobOptions) {
        (self.since, self.self_check_at) = (now, Duration::ZERO);
        self.queue_deadline =
            (options.queue_timeout).map_or(Duration::MAX, |it| now.saturating_add(it));
    }

    /// When it must poll again, even if it is not woken.
    #[inline(always)]
    pub(super) fn next_poll(&mut self, options: &JobOptions, plan: &Plan) -> Duration {
        if self.self_check_at <= plan.now {
            let after = self.time_to_self_check(options, plan);
            self.self_check_at = plan.now.saturating_add(after.max(2 * GRACE));
        }
        match plan.needs_timer {
            true => plan
                .check_at
                .min(self.self_check_at)
                .min(self.queue_deadline),
            false => Duration::MAX,
        }
    }

    #[inline(always)]
    fn time_to_self_check(&self, options: &JobOptions, plan: &Plan) -> Duration {
        if plan.now > self.since {
            return (plan.now - self.since).saturating_mul(3);
        }
        let all_passed = Duration::from_secs(GRACE.as_secs() * plan.queued as u64);
        // A timer that ends no later than the attempt's would can serve for that too.
        (options.attempt_timeout).map_or(all_passed, |timeout| timeout.min(all_passed))
    }
}
