//! The keys' first jobs, in each of the orders that are asked for. A change is O(log keys).

use alloc::vec::Vec;
use core::cmp::Reverse;

use smallvec::SmallVec;

use super::flow::Flow;
use super::heap::Heap;
use super::keys::Keys;
use super::list::Entries;
use super::shares::Shares;
use super::slab::Id;
use crate::limiter::demand::Class;
use crate::limiter::policy::{Line, Turn};
use crate::rate::time::{NEVER, Nanos};

/// A job's claim to go next. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    priority: Reverse<i8>,
    service: i64,
    number: u64,
    pub(super) job: Id,
}

impl Rank {
    /// That of `job`, if its flow has had `service`.
    #[inline]
    pub(super) fn new(entries: &Entries, job: Id, service: f64) -> Self {
        let entry = &entries[job];
        // These integers are in the order of their floats, as in `f64::total_cmp`.
        let bits = service.to_bits() as i64;
        let service = if bits < 0 { bits ^ i64::MAX } else { bits };
        Self {
            priority: Reverse(entry.demand.priority),
            service,
            number: entry.number,
            job,
        }
    }
}

/// The least is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Importance {
    priority: i8,
    key_has_queued: Reverse<usize>,
    number: u64,
    pub(super) job: Id,
}

#[derive(Default)]
pub(super) struct Index {
    /// The first job of each lane, if its key's own bounds let it start.
    ready: Vec<(Class, Heap<Rank>)>,
    /// How many those are.
    competitors: usize,
    /// For each key that only time holds back: until when, and which job.
    pub(super) due: Heap<(Nanos, Id)>,
    pub(super) victims: Heap<Importance>,
}

impl Index {
    /// How many lanes have a job that their key lets start.
    #[inline]
    pub(super) fn competitors(&self) -> usize {
        self.competitors
    }

    #[inline]
    pub(super) fn first_ready(&self, left_out: &[Class]) -> Option<Id> {
        let mut first = None;
        for (class, heap) in &self.ready {
            if let Some(rank) = heap.first().filter(|_| !left_out.contains(class)) {
                first = Some(first.map_or(rank, |first| rank.min(first)));
            }
        }
        first.map(|rank| rank.job)
    }

    #[inline]
    fn ready_of(&mut self, class: Class) -> &mut Heap<Rank> {
        let index = self.ready.iter().position(|it| it.0 == class);
        let index = index.unwrap_or_else(|| {
            self.ready.retain(|(_, heap)| heap.len() > 0);
            self.ready.push((class, Heap::default()));
            self.ready.len() - 1
        });
        &mut self.ready[index].1
    }

    /// Brings a key's entries up to date. Returns whether it has a flow without jobs.
    #[inline]
    pub(super) fn relist(
        &mut self,
        (keys, id): (&mut Keys, Id),
        entries: &Entries,
        shares: &mut Shares,
        now: Nanos,
    ) -> bool {
        let key = &mut keys.states[id];
        let (mut line, mut is_stopped, mut due) = (Line::default(), false, None::<(Nanos, Id)>);
        let mut is_held = false;
        let mut may_start = |job: Id| {
            let turn = (!is_stopped).then(|| line.judge(&key.bounds, &entries[job].demand, now));
            if let Some(Turn::Wait(lack) | Turn::Stop(lack)) = turn {
                is_stopped = matches!(turn, Some(Turn::Stop(_)));
                if lack.ends_at(now) < due.map_or(NEVER, |it| it.0) {
                    due = Some((lack.ends_at(now), job));
                }
            }
            is_held |= !matches!(turn, Some(Turn::Go));
            matches!(turn, Some(Turn::Go))
        };
        let (mut next, mut has_idle_flow) = (key.first_flow, key.first_flow.is_none());
        while let Some(flow) = next.map(|id| &mut keys.flows[id]) {
            self.relist_flow(flow, &mut may_start, entries, shares);
            has_idle_flow |= flow.jobs.front.is_none();
            next = flow.next;
        }
        key.is_held = is_held;
        self.due.set(&mut key.due, due);
        has_idle_flow
    }

    /// Lists the lanes whose first job `may_start`, which is asked in the order of arrival.
    #[inline]
    fn relist_flow(
        &mut self,
        flow: &mut Flow,
        mut may_start: impl FnMut(Id) -> bool,
        entries: &Entries,
        shares: &mut Shares,
    ) {
        let lanes = &mut *flow.lanes;
        let mut order = SmallVec::<[usize; 4]>::new();
        if lanes.len() > 1 {
            order.extend(0..lanes.len());
            order.sort_unstable_by_key(|&index| lanes[index].first(entries));
        }
        let mut competes = false;
        for turn in 0..lanes.len() {
            let lane = &mut lanes[order.get(turn).copied().unwrap_or(turn)];
            let first = lane.first(entries).map(|(_, job)| job);
            let rank = first.filter(|&job| may_start(job)).map(|job| {
                competes = true;
                shares.compete(&mut flow.account, &entries[job].demand);
                Rank::new(entries, job, shares.rank(&mut flow.account))
            });
            if lane.listing.is_listed() || rank.is_some() {
                self.competitors -= usize::from(lane.listing.is_listed());
                self.competitors += usize::from(rank.is_some());
                self.ready_of(lane.class).set(&mut lane.listing, rank);
            }
        }
        if !competes {
            shares.rest(&mut flow.account, flow.priority);
        }
    }

    /// Brings the entries of a flow up to date whose service alone has changed.
    #[inline]
    pub(super) fn rerank(&mut self, flow: &mut Flow, entries: &Entries, shares: &Shares) {
        let service = shares.rank(&mut flow.account);
        for lane in flow.lanes.iter_mut().filter(|it| it.listing.is_listed()) {
            let rank = lane
                .first(entries)
                .map(|(_, job)| Rank::new(entries, job, service));
            self.ready_of(lane.class).set(&mut lane.listing, rank);
        }
    }
}

/// The key's oldest job of the lowest priority that may be evicted.
pub(super) fn least_important(keys: &Keys, key: Id, entries: &Entries) -> Option<Importance> {
    let of_flow = |flow: &Flow| {
        let lanes = flow.lanes.iter().filter(|lane| lane.is_evictable);
        let (number, job) = lanes.filter_map(|lane| lane.first(entries)).min()?;
        Some(Importance {
            priority: flow.priority,
            key_has_queued: Reverse(keys.states[key].bounds.queued()),
            number,
            job,
        })
    };
    keys.flows_of(key).filter_map(of_flow).last()
}
