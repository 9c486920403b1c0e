//! The queue: each job's steps from one [`State`] to the next, and who is next.
//!
//! A step that may change a key's place in the index calls [`Queue::touch`], and every question
//! calls [`Queue::update_index`]. So the index is right whenever it is read, and several steps of
//! one key cost one update of it.
//!
//! Each step counts the job in its key's [`Bounds`], and in the limiter's, which it is given.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::iter::successors;
use core::ops::{Index as IndexOp, IndexMut};

use super::entry::{Awaited, Entry, Origin, State};
use super::index::{Index, Rank, least_important};
use super::keys::Keys;
use super::list::{ArrivalList, Entries, FlowList, PlaceList};
use super::shares::{Measure, Shares};
use super::slab::{Id, PagedSlab};
use crate::limiter::demand::{Class, Demand, Key};
use crate::limiter::error::Error;
use crate::limiter::feedback::Report;
use crate::limiter::fleet;
use crate::limiter::limits::Limits;
use crate::limiter::policy::{Bounds, Ending, Footprint};
use crate::rate::time::Nanos;

/// The most keys, offers or wakes of one kind that a call attends to. Later calls do the rest.
pub(crate) const BATCH: usize = 1024;

/// How often the first key's service is brought up to date before it goes next regardless.
const MAX_REFRESHES: usize = 4;

pub(crate) struct KeyView<'a> {
    pub(crate) bounds: &'a Bounds,
    pub(crate) limits: &'a Limits,
    pub(crate) backing_off: usize,
}

pub(crate) struct Queue {
    entries: Entries,
    /// Apart from the entries, as few jobs have feedback.
    awaited: PagedSlab<Awaited>,
    keys: Keys,
    index: Index,
    shares: Shares,
    /// The key whose entries in the index may be out of date.
    touched: Option<Id>,
    now: Nanos,
    evicts: bool,
    next_number: u64,
    /// Every job that waits, but for the stand-ins.
    arrivals: ArrivalList,
    /// The next of them in a roll call.
    next_to_call: Option<Id>,
    /// Oldest first.
    offers: PlaceList,
    asks: PlaceList,
    asked: usize,
    in_lanes: usize,
    backing_off: usize,
}

impl Queue {
    pub(crate) fn new(limits_per_key: Limits, evicts: bool) -> Self {
        Self {
            entries: Entries::default(),
            awaited: PagedSlab::default(),
            keys: Keys::new(limits_per_key),
            index: Index::default(),
            shares: Shares::default(),
            touched: None,
            now: 0,
            evicts,
            next_number: 0,
            arrivals: ArrivalList::default(),
            next_to_call: None,
            offers: PlaceList::default(),
            asks: PlaceList::default(),
            asked: 0,
            in_lanes: 0,
            backing_off: 0,
        }
    }

    /// Notes that the key's place in the index may have changed.
    #[inline]
    fn touch(&mut self, key: Id) {
        if let Some(other) = self.touched.replace(key).filter(|other| *other != key) {
            self.relist(other);
        }
    }

    /// Brings the index up to date, and frees the last key if it no longer matters.
    #[inline]
    pub(crate) fn update_index(&mut self) {
        if let Some(key) = self.touched.take() {
            self.relist(key);
        }
    }

    /// Gives the key its right place in the index, and frees what it no longer needs.
    fn relist(&mut self, key: Id) {
        let Self {
            index,
            keys,
            entries,
            shares,
            ..
        } = self;
        let is_untidy = index.relist((keys, key), entries, shares, self.now);
        if self.evicts {
            let victim = least_important(keys, key, entries);
            index.victims.set(&mut keys.states[key].victim, victim);
        }
        if is_untidy {
            keys.tidy(key, shares, index.competitors(), self.now);
        }
    }

    /// Lets in the keys whose time has come, and drops those that no longer matter.
    #[inline]
    pub(crate) fn advance(&mut self, now: Nanos) {
        self.now = now;
        if self.keys.next_sweep_at() <= now || self.index.due.first().is_some_and(|it| it.0 <= now)
        {
            self.age_keys(now);
        }
    }

    /// Some job has wanted to start for that long.
    #[inline]
    pub(crate) fn add_contended_time(&mut self, time: Nanos) {
        self.shares.add_contended_time(time);
    }

    fn age_keys(&mut self, now: Nanos) {
        self.update_index();
        for _ in 0..BATCH {
            let Some((_, job)) = self.index.due.first().filter(|it| it.0 <= now) else {
                break;
            };
            self.relist(self.entries[job].key);
        }
        for _ in 0..BATCH {
            let Some(key) = self.keys.next_to_sweep(now) else {
                break;
            };
            self.relist(key);
        }
    }

    /// Adds a job that is [`State::Loose`].
    #[inline]
    pub(crate) fn insert(&mut self, demand: &Demand, origin: Origin) -> Id {
        let key = self.keys.find_or_add(demand.key);
        let flow = self
            .keys
            .find_or_add_flow(key, demand.priority, &mut self.shares);
        let id = self
            .entries
            .insert(Entry::new(demand.clone(), key, flow, origin));
        self.keys.flows[flow].jobs.push_back(&mut self.entries, id);
        id
    }

    /// Gives a job's key those limits, or the default. Returns whether another of its jobs may now be
    /// impossible.
    #[inline]
    pub(crate) fn set_key_limits(&mut self, id: Id, limits: Option<&Arc<Limits>>) -> bool {
        let key = self.entries[id].key;
        let old = self.keys.states[key].limits.as_ref();
        // `Arc` compares the values even if they are one.
        let is_same = old.map(Arc::as_ptr) == limits.map(Arc::as_ptr) || old == limits;
        !is_same && self.change_limits(key, limits)
    }

    fn change_limits(&mut self, key: Id, limits: Option<&Arc<Limits>>) -> bool {
        self.touch(key);
        let (state, default) = (&mut self.keys.states[key], &self.keys.default_limits);
        state.limits = limits.cloned();
        if state
            .bounds
            .change(limits.map_or(default, |it| it), default, self.now)
        {
            let jobs = Vec::from_iter(self.jobs_in(key));
            let footprints = jobs.into_iter().map(|id| self.entries[id].footprint());
            self.keys.states[key].bounds.recount(footprints);
        }
        self.keys.states[key].bounds.may_have_impossible_jobs()
    }

    /// Removes a job that is loose.
    #[inline]
    pub(crate) fn remove(&mut self, id: Id) {
        let Entry { key, flow, .. } = self.entries[id];
        let flow = &mut self.keys.flows[flow];
        flow.jobs.remove(&mut self.entries, id);
        self.entries.remove(id);
        if flow.jobs.front.is_none() {
            flow.idle_since = self.now;
            self.touch(key);
        }
    }

    /// A loose job begins to wait: at the back, or in the place that a loose stand-in had. Returns
    /// whether it leads its lane.
    #[inline]
    pub(crate) fn enqueue(&mut self, id: Id, place_of: Option<Id>, own: &mut Bounds) -> bool {
        self.next_number += 1;
        let number = place_of.map_or(self.next_number, |it| self.entries[it].number);
        let job = &mut self.entries[id];
        let is_evictable = self.evicts && job.origin == Origin::Call;
        job.lane = self.keys.flows[job.flow].find_lane(job.demand.charges.class(), is_evictable);
        job.number = number;
        if !job.is_stand_in() {
            own.enqueue(&job.demand);
            self.keys.states[job.key].bounds.enqueue(&job.demand);
            self.arrivals.push_back(&mut self.entries, id);
        }
        self.join_lane(id)
    }

    /// Puts a new or passed job in its lane, by order of arrival. Returns whether it leads its lane.
    #[inline]
    pub(crate) fn join_lane(&mut self, id: Id) -> bool {
        let job = &mut self.entries[id];
        job.state = State::Queued;
        let Entry {
            key,
            flow,
            lane,
            number,
            ..
        } = *job;
        let leads = self.keys.flows[flow].lanes[lane].insert(&mut self.entries, id, number);
        self.in_lanes += 1;
        if leads || self.evicts {
            self.touch(key);
        }
        leads
    }

    /// Makes a queued job an offer, or asks its fleet for it, and charges its key.
    #[inline]
    pub(crate) fn offer(&mut self, id: Id, is_ask: bool, measure: Measure, own: &mut Bounds) {
        let job = &mut self.entries[id];
        let (key, lane, flow) = (job.key, job.lane, &mut self.keys.flows[job.flow]);
        job.usage = self.shares.charge(&mut flow.account, &job.demand, measure);
        job.state = if is_ask { State::Asked } else { State::Offered };
        own.offer(&job.demand);
        self.keys.states[key].bounds.offer(&job.demand);
        flow.lanes[lane].remove(&mut self.entries, id);
        self.in_lanes -= 1;
        self.asked += usize::from(is_ask);
        let list = if is_ask {
            &mut self.asks
        } else {
            &mut self.offers
        };
        list.push_back(&mut self.entries, id);
        self.touch(key);
    }

    /// Turns an ask into an offer.
    pub(crate) fn grant(&mut self, id: Id) {
        self.asks.remove(&mut self.entries, id);
        self.asked -= 1;
        self.entries[id].state = State::Offered;
        self.offers.push_back(&mut self.entries, id);
    }

    /// Sets aside a job that waits, and takes back any offer.
    pub(crate) fn pass(&mut self, id: Id, own: &mut Bounds) {
        let job = &mut self.entries[id];
        let (key, lane, flow) = (job.key, job.lane, &mut self.keys.flows[job.flow]);
        match core::mem::replace(&mut job.state, State::Passed) {
            State::Queued => {
                flow.lanes[lane].remove(&mut self.entries, id);
                self.in_lanes -= 1;
            }
            state @ (State::Asked | State::Offered) => {
                self.shares
                    .refund(&mut flow.account, &job.usage, &job.demand);
                own.end_offer(&job.demand);
                self.keys.states[key].bounds.end_offer(&job.demand);
                self.asked -= usize::from(state == State::Asked);
                let list = if state == State::Asked {
                    &mut self.asks
                } else {
                    &mut self.offers
                };
                list.remove(&mut self.entries, id);
            }
            _ => {}
        }
        self.touch(key);
    }

    #[inline]
    fn leave_arrivals(&mut self, id: Id) {
        if self.next_to_call == Some(id) {
            self.next_to_call = ArrivalList::after(&self.entries, id);
        }
        self.arrivals.remove(&mut self.entries, id);
    }

    /// Makes a job that is not running loose.
    pub(crate) fn loosen(&mut self, id: Id, own: &mut Bounds) {
        if self.entries[id].waits() {
            self.pass(id, own);
        }
        let job = &mut self.entries[id];
        match core::mem::replace(&mut job.state, State::Loose) {
            State::Passed if !job.is_stand_in() => {
                own.dequeue(&job.demand);
                self.keys.states[job.key].bounds.dequeue(&job.demand);
                self.leave_arrivals(id);
            }
            State::BackingOff => {
                self.keys.flows[job.flow].backing_off -= 1;
                self.backing_off -= 1;
            }
            _ => {}
        }
    }

    /// Marks a loose job as refused, until its next poll.
    pub(crate) fn refuse(&mut self, id: Id, refusal: Error) {
        self.entries[id].state = State::Refused(refusal);
    }

    /// An offered job takes its slots and tokens, unless they are no longer there.
    #[inline]
    pub(crate) fn claim(&mut self, id: Id, own: &mut Bounds) -> bool {
        let job = &mut self.entries[id];
        let (key, demand) = (&mut self.keys.states[job.key], &job.demand);
        if !(own.allows(demand, self.now) && key.bounds.allows(demand, self.now)) {
            return false;
        }
        for bounds in [&mut *own, &mut key.bounds] {
            bounds.end_offer(demand);
            bounds.dequeue(demand);
        }
        self.shares.start(&job.usage, job.demand.priority);
        // The key's next job may have waited to see whether these tokens would be spent.
        let changed = Some(job.key).filter(|_| key.is_held || self.evicts);
        self.start(id, own);
        self.offers.remove(&mut self.entries, id);
        self.leave_arrivals(id);
        changed.inspect(|key| self.touch(*key));
        true
    }

    /// A loose job takes its slots and tokens, if they are there and no job waits.
    #[inline]
    pub(crate) fn try_start(&mut self, id: Id, own: &mut Bounds) -> bool {
        if self.is_active() {
            return false;
        }
        let job = &mut self.entries[id];
        let (of_key, demand) = (&mut self.keys.states[job.key].bounds, &job.demand);
        if !(own.allows(demand, self.now) && of_key.allows(demand, self.now)) {
            return false;
        }
        let (account, limit) = (&mut self.keys.flows[job.flow].account, own.limit());
        job.usage = self
            .shares
            .charge(account, demand, Measure::Slots { limit });
        self.start(id, own);
        true
    }

    #[inline]
    fn start(&mut self, id: Id, own: &mut Bounds) {
        let job = &mut self.entries[id];
        let (of_key, demand) = (&mut self.keys.states[job.key].bounds, &job.demand);
        let was_open = of_key.is_breaker_open();
        own.start(demand, self.now);
        of_key.start(demand, self.now);
        self.keys.open_breakers -= usize::from(was_open && !of_key.is_breaker_open());
        if demand.has_feedback && !(own.quotas.is_empty() && of_key.quotas.is_empty()) {
            let marks = [own, of_key].map(|it| it.quotas.await_feedback(&demand.charges));
            let report = Report::default();
            job.awaited = Some(self.awaited.insert(Awaited { marks, report }));
        }
        job.state = State::Running;
    }

    /// A running job becomes loose. The policies and its key's account learn from how it ended.
    #[inline]
    pub(crate) fn finish(&mut self, id: Id, own: &mut Bounds, ending: &Ending<'_>) {
        // A key that has just arrived must be ranked as those before it were, before the shares change.
        if self.touched != Some(self.entries[id].key) {
            self.update_index();
        }
        let job = &mut self.entries[id];
        let (key_id, demand, used) = (job.key, &job.demand, &ending.report.used);
        let (key, flow) = (
            &mut self.keys.states[key_id],
            &mut self.keys.flows[job.flow],
        );
        self.shares
            .settle(&mut flow.account, &job.usage, demand, used, own.running());
        if let Some(awaited) = job.awaited.take().map(|it| self.awaited.remove(it)) {
            let ([marks, of_key], charges) = (&awaited.marks, &demand.charges);
            // A server's count is of the key's quota, if the key has one of that name.
            let key_lacks = |quota| key.bounds.quotas.rates().all(|it| it.0 != quota);
            own.quotas
                .learn((charges, &job.start, marks), ending, key_lacks);
            key.bounds
                .quotas
                .learn((charges, &job.start, of_key), ending, |_| true);
        }
        let was_open = key.bounds.is_breaker_open();
        own.finish(demand, &job.start, ending);
        key.bounds.finish(demand, &job.start, ending);
        self.keys.open_breakers += usize::from(key.bounds.is_breaker_open());
        self.keys.open_breakers -= usize::from(was_open);
        job.state = State::Loose;
        // A success without feedback only frees slots, which matters if the key held a job back.
        if key.is_held || !ending.is_plain_success() || self.touched == Some(key_id) {
            self.touch(key_id);
        } else {
            self.index.rerank(flow, &self.entries, &self.shares);
        }
    }

    /// What has been said so far about a running attempt.
    pub(crate) fn report_mut(&mut self, id: Id) -> &mut Report {
        let add = || self.awaited.insert(Awaited::default());
        let awaited = *self.entries[id].awaited.get_or_insert_with(add);
        &mut self.awaited[awaited].report
    }

    /// A loose job will be retried.
    pub(crate) fn back_off(&mut self, id: Id) {
        let job = &mut self.entries[id];
        job.demand.has_failed_probe = self.keys.states[job.key].bounds.is_breaker_open();
        (job.state, job.origin) = (State::BackingOff, Origin::Retry);
        self.keys.flows[job.flow].backing_off += 1;
        self.backing_off += 1;
    }

    /// The job could have started at `since`, had it been polled. See [`Bounds::excuse`].
    #[inline]
    pub(crate) fn excuse(&mut self, id: Id, own: &mut Bounds, since: Nanos, most: Nanos) {
        let job = &self.entries[id];
        own.excuse(&job.demand, since, self.now, most);
        let of_key = &mut self.keys.states[job.key].bounds;
        of_key.excuse(&job.demand, since, self.now, most);
    }

    /// Whether the job's key goes before all others of that priority, for one start.
    pub(crate) fn set_goes_first(&mut self, id: Id, goes_first: bool) {
        let Entry { key, flow, .. } = self.entries[id];
        if core::mem::replace(&mut self.keys.flows[flow].account.goes_first, goes_first)
            != goes_first
        {
            self.touch(key);
        }
    }

    /// For [`Bounds::recount`].
    pub(crate) fn footprints_of(&self, jobs: Vec<Id>) -> impl Iterator<Item = Footprint<'_>> {
        jobs.into_iter().map(|id| self.entries[id].footprint())
    }

    #[inline]
    pub(crate) fn key_bounds(&self, id: Id) -> &Bounds {
        &self.keys.states[self.entries[id].key].bounds
    }

    pub(crate) fn shared_limits_of(&self, id: Id) -> fleet::Limits {
        let (own, default) = (
            &self.keys.states[self.entries[id].key].limits,
            &self.keys.default_limits,
        );
        own.as_deref().unwrap_or(default).shared_over(default)
    }

    pub(crate) fn has_fleet_view(&self, key: Key) -> bool {
        let key = self.keys.find(key);
        key.is_some_and(|key| self.keys.states[key].bounds.fleet_view().is_some())
    }

    /// Adds the key if it is not in memory.
    pub(crate) fn bounds_of_key_mut(&mut self, key: Key) -> &mut Bounds {
        let key = self.keys.find_or_add(key);
        self.touch(key);
        &mut self.keys.states[key].bounds
    }

    /// Adds the key if it is not in memory, with the limits that it is `expected` to have.
    pub(crate) fn view_key(&mut self, key: Key, expected: Option<&Arc<Limits>>) -> KeyView<'_> {
        let (is_new, key) = (self.keys.find(key).is_none(), self.keys.find_or_add(key));
        if is_new {
            self.change_limits(key, expected);
        }
        let state = &self.keys.states[key];
        KeyView {
            bounds: &state.bounds,
            limits: state.limits.as_deref().unwrap_or(&self.keys.default_limits),
            backing_off: self.keys.flows_of(key).map(|it| it.backing_off).sum(),
        }
    }

    /// The job that goes next, but for those of some classes and those that their key holds back.
    #[inline]
    pub(crate) fn next(&mut self, left_out: &[Class]) -> Option<Id> {
        self.update_index();
        let mut first = self.index.first_ready(left_out)?;
        for _ in 0..MAX_REFRESHES.min(self.index.competitors() - 1) {
            let flow = &mut self.keys.flows[self.entries[first].flow];
            if !self.shares.is_stale(&flow.account) {
                break;
            }
            self.index.rerank(flow, &self.entries, &self.shares);
            first = self.index.first_ready(left_out)?;
        }
        Some(first)
    }

    /// How many lanes have a job that their key lets start.
    #[inline]
    pub(crate) fn competitors(&mut self) -> usize {
        self.update_index();
        self.index.competitors()
    }

    /// When the first key that only time holds back is let in, and its job.
    #[inline]
    pub(crate) fn first_due(&mut self) -> Option<(Nanos, Id)> {
        self.update_index();
        self.index.due.first()
    }

    /// Whether the queued job `id` would have come before the one that has an offer.
    pub(crate) fn outranks(&mut self, id: Id, offered: Id) -> bool {
        self.update_index();
        let entries = &self.entries;
        let (job, other) = (&entries[id], &entries[offered]);
        if job.flow == other.flow {
            return job.number < other.number;
        }
        let rank = Rank::new(
            entries,
            id,
            self.shares.rank(&mut self.keys.flows[job.flow].account),
        );
        rank < Rank::new(entries, offered, other.usage.rank)
    }

    /// The job to evict first: of all, or of the key of `among`.
    pub(crate) fn least_important(&mut self, among: Option<Id>) -> Option<Id> {
        self.update_index();
        let victim = match among {
            Some(id) => least_important(&self.keys, self.entries[id].key, &self.entries),
            None => self.index.victims.first(),
        };
        victim.map(|victim| victim.job)
    }

    /// With the time at which it was made.
    #[inline]
    pub(crate) fn oldest_offer(&self) -> Option<(Id, Nanos)> {
        self.offers
            .front
            .map(|id| (id, self.entries[id].offered_at))
    }

    /// The offer or ask before that one, or the newest. One that a store has heard of is left alone.
    #[inline]
    pub(crate) fn offer_before(&self, id: Option<Id>) -> Option<Id> {
        let newest = self.asks.back.or(self.offers.back);
        let before = id.map_or(newest, |id| PlaceList::before(&self.entries, id));
        before.filter(|id| self.entries[*id].ticket == 0)
    }

    /// Oldest first.
    pub(crate) fn asked_jobs(&self) -> impl Iterator<Item = Id> {
        successors(self.asks.front, |&id| PlaceList::after(&self.entries, id))
    }

    pub(crate) fn asked(&self) -> usize {
        self.asked
    }

    /// The jobs that wait, oldest first.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = Id> {
        successors(self.arrivals.front, |&id| {
            ArrivalList::after(&self.entries, id)
        })
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = Id> {
        successors(self.arrivals.back, |&id| {
            ArrivalList::before(&self.entries, id)
        })
    }

    /// Every job, in whatever state.
    pub(crate) fn all_jobs(&self) -> Vec<Id> {
        self.keys.ids().flat_map(|key| self.jobs_in(key)).collect()
    }

    /// The same for one key.
    pub(crate) fn jobs_of(&self, key: Key) -> impl Iterator<Item = Id> {
        self.keys
            .find(key)
            .into_iter()
            .flat_map(|key| self.jobs_in(key))
    }

    fn jobs_in(&self, key: Id) -> impl Iterator<Item = Id> {
        let after = |&id: &Id| FlowList::after(&self.entries, id);
        self.keys
            .flows_of(key)
            .flat_map(move |flow| successors(flow.jobs.front, after))
    }

    /// From now on, [`Self::call_next`] gives each job that waits.
    pub(crate) fn begin_roll_call(&mut self) {
        self.next_to_call = self.arrivals.front;
    }

    #[inline]
    pub(crate) fn has_roll_call(&self) -> bool {
        self.next_to_call.is_some()
    }

    pub(crate) fn call_next(&mut self) -> Option<Id> {
        let id = self.next_to_call?;
        self.next_to_call = ArrivalList::after(&self.entries, id);
        Some(id)
    }

    /// `None` if `id` names no job any more.
    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&Entry> {
        self.entries.get(id)
    }

    /// Whether any job, or stand-in, is in its place or has an offer.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.has_queued() || self.offers.front.is_some() || self.asked > 0
    }

    /// Whether any job is [`State::Queued`].
    #[inline]
    pub(crate) fn has_queued(&self) -> bool {
        self.in_lanes > 0
    }

    pub(crate) fn backing_off(&self) -> usize {
        self.backing_off
    }

    pub(crate) fn open_breakers(&self) -> usize {
        self.keys.open_breakers
    }

    pub(crate) fn keys(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn typical_hold(&self) -> f64 {
        self.shares.typical_hold()
    }
}

impl IndexOp<Id> for Queue {
    type Output = Entry;

    #[inline]
    fn index(&self, id: Id) -> &Entry {
        &self.entries[id]
    }
}

impl IndexMut<Id> for Queue {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Entry {
        &mut self.entries[id]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// If it stayed active, no later job would start by a short cut. If an ask did not count, one
    /// would take the short cut past it.
    #[test]
    fn it_is_active_only_while_a_job_waits_and_counts_no_stand_in_as_queued() {
        let limits = Limits::default();
        let (mut queue, own) = (Queue::new(limits.clone(), false), &mut Bounds::new(&limits));
        let [job, stand_in] =
            [Origin::Item, Origin::StandIn].map(|it| queue.insert(&Demand::default(), it));
        let counts = |queue: &Queue| {
            let footprints = queue.footprints_of(queue.all_jobs());
            let queued = footprints.filter(|it| it.is_queued).count();
            (queue.is_active(), queued, queue.asked())
        };
        queue.enqueue(job, None, own);
        queue.enqueue(stand_in, None, own);
        assert_eq!(counts(&queue), (true, 1, 0));
        queue.loosen(stand_in, own);
        queue.offer(job, true, Measure::Slots { limit: 1 }, own);
        assert_eq!(counts(&queue), (true, 1, 1));
        queue.grant(job);
        assert!(queue.claim(job, own));
        assert_eq!(counts(&queue), (false, 0, 0));
    }
}
