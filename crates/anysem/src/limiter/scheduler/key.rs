//! What is kept for one key: its waiting jobs by priority, and its own bounds.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;

use super::fairness::Account;
use super::index::Listing;
use super::slab::Id;
use super::waiter::PlaceList;
use super::waiters::Waiters;
use crate::limiter::demand::Key;
use crate::rate::Meter;

/// Which of a flow's jobs to look among.
#[derive(Clone, Copy)]
pub(super) enum Among {
    All,
    Free,
    Evictable,
}

/// The jobs of one key at one priority.
pub(super) struct Flow {
    pub(super) priority: i8,
    /// Split by `is_free` and `is_evictable`, so that the first of each kind needs no search.
    lists: [PlaceList; 4],
    pub(super) len: usize,
    pub(super) account: Account,
}

impl Flow {
    #[inline]
    fn list_of(&mut self, waiters: &Waiters, id: Id) -> &mut PlaceList {
        let waiter = &waiters[id];
        &mut self.lists[usize::from(waiter.is_free) * 2 + usize::from(waiter.is_evictable)]
    }

    #[inline]
    pub(super) fn insert(&mut self, waiters: &mut Waiters, id: Id) {
        self.list_of(waiters, id).insert_in_order(waiters, id);
        self.len += 1;
    }

    /// Adds the newest job, which is neither free nor evictable.
    #[inline(always)]
    pub(super) fn push_plain(&mut self, waiters: &mut Waiters, id: Id) {
        self.lists[0].push_back(waiters, id);
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, waiters: &mut Waiters, id: Id) {
        self.list_of(waiters, id).remove(waiters, id);
        self.len -= 1;
    }

    #[inline(always)]
    fn oldest(&self, waiters: &Waiters, among: Among) -> Option<Id> {
        if self.len == 0 {
            return None;
        }
        let older = |a: Option<Id>, b: Option<Id>| match (a, b) {
            (Some(a), Some(b)) if waiters[b].number < waiters[a].number => Some(b),
            _ => a.or(b),
        };
        let [plain, evictable, free, free_evictable] = self.lists.map(|list| list.front);
        match among {
            Among::All => older(older(plain, evictable), older(free, free_evictable)),
            Among::Free => older(free, free_evictable),
            Among::Evictable => older(evictable, free_evictable),
        }
    }
}

pub(super) struct KeyState {
    pub(super) key: Key,
    /// Highest priority first.
    pub(super) flows: Vec<Flow>,
    /// Jobs that wait, whether queued, offered or passed.
    pub(super) queued: usize,
    pub(super) backing_off: usize,
    /// Slots.
    pub(super) running: usize,
    pub(super) offered: usize,
    /// Tokens of its own rate.
    pub(super) queued_cost: u64,
    pub(super) offered_cost: u64,
    pub(super) meter: Option<Box<Meter>>,
    /// When a timer last ended a wait for its rate.
    pub(super) came_due_at: Option<Duration>,
    pub(super) listing: Listing,
}

impl KeyState {
    pub(super) fn new(key: Key, meter: Option<Meter>) -> Self {
        Self {
            key,
            flows: Vec::new(),
            queued: 0,
            backing_off: 0,
            running: 0,
            offered: 0,
            queued_cost: 0,
            offered_cost: 0,
            meter: meter.map(Box::new),
            came_due_at: None,
            listing: Listing::default(),
        }
    }

    #[inline]
    pub(super) fn flow(&mut self, priority: i8) -> &mut Flow {
        if self.flows.first().is_some_and(|it| it.priority == priority) {
            return &mut self.flows[0];
        }
        self.find_flow(priority)
    }

    fn find_flow(&mut self, priority: i8) -> &mut Flow {
        let found =
            (self.flows).binary_search_by_key(&Reverse(priority), |it| Reverse(it.priority));
        let index = found.unwrap_or_else(|index| self.add_flow(index, priority));
        &mut self.flows[index]
    }

    #[cold]
    fn add_flow(&mut self, index: usize, priority: i8) -> usize {
        // Most keys only ever use one priority.
        self.flows.reserve_exact(1);
        let flow = Flow {
            priority,
            lists: Default::default(),
            len: 0,
            account: Account::default(),
        };
        self.flows.insert(index, flow);
        index
    }

    /// The oldest job of the highest priority.
    #[inline]
    pub(super) fn first(&self, waiters: &Waiters, among: Among) -> Option<Id> {
        for flow in &self.flows {
            if let Some(id) = flow.oldest(waiters, among) {
                return Some(id);
            }
        }
        None
    }

    /// The same, if no job is free or evictable.
    #[inline(always)]
    pub(super) fn first_plain(&self) -> Option<Id> {
        self.flows.iter().find_map(|flow| flow.lists[0].front)
    }

    /// The oldest job of the lowest priority that may be evicted.
    pub(super) fn least_important(&self, waiters: &Waiters) -> Option<Id> {
        (self.flows.iter().rev()).find_map(|flow| flow.oldest(waiters, Among::Evictable))
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.queued + self.backing_off + self.running > 0
    }

    pub(super) fn has_slots(&self, weight: usize, limit: usize) -> bool {
        self.running + self.offered + weight <= limit
    }

    /// When its own rate allows `cost`, offers aside.
    pub(super) fn due(&self, cost: u32) -> Duration {
        let due = self.meter.as_ref().map(|meter| meter.earliest_start(cost));
        due.map_or(Duration::ZERO, |due| due.unwrap_or(Duration::MAX))
    }

    pub(super) fn has_tokens_beside_offers(&self, cost: u32, now: Duration) -> bool {
        (self.meter.as_ref())
            .is_none_or(|meter| super::quotas::fits_beside(meter, self.offered_cost, cost, now))
    }
}
