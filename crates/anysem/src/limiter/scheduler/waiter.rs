//! A job that waits, and the lists that link such jobs.

use core::task::Waker;
use core::time::Duration;

use super::Permit;
use super::slab::Id;
use super::waiters::Waiters;
use crate::limiter::Error;
use crate::limiter::demand::Demand;

#[derive(Clone, Copy)]
pub(super) enum State {
    /// In its key's queue.
    Queued,
    /// Woken to start. The offer can be withdrawn until the job claims it.
    Offered {
        record: Option<Id>,
    },
    /// It left an offer unclaimed for the grace period. It returns to its place when polled.
    Passed,
    BackingOff,
    /// It is in no list or count, and has yet to be told.
    Refused(Error),
}

/// What differs from job to job fills the first cache line.
#[repr(C, align(64))]
pub(super) struct Waiter {
    links: [Links; 2],
    pub(super) state: State,
    /// Its place in the order of arrival.
    pub(super) number: u64,
    pub(super) queued_at: Duration,
    /// `None` from a wake until the next poll.
    pub(super) waker: Option<Waker>,

    pub(super) demand: Demand,
    pub(super) key: Id,
    /// When it was first offered a start since its last poll.
    pub(super) offered_at: Option<Duration>,
    /// When it has been asked to poll again, or `Duration::MAX`.
    pub(super) check_at: Duration,
    pub(super) is_evictable: bool,
    /// It is charged nothing, so it may pass a job that waits for tokens.
    pub(super) is_free: bool,
    /// Later jobs may have offers that are its due.
    pub(super) was_passed: bool,
}

impl Waiter {
    /// One that is queued, but in no list yet.
    #[inline(always)]
    pub(super) fn new(demand: &Demand, key: Id, number: u64, now: Duration) -> Self {
        Self {
            demand: demand.clone(),
            key,
            state: State::Queued,
            number,
            queued_at: now,
            offered_at: None,
            check_at: Duration::MAX,
            waker: None,
            is_evictable: false,
            is_free: false,
            was_passed: false,
            links: Default::default(),
        }
    }

    /// Makes a vacant one as [`Self::new`] would. What is right already is not written, so that it
    /// stays in every thread's cache.
    #[inline(always)]
    pub(super) fn reuse(&mut self, demand: &Demand, key: Id, number: u64, now: Duration) {
        let is_alike = self.demand == *demand
            && self.key == key
            && self.offered_at.is_none()
            && self.check_at == Duration::MAX
            && !(self.is_evictable | self.is_free | self.was_passed);
        if is_alike {
            (self.state, self.number, self.queued_at) = (State::Queued, number, now);
        } else {
            *self = Self::new(demand, key, number, now);
        }
    }

    /// For one that is vacant.
    #[inline(always)]
    pub(super) fn next_vacant(&mut self) -> &mut Option<Id> {
        &mut self.links[0].next
    }

    #[inline(always)]
    pub(super) fn offer(&self) -> Option<Permit> {
        match self.state {
            State::Offered { record } => Some(Permit {
                weight: self.demand.weight,
                record,
            }),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    previous: Option<Id>,
    next: Option<Id>,
}

/// One of a key's queues, or the offers.
pub(super) type PlaceList = List<0>;
/// All waiting jobs by arrival, or those that back off.
pub(super) type AgeList = List<1>;

/// A doubly linked list through one pair of each waiter's links. The front's link to a previous one
/// is stale, so that the front can leave without touching the next.
#[derive(Clone, Copy, Default)]
pub(super) struct List<const LINKS: usize> {
    pub(super) front: Option<Id>,
    pub(super) back: Option<Id>,
}

impl<const LINKS: usize> List<LINKS> {
    pub(super) fn after(waiters: &Waiters, id: Id) -> Option<Id> {
        waiters[id].links[LINKS].next
    }

    pub(super) fn before(&self, waiters: &Waiters, id: Id) -> Option<Id> {
        (waiters[id].links[LINKS].previous).filter(|_| self.front != Some(id))
    }

    #[inline(always)]
    pub(super) fn push_back(&mut self, waiters: &mut Waiters, id: Id) {
        self.insert_between(waiters, id, self.back, None);
    }

    /// Keeps the list in order of arrival. A job that is not the newest is coming back from the
    /// front, so its place is near there.
    #[inline]
    pub(super) fn insert_in_order(&mut self, waiters: &mut Waiters, id: Id) {
        let number = waiters[id].number;
        if self.back.is_none_or(|back| waiters[back].number < number) {
            return self.push_back(waiters, id);
        }
        let (mut previous, mut next) = (None, self.front);
        while let Some(earlier) = next.filter(|&other| waiters[other].number < number) {
            (previous, next) = (next, Self::after(waiters, earlier));
        }
        self.insert_between(waiters, id, previous, next);
    }

    #[inline(always)]
    fn insert_between(
        &mut self,
        waiters: &mut Waiters,
        id: Id,
        previous: Option<Id>,
        next: Option<Id>,
    ) {
        waiters[id].links[LINKS] = Links { previous, next };
        self.set_next(waiters, previous, Some(id));
        self.set_previous(waiters, next, Some(id));
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, waiters: &mut Waiters, id: Id) {
        let Links { previous, next } = waiters[id].links[LINKS];
        if self.front == Some(id) {
            (self.front, self.back) = (next, next.and(self.back));
            return;
        }
        self.set_next(waiters, previous, next);
        self.set_previous(waiters, next, previous);
    }

    #[inline]
    fn set_next(&mut self, waiters: &mut Waiters, of: Option<Id>, next: Option<Id>) {
        match of {
            Some(id) => waiters[id].links[LINKS].next = next,
            None => self.front = next,
        }
    }

    #[inline]
    fn set_previous(&mut self, waiters: &mut Waiters, of: Option<Id>, previous: Option<Id>) {
        match of {
            Some(id) => waiters[id].links[LINKS].previous = previous,
            None => self.back = previous,
        }
    }
}
