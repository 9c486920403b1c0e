//! When a message is due, and what is in it.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::task::Waker;

use super::state::Sent;
use crate::limiter::fleet::{Ask, Message, Note, Scope};
use crate::limiter::queue::Id;
use crate::limiter::scheduler::state::Scheduler;
use crate::rate::time::{NEVER, Nanos};

/// These bound the time for which one message keeps the store busy.
const MOST_ASKS: usize = 256;
const MOST_NOTES: usize = 1024;

impl Scheduler {
    /// The next message, or the time by which the task must look again.
    pub(crate) fn compose(&mut self, number: u64, task: &Waker) -> Result<Message, Nanos> {
        let now = self.now();
        // A hold may have ended just now.
        self.make_offers();
        let mut jobs = Vec::from_iter(self.queue.asked_jobs().take(MOST_ASKS));
        jobs.sort_by_key(|id| Reverse(self.queue[*id].demand().priority));
        let asks = Vec::from_iter(jobs.into_iter().map(|id| self.ask_for(id)));
        self.give_up_turns(&asks, now);

        let grant_expires_at = self
            .queue
            .oldest_offer()
            .map_or(NEVER, |it| it.1 + self.lateness.grace());
        let fleet = self.fleet();
        if asks.is_empty()
            && fleet.notes.is_empty()
            && fleet.spent.is_empty()
            && now < fleet.send_by
        {
            let (old, until) = (fleet.task.replace(task.clone()), fleet.send_by);
            self.effects.drop_later(old);
            return Err(until.min(grant_expires_at));
        }
        fleet.send_by = NEVER;
        let notes = fleet.take_notes(MOST_NOTES);
        Ok(Message {
            number,
            notes,
            asks,
        })
    }

    fn ask_for(&mut self, id: Id) -> Ask {
        let (demand, key_limits) = (
            self.queue[id].demand().clone(),
            self.queue.shared_limits_of(id),
        );
        let fleet = self.fleet();
        let (ticket, charges) = (fleet.next_ticket, fleet.named(&demand.charges, &key_limits));
        fleet.next_ticket += 1;
        fleet.sent.push(Sent {
            job: id,
            ticket,
            key: demand.key,
            charges: demand.charges,
            key_quotas: key_limits.quotas.clone(),
        });
        self.queue[id].ticket = ticket;
        Ask {
            id: ticket,
            key: demand.key.into(),
            key_limits,
            weight: demand.weight,
            charges,
            has_feedback: demand.has_feedback,
        }
    }

    fn give_up_turns(&mut self, asks: &[Ask], now: Nanos) {
        let mut lifted = core::mem::take(&mut self.fleet().lifted);
        for ask in asks {
            lifted.remove(&Scope::Limiter);
            lifted.remove(&Scope::Key(ask.key));
        }
        for scope in lifted {
            let view = self.view(scope);
            if !view.is_held(now) {
                view.is_waiting = false;
                self.note(Note::NotWaiting(scope));
            }
        }
    }
}
