//! Replies, wake-ups, and the loss of the store or the lease.

use alloc::vec::Vec;

use super::state::Sent;
use crate::Pool;
use crate::limiter::demand::QuotaId;
use crate::limiter::error::Error;
use crate::limiter::fleet::{
    self, Answer, Left, Note, Quota, Reply, Scope, Shortage, Verdict, WakeUp,
};
use crate::limiter::limits::Limits;
use crate::limiter::policy::{Count, Hold};
use crate::limiter::queue::{Id, State};
use crate::limiter::scheduler::clock::GRACE;
use crate::limiter::scheduler::state::Scheduler;
use crate::rate::time::{Nanos, SECOND, nanos};

/// So one renewal may be lost, and the next be late.
const RENEWALS_PER_LEASE: Nanos = 3;

const LEAST_WINDOW: usize = 16;

/// No store can make a process ask more often than this for what it has denied.
const LEAST_WAIT: Nanos = SECOND / 10_000;

impl Scheduler {
    pub(crate) fn receive(&mut self, reply: Reply, sent_at: Nanos) {
        let (now, lease) = (self.now(), nanos(reply.lease));
        let has_lapsed = reply.has_lapsed || now >= self.fleet().lease_ends_at;
        if has_lapsed {
            self.lose_grants();
        }
        if core::mem::take(&mut self.fleet().is_unreachable) {
            self.lift_share_holds();
        }
        let (fleet, renew_in) = (self.fleet(), lease / RENEWALS_PER_LEASE);
        (fleet.secret, fleet.lease_ends_at) = (reply.secret, sent_at.saturating_add(lease));
        fleet.send_by = fleet.send_by.min(sent_at.saturating_add(renew_in));
        // A pause may have begun since grants were made that took unusually long to come.
        let is_slow = now - sent_at > GRACE;
        let are_stale = !core::mem::replace(&mut fleet.was_slow, is_slow) && is_slow;
        let (sent, is_current) = (core::mem::take(&mut fleet.sent), !fleet.has_unsent_control);

        let (mut granted, mut returned) = (0, Vec::new());
        let answers = reply
            .answers
            .into_iter()
            .chain(core::iter::repeat_with(Answer::default));
        for (ask, answer) in sent.iter().zip(answers) {
            self.learn_from(ask, &answer, renew_in);
            let is_wanted = self
                .queue
                .get(ask.job)
                .is_some_and(|it| it.ticket == ask.ticket);
            if answer.verdict != Verdict::Granted {
                returned.extend(is_wanted.then_some(ask.job));
            } else if is_wanted && !are_stale && self.fleet().is_valid(ask.ticket, now) {
                self.grant(ask.job);
                granted += 1;
            } else {
                self.note(Note::Unused(ask.ticket));
                if is_wanted {
                    self.withdraw(ask.job);
                }
            }
        }
        // Only now, or the grants of this reply would count as started.
        if has_lapsed {
            let first_valid = self.fleet().valid_from;
            self.note(Note::EndedBefore(first_valid));
        }
        self.bounds.fleet_view_mut().counts = counts(&reply.limits.quotas, &reply.left, now);
        if is_current {
            self.follow(reply.limits, nanos(reply.paused_for));
        }

        let is_held = self.bounds.fleet_view_mut().is_held(now) || self.is_paused();
        let window = &mut self.fleet().window;
        *window = if is_held {
            LEAST_WINDOW.max(2 * granted)
        } else {
            window.saturating_mul(2)
        };
        self.return_to_queue(if is_held {
            self.queue.asked_jobs().collect()
        } else {
            returned
        });
    }

    fn learn_from(&mut self, ask: &Sent, answer: &Answer, longest_hold: Nanos) {
        let (now, of_key) = (self.clock.now(), Scope::Key(ask.key.into()));
        let is_known = self.queue.has_fleet_view(ask.key);
        if !answer.left.is_empty() {
            let view = self.view(of_key);
            (view.counts, view.answered_at) = (counts(&ask.key_quotas, &answer.left, now), now);
        }
        let denial = match &answer.verdict {
            Verdict::Skipped => return,
            Verdict::Granted => {
                self.view(Scope::Limiter).grant(&ask.charges);
                if is_known {
                    self.view(of_key).grant(&ask.charges);
                }
                return;
            }
            Verdict::Denied(denial) => denial,
        };
        let wait = nanos(denial.wait).max(LEAST_WAIT);
        let quota = match &denial.shortage {
            Shortage::Pause => return self.hold_key_until(ask.key, now.saturating_add(wait)),
            Shortage::Slots => None,
            Shortage::Tokens(name) => Some(QuotaId::of(name)),
        };
        let view = self.view(denial.scope);
        (view.is_waiting, view.answered_at) = (true, now);
        view.deny(Hold {
            tokens: quota.map(|it| (it, ask.charges.get(it))),
            due: quota.map_or(now, |_| now.saturating_add(wait)),
            not_before: now.saturating_add(nanos(denial.least_wait)),
            until: now.saturating_add(wait.min(longest_hold)),
        });
        let queued = match denial.scope {
            Scope::Limiter => self.bounds.queued(),
            Scope::Key(_) => self.queue.bounds_of_key_mut(ask.key).queued(),
        };
        // Its job has gone meanwhile, or something has been freed here that the store has yet to hear of.
        if queued == 0 || self.fleet().lifted.contains(&denial.scope) {
            self.lift(denial.scope);
        }
    }

    fn grant(&mut self, id: Id) {
        self.excuse_lateness(id, self.queue[id].offered_at);
        self.queue[id].offered_at = self.clock.now();
        self.watch.last_offer_at = self.clock.now();
        self.queue.grant(id);
        self.wake(id);
    }

    /// Jobs that were asked for must wait after all, so the bounds on waiting now apply to them.
    fn return_to_queue(&mut self, mut jobs: Vec<Id>) {
        // Newest first, since a stand-in goes with the job before it.
        jobs.reverse();
        jobs.retain(|&id| {
            let is_asked = self
                .queue
                .get(id)
                .is_some_and(|it| it.state() == State::Asked);
            let is_job = is_asked && !self.queue[id].is_stand_in();
            is_asked.then(|| self.withdraw(id));
            is_job
        });
        for id in jobs {
            if !self.queue[id].waits() {
                continue;
            }
            if let Some(victim) = self.victim(id) {
                self.refuse(victim, Error::QueueFull);
            }
            if self.queue[id].gives_up_at <= self.not_before(id).max(self.clock.now()) {
                self.wake(id);
            }
        }
    }

    /// Takes over what another process has set.
    fn follow(&mut self, told: fleet::Limits, paused_for: Nanos) {
        self.timed_pause_ends_at = self.clock.now().saturating_add(paused_for);
        self.set_paused(self.is_paused);
        if self.fleet().told.as_ref() == Some(&told) {
            return;
        }
        let (limits, now) = (Limits::from(&told), self.clock.now());
        if self.bounds.quotas.replace_all(limits.quotas.iter(), now) {
            self.bounds
                .recount(self.queue.footprints_of(self.queue.all_jobs()));
        }
        let is_adaptive = self.fleet().built.adaptive.is_some();
        if !is_adaptive {
            self.change_limit(limits.limit.unwrap_or(Pool::MAX_LIMIT));
        }
        self.refuse_impossible();
        (self.fleet().limits, self.fleet().told) = (limits, Some(told));
    }

    pub(crate) fn hear(&mut self, wake_up: WakeUp) {
        let WakeUp::AskAgain(scope) = wake_up else {
            return self.leave_fleet();
        };
        self.lift(scope);
        self.fleet().lifted.insert(scope);
        self.wake_task();
    }

    /// A message has failed. Returns whether to send it again.
    pub(crate) fn lose_contact(&mut self) -> bool {
        if !core::mem::replace(&mut self.fleet().is_unreachable, true) {
            self.return_to_queue(self.queue.asked_jobs().collect());
            self.lift(Scope::Limiter);
        }
        !self.fleet().has_left
    }

    /// Its share no longer bounds the process.
    fn lift_share_holds(&mut self) {
        self.lift(Scope::Limiter);
        if self.fleet().share_when_unreachable.is_some() {
            let keys = Vec::from_iter(self.queue.waiting().map(|id| self.queue[id].demand().key));
            keys.into_iter()
                .for_each(|key| self.lift(Scope::Key(key.into())));
        }
    }

    /// The running jobs find out when they are polled.
    fn lose_grants(&mut self) {
        self.fleet().valid_from = self.fleet().next_ticket;
        for id in self.queue.all_jobs() {
            if self.queue[id].state() == State::Running {
                self.wake(id);
            }
        }
    }

    pub(crate) fn leave_fleet(&mut self) {
        self.close();
        self.lose_grants();
        self.note(Note::Leave);
        self.fleet().has_left = true;
    }
}

fn counts(quotas: &[Quota], left: &[Left], now: Nanos) -> Vec<Count> {
    let count = |(quota, left): (&Quota, &Left)| Count {
        quota: QuotaId::of(&quota.name),
        period: quota.rate.period(),
        tokens: left.tokens,
        more_at: now.saturating_add(nanos(left.more_in)),
    };
    quotas.iter().zip(left).map(count).collect()
}
