//! What a [`Slot`](crate::Slot) holds when it comes from a limiter.

use alloc::sync::Arc;
use core::fmt;

use anysem_core::diagnostics::Trace;

use super::feedback::Feedback;
use super::scheduler::{Outcome, Permit, Progress, QueueBound};
use super::shared::{ReadClock, Shared, State};
use super::{Limiter, demand::Demand};

pub(crate) struct LimiterSlot {
    shared: Arc<Shared>,
    permit: Permit,
    trace: Trace,
}

impl LimiterSlot {
    /// Takes over a running attempt whose job has not left.
    pub(super) fn new(shared: Arc<Shared>, permit: Permit, trace: Trace) -> Self {
        Self {
            shared,
            permit,
            trace,
        }
    }

    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn try_new(shared: &Arc<Shared>) -> Option<Self> {
        let (mut slot, trace) = (None, Trace::here());
        shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
            let generation = state.enter();
            match state.submit(&Demand::new(), generation, QueueBound::NoWait, &mut None) {
                Progress::Started(permit) => {
                    slot = Some(Self::new(Arc::clone(shared), permit, trace))
                }
                Progress::Refused(_) | Progress::Waiting { .. } => state.leave(None),
            }
        });
        if let Some(slot) = &mut slot {
            slot.trace.holding(&shared.resource, 1, None);
        }
        slot
    }

    pub(crate) fn feedback(&self, give: impl FnOnce(&mut Feedback)) {
        let mut feedback = Feedback::new(self.shared.quota_names.clone());
        give(&mut feedback);
        (self.shared).with(|state| state.report(self.permit, feedback.report));
    }
}

impl Drop for LimiterSlot {
    fn drop(&mut self) {
        let leave = |state: &mut State| state.leave(Some(Outcome::Succeeded));
        if self.shared.try_finish(self.permit, leave).is_none() {
            self.shared.update(ReadClock::IF_TIMED_OR_QUEUE, |state| {
                state.finish(self.permit, Outcome::Succeeded, true);
                leave(state);
            });
        }
    }
}

impl fmt::Debug for LimiterSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Limiter(Arc::clone(&self.shared)).fmt(f)
    }
}
