//! A job arrives or is polled, and starts, waits or is refused.

use alloc::sync::Arc;
use core::task::Waker;

use super::clock::GRACE;
use super::state::Scheduler;
use crate::limiter::deadlines::Deadlines;
use crate::limiter::demand::{Demand, Key};
use crate::limiter::error::Error;
use crate::limiter::feedback::Report;
use crate::limiter::generation::Generation;
use crate::limiter::limits::Limits;
use crate::limiter::policy::Bounds;
use crate::limiter::queue::{Id, Origin, State};
use crate::limiter::stats::Outcome;
use crate::rate::time::{NEVER, Nanos};

pub(crate) struct Arrival<'a> {
    pub(crate) demand: &'a Demand,
    pub(crate) key_limits: Option<&'a Arc<Limits>>,
    pub(crate) origin: Origin,
    pub(crate) generation: Generation,
    /// The stand-in that has held a place for it.
    pub(crate) stand_in: Option<Id>,
}

/// What a job that may have to wait brings to each poll.
pub(crate) struct Poller<'a> {
    pub(crate) waker: &'a Waker,
    pub(crate) deadlines: &'a Deadlines,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Progress {
    Started {
        id: Id,
        /// If the clock was read.
        at: Option<Nanos>,
        /// The stand-in for the next item of its map.
        follower: Option<Id>,
    },
    /// The job waits `at` this time, and must poll again at `until` even if it is not woken.
    Waiting { id: Id, at: Nanos, until: Nanos },
    /// The job has ended.
    Refused(Error),
}

impl Scheduler {
    /// The short cut for the uncontended case: if no job waits, and nothing will need to know more
    /// than the job's weight, it starts without a record in the queue. Otherwise [`Self::submit`] it.
    #[inline]
    pub(crate) fn try_start_bare(
        &mut self,
        demand: &Demand,
        generation: Generation,
        deadlines: &Deadlines,
    ) -> bool {
        let needs_record = self.keeps_records || demand.has_feedback || demand.needs_its_key();
        let can_start = !needs_record
            && !self.queue.is_active()
            && self.generations.check_open(generation, Key::NONE).is_ok()
            && !deadlines.have_passed(self.clock.now())
            && demand.weight <= self.bounds.limit()
            && self.bounds.allows(demand, self.clock.now());
        if can_start {
            self.bounds.start(demand, self.clock.now());
            self.totals.attempts += 1;
        }
        can_start
    }

    /// A job's first poll.
    pub(crate) fn submit(&mut self, arrival: Arrival<'_>, poller: Poller<'_>) -> Progress {
        if arrival.demand.needs_its_key() {
            self.has_keys |= arrival.demand.key != Key::NONE;
            self.attend_to_keys();
        }
        let id = self.queue.insert(arrival.demand, arrival.origin);
        self.queue[id].generation = arrival.generation;
        let is_open = self.check_open(id);
        if is_open.is_ok() && self.queue.set_key_limits(id, arrival.key_limits) {
            self.refuse_impossible_of(arrival.demand.key);
        }
        let is_late = poller.deadlines.have_passed(self.clock.now());
        let is_in_time = if is_late {
            Err(Error::QueueTimedOut)
        } else {
            Ok(())
        };
        if let Err(refusal) = is_open
            .and(is_in_time)
            .and_then(|()| self.check_possible(id))
        {
            self.drop_stand_ins(arrival.stand_in);
            return self.turn_away(id, refusal);
        }

        if arrival.stand_in.is_none()
            && self.fleet.is_none()
            && self.queue.try_start(id, &mut self.bounds)
        {
            return self.begin_attempt(id);
        }
        self.queue[id].queued_at = self.now();
        self.enqueue(id, arrival.stand_in);
        self.start_or_wait(id, true, poller)
    }

    /// A later poll of a job that waits or backs off.
    pub(crate) fn poll(&mut self, id: Id, poller: Poller<'_>) -> Progress {
        let now = self.now();
        self.watch.relieve(id);
        let job = &mut self.queue[id];
        self.lateness.note(job.woken_at.min(job.check_at), now);
        (job.woken_at, job.check_at) = (NEVER, NEVER);
        self.effects.drop_later(job.waker.take());
        let (offered_at, queued_at) = (job.offered_at, job.queued_at);
        match job.state() {
            State::Refused(_) => {}
            _ if poller.deadlines.have_passed(now) => {
                return self.turn_away(id, Error::QueueTimedOut);
            }
            State::Offered => self.excuse_lateness(id, offered_at),
            State::Passed => {
                self.excuse_lateness(id, offered_at);
                if self.queue.join_lane(id) {
                    self.take_missed_turn(id);
                }
            }
            State::BackingOff if now < queued_at => return self.wait(id, queued_at, poller.waker),
            State::BackingOff => {
                self.stop_waiting(id);
                if let Err(refusal) = self.check_possible(id) {
                    return self.turn_away(id, refusal);
                }
                self.queue[id].queued_at = now;
                self.enqueue(id, None);
            }
            _ => {}
        }
        self.start_or_wait(id, false, poller)
    }

    /// Fails if the job may start no more attempts.
    #[inline]
    pub(super) fn check_open(&self, id: Id) -> Result<(), Error> {
        let job = &self.queue[id];
        self.generations
            .check_open(job.generation, job.demand().key)
    }

    /// Fails if no wait would let the job start.
    #[inline]
    pub(super) fn check_possible(&self, id: Id) -> Result<(), Error> {
        let (demand, [own, of_key]) = self.bounds_of(id);
        let now = self.clock.now();
        match (
            own.check_possible(demand, now),
            of_key.check_possible(demand, now),
        ) {
            (_, Err(Error::TooHeavy)) => Err(Error::TooHeavy),
            (own, of_key) => own.and(of_key),
        }
    }

    /// A moment before which the job cannot start, because of a rate or a timed pause.
    pub(super) fn not_before(&self, id: Id) -> Nanos {
        let (demand, [own, of_key]) = self.bounds_of(id);
        let now = self.clock.now();
        let pauses_end_at = self.timed_pause_ends_at.max(of_key.paused_until);
        pauses_end_at
            .max(own.not_before(demand, now))
            .max(of_key.not_before(demand, now))
    }

    /// Puts a loose job at the back of the queue, or in the place of its stand-in.
    #[inline]
    fn enqueue(&mut self, id: Id, stand_in: Option<Id>) {
        if let Some(stand_in) = stand_in {
            return self.replace_stand_in(stand_in, id);
        }
        if self.queue.enqueue(id, None, &mut self.bounds) {
            self.take_over_offers(id);
        }
    }

    /// The end of every poll of a job in the queue: it claims an offer, or is refused, or waits.
    ///
    /// Its waker is stored only at the end, so that an offer does not wake it for this very poll.
    #[inline]
    fn start_or_wait(&mut self, id: Id, is_new: bool, poller: Poller<'_>) -> Progress {
        // If the queue is too long, somebody is refused, but only once it is clear that this job
        // cannot start. Who that is must not depend on the offers that are made in between.
        let mut victim = if is_new { self.victim(id) } else { None };
        loop {
            match self.queue[id].state() {
                State::Refused(refusal) => return self.turn_away(id, refusal),
                State::Offered if self.claim(id) => return self.begin_attempt(id),
                _ => self.make_offers(),
            }
            let job = &self.queue[id];
            // The queue's bounds apply to it if the store denies it.
            victim.take_if(|_| job.state() == State::Asked && job.origin() != Origin::Try);
            if job.state() != State::Offered {
                let Some(victim) = victim.take() else { break };
                self.refuse(victim, Error::QueueFull);
            }
        }
        let job = &mut self.queue[id];
        let mut gives_up_at = poller.deadlines.gives_up_at(job.queued_at);
        // A map that was refused at once would lose all its input to one pause.
        let may_give_up_early = gives_up_at < NEVER && job.origin() != Origin::Item;
        job.gives_up_at = if may_give_up_early {
            gives_up_at
        } else {
            NEVER
        };
        if job.state() == State::Asked {
            gives_up_at = poller.deadlines.stops_asking_at(job.queued_at, GRACE);
        }
        if gives_up_at <= self.clock.now()
            || (may_give_up_early && self.not_before(id) > gives_up_at)
        {
            return self.turn_away(id, Error::QueueTimedOut);
        }
        self.keep_watch(Some(id));
        self.is_dispatched = true;
        self.wait(id, gives_up_at, poller.waker)
    }

    /// If the newcomer makes a queue too long, the job that must go unless the newcomer starts.
    #[inline]
    pub(super) fn victim(&mut self, id: Id) -> Option<Id> {
        // Jobs that wait only for a round trip to the store do not count.
        let on_their_way = |bounds: &Bounds| self.fleet.as_ref().map_or(0, |_| bounds.offered());
        let is_over = |it: &Bounds| it.queued().saturating_sub(on_their_way(it)) > it.max_queue();
        let [is_over, key_is_over] = self.bounds_of(id).1.map(is_over);
        match self.queue[id].origin() {
            Origin::Try => Some(id),
            Origin::Call if is_over || key_is_over => {
                let among = key_is_over.then_some(id);
                Some(self.queue.least_important(among).unwrap_or(id))
            }
            _ => None,
        }
    }

    #[inline]
    fn wait(&mut self, id: Id, at_most_until: Nanos, waker: &Waker) -> Progress {
        let job = &mut self.queue[id];
        job.waker = Some(waker.clone());
        let (at, until) = (self.clock.now(), job.check_at.min(at_most_until));
        Progress::Waiting { id, at, until }
    }

    /// Refuses the job that is being polled.
    fn turn_away(&mut self, id: Id, refusal: Error) -> Progress {
        self.end(id, Outcome::Error(refusal), &Report::default());
        Progress::Refused(refusal)
    }

    /// Refuses a job that waits or backs off. It is told at its next poll.
    pub(super) fn refuse(&mut self, id: Id, refusal: Error) {
        self.stop_waiting(id);
        self.queue.refuse(id, refusal);
        self.wake(id);
    }

    /// Takes a job that is not running out of every list and count.
    pub(super) fn stop_waiting(&mut self, id: Id) {
        let waited = self.queue[id].waits();
        if waited {
            self.set_aside(id);
        }
        self.queue.loosen(id, &mut self.bounds);
        if waited && self.fleet.is_some() {
            self.lift_where_none_wait(id);
        }
    }
}
