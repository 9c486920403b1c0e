//! What the rest of the scheduler calls, and the notes that this leaves. A job's `ticket` is the id
//! of its ask, or 0.

use core::task::Waker;

use super::state::Fleet;
use crate::limiter::demand::Key;
use crate::limiter::feedback::Report;
use crate::limiter::fleet::{Note, Remaining, Scope};
use crate::limiter::policy::FleetView;
use crate::limiter::queue::{Id, State};
use crate::limiter::scheduler::state::Scheduler;
use crate::rate::time::{NEVER, Nanos, SECOND, duration, nanos};

/// A start is reported within this part of its shortest period, which is lost to the quota.
const REPORT_WITHIN_PART: Nanos = 200;

/// What becomes of a job that the local bounds let in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    Offer,
    Ask,
    /// It has just been given a hold.
    Held,
    /// Nothing more can be asked for now.
    Stop,
}

impl Scheduler {
    pub(super) fn fleet(&mut self) -> &mut Fleet {
        self.fleet.as_mut().expect("the limiter is shared")
    }

    pub(super) fn view(&mut self, scope: Scope) -> &mut FleetView {
        match scope {
            Scope::Limiter => self.bounds.fleet_view_mut(),
            Scope::Key(key) => self.queue.bounds_of_key_mut(key.into()).fleet_view_mut(),
        }
    }

    pub(crate) fn wake_task(&mut self) {
        let task = self.fleet().task.take();
        self.effects.wake(task);
    }

    pub(super) fn note(&mut self, note: Note) {
        if !self.fleet().has_left {
            self.fleet().notes.push(note);
            self.wake_task();
        }
    }

    /// Passes on a change of the limits or of a pause, if the limiter is shared.
    pub(crate) fn tell_fleet(&mut self, note: impl FnOnce() -> Note) {
        let Some(fleet) = &mut self.fleet else { return };
        let note = note();
        match note {
            // That is only where this process's adaptive limit goes on from.
            Note::SetLimit(_) if fleet.built.adaptive.is_some() && fleet.limits.limit.is_none() => {
                return;
            }
            Note::PauseFor(Scope::Key(_), _) => {}
            _ => {
                (fleet.has_unsent_control, fleet.told) = (true, None);
                self.lift(Scope::Limiter);
            }
        }
        self.note(note);
    }

    /// Lets the jobs that were denied there be asked for again.
    pub(crate) fn lift(&mut self, scope: Scope) {
        let view = self.view(scope);
        view.lift();
        if view.is_waiting {
            self.fleet().lifted.insert(scope);
            self.wake_task();
        }
    }

    pub(crate) fn admit(&mut self, id: Id) -> Admission {
        let (now, asked, fleet) = (self.clock.now(), self.queue.asked(), self.fleet());
        let Some(share) = fleet.share() else {
            let is_stopped = fleet.is_unreachable || asked >= fleet.window;
            return if is_stopped {
                Admission::Stop
            } else {
                Admission::Ask
            };
        };
        // An adaptive limit is this process's own, so the share is not of that.
        let fleet_limit = fleet.limits.limit.unwrap_or(crate::Pool::MAX_LIMIT);
        let own_limit = fleet.built.adaptive.is_some().then_some(fleet_limit);
        let (demand, [own, of_key]) = self.bounds_of(id);
        let scopes = [
            (Scope::Key(demand.key.into()), of_key, of_key.limit()),
            (Scope::Limiter, own, own_limit.unwrap_or(own.limit())),
        ];
        let hold = scopes.into_iter().find_map(|(scope, it, limit)| {
            Some((scope, it.hold_beyond(share, limit, demand, now)?))
        });
        hold.map_or(Admission::Offer, |(scope, hold)| {
            self.view(scope).deny(hold);
            Admission::Held
        })
    }

    /// Whether the job that has an offer may still take it.
    pub(crate) fn has_fresh_grant(&mut self, id: Id) -> bool {
        let (now, job) = (self.clock.now(), &self.queue[id]);
        let (ticket, is_recent) = (job.ticket, now - job.offered_at < self.lateness.grace());
        match ticket {
            0 => self.fleet().share().is_some(),
            _ => is_recent && self.fleet().is_valid(ticket, now),
        }
    }

    /// A queued item takes over its stand-in's ticket, and the time of its ask or its grant.
    pub(crate) fn inherit(&mut self, item: Id, (ticket, at): (u64, Nanos), is_granted: bool) {
        self.offer(item, true, None);
        (self.queue[item].ticket, self.queue[item].offered_at) = (ticket, at);
        if is_granted {
            self.queue.grant(item);
        } else if let Some(sent) = self.fleet().sent.iter_mut().find(|it| it.ticket == ticket) {
            sent.job = item;
        }
    }

    pub(crate) fn fleet_secret(&mut self) -> u128 {
        self.fleet().secret
    }

    /// The job is about to lose its offer or its ask.
    pub(crate) fn give_back(&mut self, id: Id) {
        let job = &mut self.queue[id];
        let ticket = core::mem::take(&mut job.ticket);
        match (job.state(), ticket) {
            (State::Offered, 0) => self.lift_for(id),
            (State::Offered, _) => self.note(Note::Unused(ticket)),
            _ => {}
        }
    }

    /// A job of that key has stopped waiting. Without jobs, nothing must be kept for this process.
    pub(crate) fn lift_where_none_wait(&mut self, id: Id) {
        if self.queue[id].is_stand_in() {
            return;
        }
        let (demand, [own, of_key]) = self.bounds_of(id);
        let scopes = [
            (Scope::Key(demand.key.into()), of_key),
            (Scope::Limiter, own),
        ];
        let deserted = scopes
            .map(|(scope, it)| (it.queued() == 0 && it.fleet_view().is_some()).then_some(scope));
        deserted
            .into_iter()
            .flatten()
            .for_each(|scope| self.lift(scope));
    }

    pub(crate) fn report_start(&mut self, id: Id) {
        let (_, bounds) = self.bounds_of(id);
        let periods = bounds.into_iter().flat_map(|it| it.quotas.rates());
        let shortest = periods.map(|it| nanos(it.1.period())).min();
        let (ticket, now) = (self.queue[id].ticket, self.clock.now());
        let Some(period) = shortest.filter(|_| ticket > 0) else {
            return;
        };
        let (fleet, send_by) = (
            self.fleet(),
            now + (period / REPORT_WITHIN_PART).min(SECOND),
        );
        fleet.started.insert(ticket);
        if send_by < fleet.send_by {
            fleet.send_by = send_by;
            self.wake_task();
        }
    }

    pub(crate) fn report_end(&mut self, id: Id, report: &Report) {
        let job = &mut self.queue[id];
        self.effects.drop_later(job.waker.take());
        let (ticket, demand) = (core::mem::take(&mut job.ticket), job.demand().clone());
        let key_limits = self.queue.shared_limits_of(id);
        let has_own_quotas = self.bounds.quotas.rates().next().is_some();
        let fleet = self.fleet();
        if ticket > 0 {
            let name_of = |quota| {
                fleet
                    .quota_names(&key_limits)
                    .into_iter()
                    .find(|it| it.1 == quota)
            };
            let remaining = report.remaining.iter().filter_map(|it| {
                Some(Remaining {
                    name: name_of(it.quota)?.0.into(),
                    tokens: it.tokens,
                    reset_in: duration(it.resets_in),
                })
            });
            let (used, remaining) = (fleet.named(&report.used, &key_limits), remaining.collect());
            fleet.started.remove(&ticket);
            self.note(Note::Ended {
                id: ticket,
                used,
                remaining,
            });
        } else if has_own_quotas || !key_limits.quotas.is_empty() {
            // Keys that have no quotas of their own can share an entry.
            let key = if key_limits.quotas.is_empty() {
                Key::NONE
            } else {
                demand.key
            };
            let mut tokens = fleet.spent.remove(&key).unwrap_or_default().1;
            for (name, quota) in fleet.quota_names(&key_limits) {
                let sum = tokens.entry(name.into()).or_default();
                *sum = sum
                    .saturating_add(report.used.find(quota).unwrap_or(demand.charges.get(quota)));
            }
            fleet.spent.insert(key, (key_limits, tokens));
            self.wake_task();
        }
        // The next ask travels with this note, and may get what it frees.
        self.lift_for(id);
    }

    /// The job has freed something.
    fn lift_for(&mut self, id: Id) {
        self.lift(Scope::Limiter);
        if self.queue.key_bounds(id).fleet_view().is_some() {
            self.lift(Scope::Key(self.queue[id].demand().key.into()));
        }
    }

    /// Until when a running job may go on. It is woken if that changes for the worse.
    pub(crate) fn watch_lease(&mut self, id: Id, waker: &Waker) -> Nanos {
        let (now, ticket) = (self.now(), self.queue[id].ticket);
        let key_has_limit = self.queue.key_bounds(id).limit() < crate::Pool::MAX_LIMIT;
        let old = self.queue[id].waker.replace(waker.clone());
        self.effects.drop_later(old);
        let fleet = self.fleet();
        let holds_shared_slots = key_has_limit || fleet.limits.limit.is_some();
        if !holds_shared_slots || (fleet.share_when_unreachable.is_some() && !fleet.has_left) {
            NEVER
        } else if fleet.is_valid(ticket, now) {
            fleet.lease_ends_at
        } else {
            0
        }
    }
}
