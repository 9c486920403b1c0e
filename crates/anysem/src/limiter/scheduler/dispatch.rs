//! The one decision: who is offered a start.

use alloc::vec::Vec;

use super::fleet::Admission;
use super::state::Scheduler;
use crate::limiter::demand::Class;
use crate::limiter::policy::{Lack, Line, Turn};
use crate::limiter::queue::{BATCH, Id};
use crate::rate::time::{NEVER, Nanos};

/// A job that has ignored a wake for so many grace periods is passed without an offer.
const GRACES_TO_ANSWER: Nanos = 4;

/// How many offers an arrival looks through for those that it may take over, beyond its weight.
const TAKE_OVER_SEARCH: usize = 64;

impl Scheduler {
    /// Ends every change.
    #[inline]
    pub(crate) fn dispatch(&mut self) {
        if self.is_dispatched {
            return;
        }
        if self.queue.is_active() {
            self.make_offers();
            self.keep_watch(None);
        } else {
            self.stall.clear();
            self.watch.latest_check = 0;
        }
    }

    /// Offers a start to each job in turn, up to the first that nobody may pass.
    #[inline]
    pub(super) fn make_offers(&mut self) {
        let was_due = self.stall.due;
        self.stall.clear();
        let now = self.clock.now();
        if self.has_expired_offer(now) {
            self.pass_expired_offers(now);
        }
        if self.queue.has_queued() && self.bounds.has_slots(1) {
            self.offer_in_turn(was_due.map(|it| it.0).filter(|due| *due <= now), now);
        }
        if self.queue.has_queued() && !self.bounds.has_slots(1) {
            self.stall.lacks_slots = self.bounds.paused_until <= now;
        }
        if self.stall.lacks_slots {
            self.bounds.note_demand();
        }
    }

    #[inline]
    fn has_expired_offer(&self, now: Nanos) -> bool {
        self.queue
            .oldest_offer()
            .is_some_and(|(_, at)| now - at >= self.lateness.grace())
    }

    fn pass_expired_offers(&mut self, now: Nanos) {
        for _ in 0..BATCH {
            let oldest = self.queue.oldest_offer();
            let Some((id, _)) = oldest.filter(|_| self.has_expired_offer(now)) else {
                return;
            };
            self.set_aside(id);
            self.suspect_more_unpolled();
        }
    }

    /// `overdue_since` is when the last dispatch expected a start, if that moment has passed.
    ///
    /// A job that waits for tokens may be passed by other classes, so its own is then `left_out`.
    fn offer_in_turn(&mut self, overdue_since: Option<Nanos>, now: Nanos) {
        let (mut line, mut left_out) = (Line::default(), Vec::<Class>::new());
        let mut offers = 0;
        while self.bounds.has_slots(1) {
            let Some(id) = self.queue.next(&left_out) else {
                break;
            };
            let demand = self.queue[id].demand();
            match line.judge(&self.bounds, demand, now) {
                Turn::Go if offers == BATCH => return self.note_due(now, id),
                Turn::Go => {
                    match self.fleet.is_some().then(|| self.admit(id)) {
                        Some(Admission::Stop) => return self.stall.lacks_slots = true,
                        Some(Admission::Held) => {}
                        step => self.offer(id, step == Some(Admission::Ask), overdue_since),
                    }
                    offers += 1;
                }
                Turn::Behind => left_out.push(demand.charges.class()),
                Turn::Wait(lack) => {
                    left_out.push(demand.charges.class());
                    self.stall.lacks_tokens.push(lack);
                    self.note_due(lack.ends_at(now), id);
                }
                Turn::Stop(Lack::Slots) => {
                    // Slots stand idle for a heavy job. Each key that went first would prolong that.
                    self.queue.set_goes_first(id, true);
                    self.stall.lacks_slots = true;
                    break;
                }
                Turn::Stop(Lack::FleetSlots { until }) => {
                    self.stall.lacks_slots = true;
                    return self.note_due(until, id);
                }
                Turn::Stop(pause) => return self.note_due(pause.ends_at(now), id),
            }
        }
        if self.bounds.has_slots(1) {
            if let Some((due, id)) = self.queue.first_due() {
                self.note_due(due, id);
            }
        }
    }

    #[inline]
    fn note_due(&mut self, due: Nanos, id: Id) {
        if due < self.stall.due.map_or(NEVER, |it| it.0) {
            self.stall.due = Some((due, id));
        }
    }

    /// Keeps slots and tokens for the job, and wakes it to claim them.
    #[inline]
    pub(super) fn offer(&mut self, id: Id, is_ask: bool, overdue_since: Option<Nanos>) {
        let (now, job) = (self.clock.now(), &mut self.queue[id]);
        self.watch.relieve(id);
        job.offered_at = now;
        let measure = self
            .bottleneck
            .measure(&job.demand().charges, self.bounds.limit());
        if job
            .woken_at
            .saturating_add(GRACES_TO_ANSWER * self.lateness.grace())
            <= now
        {
            return self.set_aside(id);
        }
        if let Some(since) = overdue_since {
            self.excuse_lateness(id, since.max(self.queue[id].queued_at));
        }
        let needs_stand_in = self.needs_stand_in(id);
        self.queue.offer(id, is_ask, measure, &mut self.bounds);
        if is_ask {
            self.wake_task();
        } else {
            self.wake(id);
            self.watch.last_offer_at = now;
        }
        if needs_stand_in {
            self.add_stand_in(id);
        }
    }

    /// The job could have started at `since`, had it been polled. That must not lower a rate.
    #[inline]
    pub(super) fn excuse_lateness(&mut self, id: Id, since: Nanos) {
        if self.is_timed {
            let most = self.lateness.catch_up();
            self.queue.excuse(id, &mut self.bounds, since, most);
        }
    }

    /// Ends the offer of the job that is being polled. Returns whether it has started.
    #[inline]
    pub(super) fn claim(&mut self, id: Id) -> bool {
        let is_granted = self.fleet.is_none() || self.has_fresh_grant(id);
        if !(is_granted && self.queue.claim(id, &mut self.bounds)) {
            self.withdraw(id);
            return false;
        }
        let waited = self.clock.now() - self.queue[id].queued_at;
        self.totals.add_wait(waited);
        self.queue[id].start.waited = waited;
        true
    }

    /// Whether the job can start now, offers aside.
    #[inline]
    fn is_allowed(&self, id: Id) -> bool {
        let (demand, bounds) = self.bounds_of(id);
        bounds.iter().all(|it| it.allows(demand, self.clock.now()))
    }

    /// A job that waits loses any offer, and stops competing until it is polled.
    pub(super) fn set_aside(&mut self, id: Id) {
        if self.fleet.is_some() {
            self.give_back(id);
        }
        self.queue.pass(id, &mut self.bounds);
        self.watch.relieve(id);
        let follower = self.queue[id].follower.take();
        self.drop_stand_ins(follower);
    }

    /// Puts an offered job back in its place.
    pub(super) fn withdraw(&mut self, id: Id) {
        self.set_aside(id);
        self.queue.join_lane(id);
    }

    /// A job that leads its lane takes the start that was meant for it earlier, if that is still there.
    pub(super) fn take_missed_turn(&mut self, id: Id) {
        self.queue.set_goes_first(id, true);
        self.take_over_offers(id);
        self.make_offers();
        self.queue.set_goes_first(id, false);
    }

    /// A job has just come to lead its lane. If offers to jobs that it outranks keep it from starting,
    /// those are withdrawn. Otherwise a caller's next call would always come just too late for the
    /// slot that its last one freed.
    pub(super) fn take_over_offers(&mut self, id: Id) {
        let mut next = self.queue.offer_before(None);
        if next.is_none() || !self.is_allowed(id) {
            return;
        }
        let search = TAKE_OVER_SEARCH + self.queue[id].demand().weight.min(BATCH);
        for _ in 0..search {
            let (demand, bounds) = self.bounds_of(id);
            let [own, of_key] = bounds.map(|it| it.lack(demand, self.clock.now()));
            let Some(other) = next.filter(|_| own.or(of_key).is_some()) else {
                return;
            };
            next = self.queue.offer_before(Some(other));
            let offered = self.queue[other].demand();
            let of_key = of_key.filter(|_| offered.key == demand.key);
            let is_in_the_way = own
                .into_iter()
                .chain(of_key)
                .any(|it| it.is_eased_by(offered));
            if is_in_the_way && self.queue.outranks(id, other) {
                self.withdraw(other);
            }
        }
    }
}
