//! The records of every holder and waiter in the process.
//!
//! They are copies and point at no semaphore or future, so `mem::forget` cannot make them dangle.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::Instant;

use crate::diagnostics::Kind;

/// A place in the user's source.
pub(super) type Site = &'static Location<'static>;

/// Names a record. Later records have higher ids.
pub(super) type Id = u64;

/// What is known about a semaphore, lock, pool or limiter.
#[derive(Debug, Clone)]
pub(super) struct Status {
    pub(super) kind: Kind,
    pub(super) made_at: Site,
    /// The permits that exist, free or not. Negative if more were removed than there were.
    pub(super) total: isize,
    pub(super) paused: bool,
    pub(super) closed: bool,
    /// Where the permit that was forgotten last had been taken.
    pub(super) forgotten_at: Option<Site>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Holding,
    Waiting,
    /// Woken for its turn, and not polled since.
    Granted {
        at: Instant,
    },
}

/// Who took or asked for a permit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    /// The address in the task's waker.
    Task(usize),
    Thread(ThreadId),
    /// A waker that holds no address, such as `Waker::noop`.
    Unknown,
}

/// One holder or waiter.
#[derive(Debug, Clone)]
pub(super) struct Record {
    pub(super) resource: Arc<Mutex<Status>>,
    pub(super) site: Site,
    pub(super) weight: usize,
    pub(super) priority: i8,
    pub(super) state: State,
    /// When it began to hold or to wait.
    pub(super) since: Instant,
    pub(super) owner: Owner,
    /// The records of the pool or limiter jobs that it is a part of, outermost first.
    pub(super) inside: Vec<Id>,
    /// Whether it holds a slot for a job that anysem polls.
    pub(super) is_job: bool,
}

pub(super) struct Registry {
    pub(super) records: BTreeMap<Id, Record>,
    next_id: Id,
}

impl Registry {
    pub(super) fn insert(&mut self, record: Record) -> Id {
        self.next_id += 1;
        self.records.insert(self.next_id, record);
        self.next_id
    }
}

/// One lock for all resources, so that a report sees one moment. A `Status` is locked after it.
pub(super) fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        records: BTreeMap::new(),
        next_id: 0,
    });
    lock(&REGISTRY)
}

/// No waker or other code of the user's runs under these locks, so poison would mean nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
