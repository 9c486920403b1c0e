//! What a scheduler keeps for its fleet.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::task::Waker;

use crate::limiter::demand::{Charges, Key, QuotaId};
use crate::limiter::fleet::{self, Note, Scope};
use crate::limiter::limits::Limits;
use crate::limiter::queue::Id;
use crate::lock::Lock;
use crate::rate::time::{NEVER, Nanos};

/// Where a scheduler that is dropped leaves its last notes.
#[derive(Clone)]
pub(crate) struct Farewell(Arc<Lock<Option<Vec<Note>>>>);

impl Farewell {
    pub(crate) fn take(&self) -> Option<Vec<Note>> {
        self.0.with(Option::take)
    }
}

impl Default for Farewell {
    fn default() -> Self {
        Self(Arc::new(Lock::new(None)))
    }
}

impl fmt::Debug for Farewell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Farewell")
    }
}

/// An ask that is under way. Its job may be gone by the time of the answer.
pub(super) struct Sent {
    pub(super) job: Id,
    pub(super) ticket: u64,
    pub(super) key: Key,
    pub(super) charges: Charges,
    pub(super) key_quotas: Vec<fleet::Quota>,
}

pub(crate) struct Fleet {
    /// As it was built, and as the store last said.
    pub(super) built: Limits,
    pub(super) limits: Limits,
    /// What `limits` was made from, unless this process has changed something since.
    pub(super) told: Option<fleet::Limits>,
    pub(super) secret: u128,
    pub(super) share_when_unreachable: Option<f64>,
    pub(crate) is_unreachable: bool,
    pub(super) has_left: bool,

    pub(super) notes: Vec<Note>,
    /// Grants whose start has yet to be reported. That can wait for another message, until `send_by`.
    pub(super) started: BTreeSet<u64>,
    /// What jobs have spent without grants.
    pub(super) spent: BTreeMap<Key, (fleet::Limits, BTreeMap<String, u32>)>,
    /// Where holds were lifted. If nothing is asked there, the process no longer waits.
    pub(super) lifted: BTreeSet<Scope>,
    /// Among the notes is one that changes the limits or the pause, so replies are out of date.
    pub(super) has_unsent_control: bool,
    pub(super) send_by: Nanos,
    pub(super) task: Option<Waker>,
    pub(super) sent: Vec<Sent>,
    /// The most jobs to ask for. It is small while the store denies most.
    pub(super) window: usize,

    /// Tickets count from 1, in the order in which they are sent.
    pub(super) next_ticket: u64,
    /// The grants before this ticket are lost.
    pub(super) valid_from: u64,
    pub(super) lease_ends_at: Nanos,
    pub(super) was_slow: bool,
    farewell: Farewell,
}

impl Fleet {
    pub(crate) fn new(
        built: &Limits,
        share_when_unreachable: Option<f64>,
        farewell: Farewell,
    ) -> Self {
        Self {
            built: built.clone(),
            limits: built.clone(),
            told: None,
            secret: 0,
            share_when_unreachable,
            is_unreachable: false,
            has_left: false,
            notes: Vec::new(),
            started: BTreeSet::new(),
            spent: BTreeMap::new(),
            lifted: BTreeSet::new(),
            has_unsent_control: false,
            send_by: NEVER,
            task: None,
            sent: Vec::new(),
            window: usize::MAX,
            next_ticket: 1,
            valid_from: 1,
            lease_ends_at: NEVER,
            was_slow: false,
            farewell,
        }
    }

    /// The limiter's limits, for their names.
    pub(crate) fn names(&self) -> &Limits {
        &self.limits
    }

    /// The name of each quota that a job with those key limits may be charged to.
    pub(super) fn quota_names<'a>(
        &'a self,
        of_key: &'a fleet::Limits,
    ) -> BTreeMap<&'a str, QuotaId> {
        let own = self.built.quotas.iter().chain(&self.limits.quotas);
        let of_key = of_key
            .quotas
            .iter()
            .map(|it| (&*it.name, QuotaId::of(&it.name)));
        let rate = (QuotaId::RATE_NAME, QuotaId::RATE);
        own.map(|it| (&*it.name, it.id))
            .chain(of_key)
            .chain([rate])
            .collect()
    }

    /// The charges that were set, by name.
    pub(super) fn named(&self, charges: &Charges, of_key: &fleet::Limits) -> Vec<(String, u32)> {
        if charges.is_default() {
            return Vec::new();
        }
        let names = self.quota_names(of_key).into_iter();
        names
            .filter_map(|(name, id)| Some((name.into(), charges.find(id)?)))
            .collect()
    }

    pub(super) fn is_valid(&self, ticket: u64, now: Nanos) -> bool {
        ticket >= self.valid_from && now < self.lease_ends_at
    }

    /// The part of each limit that may be used without the store now, if any.
    pub(super) fn share(&self) -> Option<f64> {
        self.share_when_unreachable.filter(|_| self.is_unreachable)
    }

    /// Takes out so many of the notes, oldest first.
    pub(super) fn take_notes(&mut self, most: usize) -> Vec<Note> {
        let mut notes = Vec::from_iter(
            core::mem::take(&mut self.started)
                .into_iter()
                .map(Note::Started),
        );
        for (key, (key_limits, tokens)) in core::iter::from_fn(|| self.spent.pop_first()).take(most)
        {
            let (key, tokens) = (key.into(), tokens.into_iter().collect());
            notes.push(Note::Spent {
                key,
                key_limits,
                tokens,
            });
        }
        notes.extend(self.notes.drain(..self.notes.len().min(most)));
        self.has_unsent_control &= !self.notes.is_empty();
        notes
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.notes.extend((!self.has_left).then_some(Note::Leave));
        let notes = self.take_notes(usize::MAX);
        self.farewell.0.with(|farewell| *farewell = Some(notes));
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }
}
