//! The hooks of a future or guard.

use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::Deref;
use core::panic::Location;
use core::task::Waker;
use std::borrow::Cow;
use std::time::Instant;

use super::registry::{Id, Owner, Record, Site, State, lock, registry};
use super::resource::Resource;
use crate::unwind::Finally;

std::thread_local! {
    /// The jobs that this thread is polling, outermost first.
    static JOBS: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

/// Keeps the record of one waiter or holder, and removes it when dropped.
#[derive(Debug)]
pub struct Trace {
    site: Site,
    id: Option<Id>,
}

impl Trace {
    /// A trace of the caller's line, with no record yet.
    #[track_caller]
    pub fn here() -> Self {
        Self {
            site: Location::caller(),
            id: None,
        }
    }

    /// Another trace of the same line, with no record yet.
    pub fn fork(&self) -> Self {
        Self {
            site: self.site,
            id: None,
        }
    }

    /// Records a task that waits. Call it at every poll, and wait with the waker that it returns,
    /// which notes the grant.
    pub fn waiting<'w>(
        &mut self,
        resource: &Resource,
        weight: usize,
        priority: i8,
        waker: &'w Waker,
    ) -> impl Deref<Target = Waker> + use<'w> {
        self.record(resource, State::Waiting, weight, priority, Some(waker));
        self.id.map_or(Cow::Borrowed(waker), |id| {
            let waker = waker.clone();
            Cow::Owned(Arc::new(NoteGrant { id, waker }).into())
        })
    }

    /// Records that this thread waits.
    pub fn blocking(&mut self, resource: &Resource, weight: usize, priority: i8) {
        self.record(resource, State::Waiting, weight, priority, None);
    }

    /// Records a holder: the task of `waker`, or else this thread.
    pub fn holding(&mut self, resource: &Resource, weight: usize, waker: Option<&Waker>) {
        self.record(resource, State::Holding, weight, 0, waker);
        if weight > 0 {
            resource.update(|status| status.taken_at = Some(Instant::now()));
        }
    }

    fn record(
        &mut self,
        resource: &Resource,
        state: State,
        weight: usize,
        priority: i8,
        waker: Option<&Waker>,
    ) {
        let Some(status) = resource.status() else {
            return;
        };
        let mut new = Record {
            resource: Arc::clone(status),
            site: self.site,
            weight,
            priority,
            state,
            since: Instant::now(),
            owner: owner(waker),
            // A destructor of another thread-local may take a permit after this one is gone.
            inside: (JOBS.try_with(|jobs| jobs.borrow().clone())).unwrap_or_default(),
            is_job: false,
        };
        let mut registry = registry();
        match self.id.and_then(|id| registry.records.get_mut(&id)) {
            // Polled again: it keeps its place and its age.
            Some(old) if old.state != State::Holding && state == State::Waiting => {
                new.since = old.since;
                *old = new;
            }
            Some(old) => *old = new,
            None => self.id = Some(registry.insert(new)),
        }
    }

    /// Polls the job that this holder runs, so that what the job waits for is known as its own.
    pub fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R {
        let Some(id) = self.id else {
            return poll();
        };
        self.update(|record| (record.is_job, record.owner) = (true, owner(Some(waker))));
        _ = JOBS.try_with(|jobs| jobs.borrow_mut().push(id));
        let _leave = Finally(|| _ = JOBS.try_with(|jobs| jobs.borrow_mut().pop()));
        poll()
    }

    /// Moves the record to a new trace.
    pub fn take(&mut self) -> Self {
        Self {
            site: self.site,
            id: self.id.take(),
        }
    }

    /// Removes the record.
    pub fn clear(&mut self) {
        self.remove();
    }

    /// Removes the record of a holder whose permits cease to exist.
    pub fn forget(&mut self) {
        if let Some(record) = self.remove() {
            let mut status = lock(&record.resource);
            status.total -= record.weight as i128;
            status.forgotten_at = Some(record.site);
        }
    }

    /// Moves `weight` of this holder's permits to a new trace.
    pub fn split(&mut self, weight: usize) -> Self {
        let part = self.update(|record| {
            record.weight -= weight;
            Record {
                weight,
                ..record.clone()
            }
        });
        Self {
            site: self.site,
            id: part.map(|part| registry().insert(part)),
        }
    }

    /// Adds the permits of another holder to this one's.
    pub fn merge(&mut self, mut other: Self) {
        if let Some(other) = other.remove() {
            self.update(|record| record.weight += other.weight);
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut Record) -> R) -> Option<R> {
        let id = self.id?;
        registry().records.get_mut(&id).map(change)
    }

    fn remove(&mut self) -> Option<Record> {
        let id = self.id.take()?;
        registry().records.remove(&id)
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.clear();
    }
}

fn owner(waker: Option<&Waker>) -> Owner {
    // Not the vtable, which may differ between a waker and its clone.
    match waker.map(|waker| waker.data().addr()) {
        Some(0) => Owner::Unknown,
        Some(address) => Owner::Task(address),
        None => Owner::Thread(std::thread::current().id()),
    }
}

/// A waker that marks its waiter as granted, then wakes the task.
struct NoteGrant {
    id: Id,
    waker: Waker,
}

impl Wake for NoteGrant {
    fn wake(self: Arc<Self>) {
        if let Some(record) = registry().records.get_mut(&self.id) {
            // The wake may come after the acquire has finished.
            if record.state == State::Waiting {
                record.state = State::Granted { at: Instant::now() };
            }
        }
        self.waker.wake_by_ref();
    }
}
