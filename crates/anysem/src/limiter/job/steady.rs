//! A job takes the short cuts of a steady scheduler.

use core::task::Waker;
use core::time::Duration;

use super::plan::Plan;
use super::{Job, Stage};
use crate::limiter::options::JobOptions;
use crate::limiter::scheduler::Progress;
use crate::limiter::shared::Ticket;

impl Job {
    /// Returns whether the job is queued, and has taken `waker`.
    #[inline(always)]
    pub(super) fn queue_if_steady(
        &mut self,
        waker: &mut Option<Waker>,
        options: &JobOptions,
        plan: &mut Plan,
    ) -> bool {
        let Self { shared, local, .. } = self;
        let Some(now) = shared.now_if_steady() else {
            return false;
        };
        shared.with_time(
            now,
            #[inline(always)]
            |state| {
                let (generation, bound) = (local.generation, local.bound);
                let Some(id) = state.queue_if_steady(&options.demand, generation, bound, waker)
                else {
                    return false;
                };
                local.arrive(state.now(), options);
                let check_at = Duration::MAX;
                local.note(Progress::Waiting { id, check_at }, state, options, plan);
                let deadline = local.timer.deadline();
                if let Some(deadline) = deadline.filter(|&it| state.relieve_backup(id, it)) {
                    plan.check_at = deadline;
                }
                true
            },
        )
    }

    /// Returns whether the job has started.
    #[inline(always)]
    pub(super) fn claim_if_steady(
        &mut self,
        ticket: Ticket,
        now: Duration,
        options: &JobOptions,
        plan: &mut Plan,
    ) -> bool {
        let Self { shared, local, .. } = self;
        // It takes the lock to borrow a timer or to give one back.
        if options.attempt_timeout.is_some() && local.timer.has_box() {
            if let Some(permit) = shared.claim_ticket(ticket, now) {
                (local.stage, local.since) = (Stage::Running(permit), now);
                return true;
            }
        }
        shared.claim_if_steady(ticket, now, |state, permit| {
            local.note(Progress::Started(permit), state, options, plan);
        })
    }
}
