//! The keys, in each of the orders that the scheduler asks about. Every change is O(log keys).

use alloc::collections::{BTreeMap, BTreeSet};
use core::cmp::Reverse;
use core::time::Duration;

use super::fairness::Service;
use super::key::{Among, KeyState};
use super::slab::Id;
use super::{KEYLESS, Scheduler};
use crate::limiter::demand::{Key, RATE};
use crate::rate::Meter;

/// A job's claim to go next. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    priority: Reverse<i8>,
    service: Service,
    number: u64,
    job: Id,
}

/// The least is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Importance {
    priority: i8,
    key_has_queued: Reverse<usize>,
    number: u64,
    job: Id,
}

/// One key's entries in the [`Index`].
#[derive(Clone, Copy, Default)]
pub(super) struct Listing {
    next: Option<Rank>,
    next_free: Option<Rank>,
    victim: Option<Importance>,
    due: Option<(Duration, Id)>,
    forget: Option<(Duration, Id)>,
}

#[derive(Default)]
pub(super) struct Index {
    pub(super) by_key: BTreeMap<Key, Id>,
    /// Each key's next job, if the key's own bounds allow it.
    next: BTreeSet<Rank>,
    next_free: BTreeSet<Rank>,
    victims: BTreeSet<Importance>,
    /// Keys whose next job waits for their own rate.
    due: BTreeSet<(Duration, Id)>,
    /// When to look whether a key has no jobs and its rate's history has stopped mattering.
    forget: BTreeSet<(Duration, Id)>,
}

impl Index {
    #[inline]
    fn relist(&mut self, old: &mut Listing, new: Listing) {
        #[inline]
        fn replace<T: Ord + Copy>(set: &mut BTreeSet<T>, old: &mut Option<T>, new: Option<T>) {
            if *old != new {
                if let Some(old) = core::mem::replace(old, new) {
                    set.remove(&old);
                }
                set.extend(new);
            }
        }
        replace(&mut self.next, &mut old.next, new.next);
        replace(&mut self.next_free, &mut old.next_free, new.next_free);
        replace(&mut self.victims, &mut old.victim, new.victim);
        replace(&mut self.due, &mut old.due, new.due);
        replace(&mut self.forget, &mut old.forget, new.forget);
    }
}

/// How often the first key's service is brought up to date before it goes next regardless.
const MAX_REFRESHES: usize = 4;

impl Scheduler {
    /// The state of `key`, made if there is none. The caller ends with [`Self::reindex`].
    #[inline]
    pub(super) fn key_id(&mut self, key: Key) -> Id {
        if key == Key::NONE {
            return KEYLESS;
        }
        self.find_or_add_key(key)
    }

    fn find_or_add_key(&mut self, key: Key) -> Id {
        if !self.uses_keys {
            (self.uses_keys, self.observes_attempts) = (true, true);
            self.steady_until = Duration::ZERO;
            let keyless = &mut self.keys[KEYLESS];
            (keyless.queued, keyless.queued_cost) = (self.queued, self.quotas.wanted(RATE).queued);
            self.reindex(KEYLESS);
        }
        *self.index.by_key.entry(key).or_insert_with(|| {
            let meter = self.bounds.rate_per_key.map(Meter::new);
            self.keys.insert(KeyState::new(key, meter))
        })
    }

    /// How many jobs of `key` wait.
    pub(super) fn queued_with(&self, key: &KeyState) -> usize {
        match self.uses_keys {
            true => key.queued,
            false => self.queued,
        }
    }

    /// The job that goes next, leaving out those that their own key holds back.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Id> {
        if !self.uses_keys {
            return self.keys[KEYLESS].first(&self.waiters, Among::All);
        }
        // The exact order matters only when a job can start.
        if self.has_slots(1) {
            self.refresh_first_ranks();
        }
        self.index.next.first().map(|rank| rank.job)
    }

    /// A key is ranked by its service when it last changed. Its running jobs have added more.
    fn refresh_first_ranks(&mut self) {
        for _ in 0..MAX_REFRESHES.min(self.index.next.len().saturating_sub(1) * 2) {
            let Some(&first) = self.index.next.first() else {
                return;
            };
            let key = self.waiters[first.job].key;
            let account = &mut self.keys[key].flow(first.priority.0).account;
            if self.fairness.rank(account) == first.service {
                return;
            }
            self.reindex(key);
        }
    }

    /// The same among the jobs that are charged nothing.
    pub(super) fn next_free(&self) -> Option<Id> {
        if !self.uses_keys {
            return self.keys[KEYLESS].first(&self.waiters, Among::Free);
        }
        self.index.next_free.first().map(|rank| rank.job)
    }

    pub(super) fn least_important(&self) -> Option<Id> {
        self.index.victims.first().map(|victim| victim.job)
    }

    /// The first job to come due by its key's rate, and when.
    pub(super) fn first_due_by_key(&self) -> Option<(Duration, Id)> {
        let &(due, key) = self.index.due.first()?;
        Some((due, self.keys[key].first(&self.waiters, Among::All)?))
    }

    /// Lets in the keys whose rate has come due, and drops those that no longer matter.
    pub(super) fn age_keys(&mut self) {
        let now = self.now;
        while let Some(&(due, key)) = self.index.due.first().filter(|(at, _)| *at <= now) {
            // No timer is set while slots are short, and time lost to that is not made up for.
            let timer_was_set = self.timers.due.is_some_and(|(timer, _)| timer <= due);
            self.keys[key].came_due_at = timer_was_set.then_some(now);
            self.reindex(key);
        }
        while let Some(&(_, key)) = self.index.forget.first().filter(|(at, _)| *at <= now) {
            self.reindex(key);
        }
    }

    /// Brings a key's entries up to date after any change to it. It may remove the key.
    #[inline]
    pub(super) fn reindex(&mut self, id: Id) {
        if self.uses_keys {
            self.reindex_now(id);
        }
    }

    fn reindex_now(&mut self, id: Id) {
        let mut listing = self.listing_of_jobs(id);
        let key = &mut self.keys[id];
        let is_unused = !key.has_jobs() && id != KEYLESS;
        // An entry that is too early costs one more look. Moving it at each start would cost more.
        listing.forget = key.listing.forget.filter(|(at, _)| *at > self.now);
        if is_unused && listing.forget.is_none() {
            let forgotten_at = key.meter.as_ref().map(|meter| meter.forgotten_at());
            listing.forget = forgotten_at.filter(|at| *at > self.now).map(|at| (at, id));
        }
        self.index.relist(&mut key.listing, listing);
        if is_unused && listing.forget.is_none() {
            self.index.by_key.remove(&key.key);
            self.keys.remove(id);
        }
    }

    fn listing_of_jobs(&mut self, id: Id) -> Listing {
        let (key, waiters) = (&mut self.keys[id], &self.waiters);
        let mut listing = Listing::default();
        let Some(first) = key.first(waiters, Among::All) else {
            return listing;
        };
        if self.bounds.evicts {
            listing.victim = key.least_important(waiters).map(|job| Importance {
                priority: waiters[job].demand.priority,
                key_has_queued: Reverse(key.queued),
                number: waiters[job].number,
                job,
            });
        }

        let limit = self.bounds.limit_per_key;
        let has_slots = |job: &Id| key.has_slots(waiters[*job].demand.weight, limit);
        let free = key.first(waiters, Among::Free).filter(has_slots);
        let cost = waiters[first].demand.cost();
        let due = key.due(cost);
        let next = if due > self.now {
            listing.due = Some((due, id));
            free
        } else if key.has_tokens_beside_offers(cost, self.now) {
            Some(first).filter(has_slots)
        } else {
            free
        };
        let Some(next) = next else {
            return listing;
        };

        let priority = waiters[next].demand.priority;
        if (key.listing.next).is_none_or(|rank| rank.priority.0 != priority) {
            let account = &mut key.flow(priority).account;
            self.fairness.forget_lag(account, priority);
        }
        let mut rank = |job: Id| {
            let priority = waiters[job].demand.priority;
            Rank {
                priority: Reverse(priority),
                service: self.fairness.rank(&mut key.flow(priority).account),
                number: waiters[job].number,
                job,
            }
        };
        (listing.next, listing.next_free) = (Some(rank(next)), free.map(&mut rank));
        listing
    }
}
