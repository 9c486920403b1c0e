//! Places for the items that a map or stream has yet to pull.
//!
//! A map keeps one item waiting. When much is freed at once, as by an unpaced quota, it would get
//! one start and the other keys all the rest. So an item that is offered a start leaves a *stand-in*
//! in the queue, which leaves another if it is offered one too. Each next item takes the place, and
//! any offer, of the first stand-in. A chain of them is dropped when its item is not polled, or when
//! the map has no next item. In a fleet, stand-ins let a map ask for many items in one message.

use super::state::Scheduler;
use crate::limiter::queue::{BATCH, Id, Origin, State};

impl Scheduler {
    /// Whether the job that is about to get an offer should leave a stand-in behind.
    #[inline]
    pub(super) fn needs_stand_in(&mut self, id: Id) -> bool {
        let job = &self.queue[id];
        matches!(job.origin(), Origin::Item | Origin::StandIn)
            && job.follower.is_none()
            && self.stand_ins < BATCH
            && (job.demand().likely_followers > 0 || self.queue.competitors() > 1)
    }

    pub(super) fn add_stand_in(&mut self, leader: Id) {
        let mut demand = self.queue[leader].demand().clone();
        demand.likely_followers = demand.likely_followers.saturating_sub(1);
        let id = self.queue.insert(&demand, Origin::StandIn);
        self.queue[id].queued_at = self.queue[leader].queued_at;
        self.queue.enqueue(id, None, &mut self.bounds);
        self.queue[leader].follower = Some(id);
        self.stand_ins += 1;
    }

    /// Puts a loose item in the place of `stand_in`.
    pub(super) fn replace_stand_in(&mut self, stand_in: Id, item: Id) {
        let had_offer = self.queue[stand_in].state() == State::Offered;
        self.queue[item].follower = self.queue[stand_in].follower.take();
        let is_like = self.queue[stand_in]
            .demand()
            .is_like(self.queue[item].demand());
        let old = &mut self.queue[stand_in];
        let ask =
            (old.ticket > 0 && is_like).then(|| (core::mem::take(&mut old.ticket), old.offered_at));
        self.stop_waiting(stand_in);
        let leads = self.queue.enqueue(item, Some(stand_in), &mut self.bounds);
        self.drop_stand_ins(Some(stand_in));
        if let Some(ask) = ask {
            return self.inherit(item, ask, had_offer);
        }
        if had_offer && leads {
            self.take_missed_turn(item);
        }
        if self.queue[item].state() != State::Offered {
            let follower = self.queue[item].follower.take();
            self.drop_stand_ins(follower);
        }
    }

    /// Drops the chain that begins with `first`.
    pub(crate) fn drop_stand_ins(&mut self, mut first: Option<Id>) {
        while let Some(id) = first {
            first = self.queue[id].follower.take();
            self.stop_waiting(id);
            self.queue.remove(id);
            self.stand_ins -= 1;
        }
    }
}
