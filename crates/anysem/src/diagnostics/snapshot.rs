//! A copy of the records at one moment, sorted by resource.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;
use std::collections::HashMap;
use std::time::Instant;

use anysem_core::diagnostics::{Id, Kind, Owner, Record, Site, State, Status, with_records};

/// A holder or waiter.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) id: Id,
    /// Its resource's index in [`Snapshot::queues`].
    pub(super) queue: usize,
    pub(super) site: Site,
    pub(super) weight: usize,
    priority: i8,
    pub(super) age: Duration,
    pub(super) owner: Owner,
    inside: Vec<Id>,
    pub(super) is_job: bool,
}

/// A resource that has waiters.
#[derive(Debug, Clone)]
pub(super) struct Queue {
    pub(super) status: Status,
    /// How long it is since anyone took a permit.
    pub(super) stalled_for: Duration,
    /// Oldest first.
    pub(super) holders: Vec<Entry>,
    /// Oldest first.
    pub(super) granted: Vec<Entry>,
    /// By priority, then oldest first.
    pub(super) waiters: Vec<Entry>,
}

impl Queue {
    /// The permits that exist.
    pub(super) fn total(&self) -> usize {
        self.status.total.max(0).try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn in_use(&self) -> usize {
        let granted = self.granted.iter().filter(|_| !self.is_limiter());
        total_weight(self.holders.iter().chain(granted))
    }

    /// A limiter passes a waiter that is not polled, so its grants hold nobody up.
    pub(super) fn is_limiter(&self) -> bool {
        matches!(self.status.kind, Kind::Limiter | Kind::RateLimiter)
    }

    pub(super) fn is_lock(&self) -> bool {
        matches!(self.status.kind, Kind::Mutex | Kind::RwLock)
    }
}

pub(super) fn total_weight<'a>(entries: impl Iterator<Item = &'a Entry>) -> usize {
    entries.fold(0, |sum, entry| sum.saturating_add(entry.weight))
}

#[derive(Debug, Clone, Default)]
pub(super) struct Snapshot {
    pub(super) queues: Vec<Queue>,
    /// Short names for the tasks and threads, from 1.
    pub(super) owner_numbers: HashMap<Owner, usize>,
}

impl Snapshot {
    pub(super) fn take() -> Self {
        let mut snapshot = with_records(Self::of);
        for queue in &mut snapshot.queues {
            queue.holders.sort_by_key(|it| Reverse(it.age));
            queue.granted.sort_by_key(|it| Reverse(it.age));
            queue.waiters.sort_by_key(|it| Reverse(it.priority));
        }
        snapshot
    }

    fn of(records: &BTreeMap<Id, Record>) -> Self {
        let now = Instant::now();
        let mut snapshot = Self::default();
        let mut indices = HashMap::new();
        for waiter in records.values().filter(|it| it.state != State::Holding) {
            indices.entry(waiter.resource_address()).or_insert_with(|| {
                let status = waiter.resource_status();
                (!status.closed).then(|| snapshot.add_queue(status, now))
            });
        }
        for (&id, record) in records {
            if let Some(&Some(queue)) = indices.get(&record.resource_address()) {
                snapshot.add_entry(id, queue, record, now);
            }
        }
        snapshot
    }

    fn add_queue(&mut self, status: Status, now: Instant) -> usize {
        self.queues.push(Queue {
            stalled_for: status.taken_at.map_or(Duration::MAX, |at| now - at),
            status,
            holders: Vec::new(),
            granted: Vec::new(),
            waiters: Vec::new(),
        });
        self.queues.len() - 1
    }

    fn add_entry(&mut self, id: Id, queue: usize, record: &Record, now: Instant) {
        let next_number = self.owner_numbers.len() + 1;
        self.owner_numbers
            .entry(record.owner)
            .or_insert(next_number);
        let (list, since) = match record.state {
            State::Holding => (&mut self.queues[queue].holders, record.since),
            State::Granted { at } => (&mut self.queues[queue].granted, at),
            State::Waiting => (&mut self.queues[queue].waiters, record.since),
        };
        list.push(Entry {
            id,
            queue,
            site: record.site,
            weight: record.weight,
            priority: record.priority,
            age: now.saturating_duration_since(since),
            owner: record.owner,
            inside: record.inside.clone(),
            is_job: record.is_job,
        });
    }
}

/// Finds what a holder is itself waiting for.
#[derive(Default)]
pub(super) struct Waits<'a> {
    by_owner: HashMap<Owner, Vec<&'a Entry>>,
    by_job: HashMap<Id, Vec<&'a Entry>>,
}

impl<'a> Waits<'a> {
    pub(super) fn new(waiters: impl Iterator<Item = &'a Entry>) -> Self {
        let mut waits = Self::default();
        for waiter in waiters {
            if waiter.owner != Owner::Unknown {
                waits.by_owner.entry(waiter.owner).or_default().push(waiter);
            }
            for &job in &waiter.inside {
                waits.by_job.entry(job).or_default().push(waiter);
            }
        }
        waits
    }

    /// A wait that must probably end before `holder` lets go.
    ///
    /// What a job waits for is known. Any other holder is taken to be held up by what its task
    /// began to wait for afterwards, unless that is in a different job.
    pub(super) fn of(&self, holder: &Entry) -> Option<&'a Entry> {
        if holder.is_job {
            return self.by_job.get(&holder.id)?.first().copied();
        }
        let mut same_task = self.by_owner.get(&holder.owner)?.iter().copied();
        same_task.find(|wait| wait.age <= holder.age && wait.inside.starts_with(&holder.inside))
    }

    /// Any wait of the task that `entry` belongs to.
    pub(super) fn in_task_of(&self, entry: &Entry) -> Option<&'a Entry> {
        self.by_owner.get(&entry.owner)?.first().copied()
    }
}
