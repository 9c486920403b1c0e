//! A limiter as the source of a [`Slot`].

use alloc::sync::Arc;
use core::any::Any;
use core::num::NonZeroU32;

use super::feedback::{Feedback, Report};
use super::job::Job;
use super::queue::Id;
use super::shared::Shared;
use crate::pool::{Lender, Slot};

impl Lender for Shared {
    fn take_back(&self, id: NonZeroU32) {
        self.update(|scheduler| scheduler.end_slot(Id(id)));
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

/// Finishes a job that has started by making a slot of it.
pub(super) fn slot_of(job: &mut Job) -> Slot<'static> {
    let (id, trace) = job.hand_over();
    Slot::lent(Arc::<Shared>::clone(job.shared()), id.0, trace)
}

impl Slot<'_> {
    /// Tells the [`Limiter`](crate::Limiter) that this slot came from what the work really cost, or
    /// that the server was overloaded. It takes effect when the slot is dropped. A [`Pool`](crate::Pool) has no
    /// quotas, and takes no notice of load.
    ///
    /// # Examples
    ///
    /// Settle for the real cost of a streamed reply:
    ///
    /// ```
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let tokens = Rate::per_minute(60_000).unpaced();
    ///     let api = Limiter::builder(Tokio).quota("tokens", tokens).build();
    ///
    ///     let slot = api.acquire().charge("tokens", 4_000).await.unwrap();
    ///     // Read the reply here.
    ///     slot.feedback(|feedback| feedback.used("tokens", 900));
    ///     drop(slot);
    ///     assert_eq!(api.stats().available("tokens"), Some(59_100));
    /// }
    /// ```
    pub fn feedback(&self, give: impl FnOnce(&mut Feedback)) {
        let lender = self.lender();
        let limiter = lender.and_then(|(it, id)| Some((it.downcast_ref::<Shared>()?, Id(id))));
        let mut feedback = match limiter {
            Some((shared, id)) => {
                shared.feedback(shared.with(|it| it.has_key_limits(id)), Report::default())
            }
            None => Feedback::new(Some(Arc::default()), Report::default()),
        };
        give(&mut feedback);
        if let Some((shared, id)) = limiter {
            shared.with(|scheduler| scheduler.keep_report(id, feedback.report));
        }
    }
}
