//! The scheduler's short cuts, behind its lock. They leave the tickets standing, and a job that has
//! started with one may still count as queued and offered.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::{IS_STEADY, Shared, State, Ticket};
use crate::limiter::scheduler::{Finished, Permit};

impl Shared {
    /// The time, if the scheduler was steady a moment ago.
    #[inline(always)]
    pub(in crate::limiter) fn now_if_steady(&self) -> Option<Duration> {
        (self.flags.load(Relaxed) & IS_STEADY != 0).then(|| self.timer.now())
    }

    /// For a job that queues.
    #[inline(always)]
    pub(in crate::limiter) fn with_time<R>(
        &self,
        now: Duration,
        work: impl FnOnce(&mut State) -> R,
    ) -> R {
        self.state.with(
            #[inline(always)]
            |state| {
                state.advance(now);
                work(state)
            },
        )
    }

    /// Starts the job without the lock, if its ticket has been issued.
    #[inline(always)]
    pub(in crate::limiter) fn claim_ticket(&self, ticket: Ticket, now: Duration) -> Option<Permit> {
        self.tickets.claim(ticket, now)
    }

    /// Starts the job and calls `started`, if it has an offer and that is a short cut.
    #[inline(always)]
    pub(in crate::limiter) fn claim_if_steady(
        &self,
        ticket: Ticket,
        now: Duration,
        started: impl FnOnce(&mut State, Permit),
    ) -> bool {
        self.with(|state| {
            self.tickets.revoke_own(&mut state.issued, ticket);
            state.advance(now);
            let permit = state.claim_if_steady(ticket.id);
            permit.map(|permit| started(state, permit)).is_some()
        })
    }

    /// Ends a running attempt and calls `leave`, if that is a short cut.
    #[inline(always)]
    pub(in crate::limiter) fn try_finish<R>(
        &self,
        permit: Permit,
        leave: impl FnOnce(&mut State) -> R,
    ) -> Option<R> {
        if permit.has_record() {
            return None;
        }
        let (waker, output) = self.state.with(
            #[inline(always)]
            |state| {
                let waker = match state.try_finish(permit)? {
                    Finished::NoJobWaits => None,
                    Finished::OfferedTo(id, waker) => {
                        self.tickets
                            .issue(&mut state.issued, &mut state.scheduler, id);
                        waker
                    }
                };
                Some((waker, leave(state)))
            },
        )?;
        if let Some(waker) = waker {
            waker.wake();
        }
        Some(output)
    }
}
