//! The keys that are in memory, and when each is forgotten.

use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::sync::Arc;
use core::cmp::Reverse;
use core::iter::successors;

use super::flow::Flow;
use super::heap::Handle;
use super::shares::Shares;
use super::slab::{Id, PagedSlab};
use crate::limiter::demand::Key;
use crate::limiter::limits::Limits;
use crate::limiter::policy::Bounds;
use crate::rate::time::{NEVER, Nanos, SECOND};
use crate::shrink::is_sparse;

/// The key of jobs that have none. It is never removed.
const KEYLESS: Id = Id::FIRST;

/// Most keys that are in memory have only a history, so this is kept small.
pub(super) struct KeyState {
    key: Key,
    pub(super) bounds: Bounds,
    /// Those that its newest job brought.
    pub(super) limits: Option<Arc<Limits>>,
    /// That of the highest priority.
    pub(super) first_flow: Option<Id>,
    pub(super) due: Handle,
    pub(super) victim: Handle,
    /// Its bounds hold a job back.
    pub(super) is_held: bool,
    awaits_sweep: bool,
}

impl KeyState {
    fn new(key: Key, limits: &Limits) -> Self {
        Self {
            key,
            bounds: Bounds::new(limits),
            limits: None,
            first_flow: None,
            due: Handle::default(),
            victim: Handle::default(),
            is_held: false,
            awaits_sweep: false,
        }
    }
}

pub(super) struct Keys {
    pub(super) states: PagedSlab<KeyState>,
    pub(super) flows: PagedSlab<Flow>,
    /// A tree, because a hash table would move every key at once when it grows.
    ids: BTreeMap<Key, Id>,
    /// When to look whether a key still matters. An entry that is too early costs one more look,
    /// and moving it at each start would cost more.
    sweeps: BinaryHeap<Reverse<(Nanos, Id)>>,
    pub(super) default_limits: Limits,
    pub(super) open_breakers: usize,
}

impl Keys {
    pub(super) fn new(limits: Limits) -> Self {
        let mut states = PagedSlab::default();
        states.insert(KeyState::new(Key::NONE, &limits));
        Self {
            states,
            flows: PagedSlab::default(),
            ids: BTreeMap::new(),
            sweeps: BinaryHeap::new(),
            default_limits: limits,
            open_breakers: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = Id> {
        self.ids.values().copied().chain([KEYLESS])
    }

    pub(super) fn find(&self, key: Key) -> Option<Id> {
        let keyless = (key == Key::NONE).then_some(KEYLESS);
        keyless.or_else(|| self.ids.get(&key).copied())
    }

    #[inline]
    pub(super) fn find_or_add(&mut self, key: Key) -> Id {
        if key == Key::NONE {
            return KEYLESS;
        }
        let add = || self.states.insert(KeyState::new(key, &self.default_limits));
        *self.ids.entry(key).or_insert_with(add)
    }

    /// Highest priority first.
    pub(super) fn flows_of(&self, key: Id) -> impl Iterator<Item = &Flow> {
        let first = self.states[key].first_flow.map(|id| &self.flows[id]);
        successors(first, |flow| flow.next.map(|id| &self.flows[id]))
    }

    /// The link to the key's flow after `previous`.
    fn link(&mut self, key: Id, previous: Option<Id>) -> &mut Option<Id> {
        match previous {
            Some(previous) => &mut self.flows[previous].next,
            None => &mut self.states[key].first_flow,
        }
    }

    #[inline]
    pub(super) fn find_or_add_flow(&mut self, key: Id, priority: i8, shares: &mut Shares) -> Id {
        let (mut previous, mut next) = (None, self.states[key].first_flow);
        while let Some(id) = next.filter(|&id| self.flows[id].priority >= priority) {
            if self.flows[id].priority == priority {
                return id;
            }
            (previous, next) = (next, self.flows[id].next);
        }
        let id = self
            .flows
            .insert(Flow::new(priority, next, shares.open(priority)));
        *self.link(key, previous).insert(id)
    }

    #[inline]
    pub(super) fn next_sweep_at(&self) -> Nanos {
        self.sweeps.peek().map_or(NEVER, |it| it.0.0)
    }

    /// A key that is due for a look.
    pub(super) fn next_to_sweep(&mut self, now: Nanos) -> Option<Id> {
        let Reverse((_, id)) = *self.sweeps.peek().filter(|it| it.0.0 <= now)?;
        self.sweeps.pop();
        if is_sparse(self.sweeps.len(), self.sweeps.capacity()) {
            self.sweeps.shrink_to(self.sweeps.capacity() / 2);
        }
        self.states[id].awaits_sweep = false;
        Some(id)
    }

    /// Frees whatever of a key no longer matters, or sets the time to look again.
    pub(super) fn tidy(&mut self, key: Id, shares: &mut Shares, competitors: usize, now: Nanos) {
        let (mut has_jobs, mut needed_until) = (false, 0);
        let (mut previous, mut next) = (None, self.states[key].first_flow);
        while let Some(id) = next {
            let flow = &self.flows[id];
            next = flow.next;
            if flow.jobs.front.is_some() {
                (has_jobs, previous) = (true, Some(id));
                continue;
            }
            // Forgetting a debt at once would favour a key that makes one call at a time. So it is
            // kept for as long as the others need to catch up.
            let to_catch_up = |debt| ((debt * (competitors + 1) as f64) as Nanos).max(SECOND);
            let debt = shares.debt(&flow.account, flow.priority);
            let until = flow.idle_since.saturating_add(debt.map_or(0, to_catch_up));
            if until > now {
                (needed_until, previous) = (needed_until.max(until), Some(id));
            } else {
                self.flows.remove(id);
                *self.link(key, previous) = next;
            }
        }

        let state = &mut self.states[key];
        if has_jobs || state.awaits_sweep || key == KEYLESS {
            return;
        }
        if needed_until <= now {
            needed_until = state.bounds.forgotten_at();
        }
        if needed_until > now {
            state.awaits_sweep = true;
            self.sweeps.push(Reverse((needed_until, key)));
        } else {
            self.open_breakers -= usize::from(state.bounds.is_breaker_open());
            self.ids.remove(&self.states.remove(key).key);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_sweeps_give_their_memory_back() {
        let mut keys = Keys::new(Limits::default());
        keys.sweeps.extend([Reverse((0, KEYLESS)); 5000]);
        while keys.next_to_sweep(0).is_some() {}
        assert!(!is_sparse(0, keys.sweeps.capacity()));
    }
}
