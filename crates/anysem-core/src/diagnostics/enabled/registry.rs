//! The records of every holder and waiter in the process.
//!
//! They are copies and point at no semaphore or future, so `mem::forget` cannot make them dangle.
#![allow(missing_docs, reason = "only `anysem` reads these")]

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::Instant;

use crate::diagnostics::Kind;

/// A place in the user's source.
pub type Site = &'static Location<'static>;

/// Names a record. Later records have higher ids.
pub type Id = u64;

/// What is known about a semaphore, lock, pool or limiter.
#[derive(Debug, Clone)]
pub struct Status {
    pub kind: Kind,
    pub made_at: Site,
    /// The permits that exist, free or not. Negative if more were removed than there were.
    pub total: i128,
    pub paused: bool,
    /// Or dropped.
    pub closed: bool,
    /// When permits were last taken.
    pub taken_at: Option<Instant>,
    /// Where the permit that was forgotten last had been taken.
    pub forgotten_at: Option<Site>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Holding,
    Waiting,
    /// Woken for its turn, and not polled since.
    Granted {
        at: Instant,
    },
}

/// Who took or asked for a permit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    /// The address in the task's waker.
    Task(usize),
    Thread(ThreadId),
    /// A waker that holds no address, such as `Waker::noop`.
    Unknown,
}

/// One holder or waiter.
#[derive(Debug, Clone)]
pub struct Record {
    pub(super) resource: Arc<Mutex<Status>>,
    pub site: Site,
    pub weight: usize,
    pub priority: i8,
    pub state: State,
    /// When it began to hold or to wait.
    pub since: Instant,
    pub owner: Owner,
    /// The records of the pool or limiter jobs that it is a part of, outermost first.
    pub inside: Vec<Id>,
    /// Whether it holds a slot for a job that anysem polls.
    pub is_job: bool,
}

impl Record {
    /// Tells its resource from the others that have records.
    pub fn resource_address(&self) -> usize {
        Arc::as_ptr(&self.resource).addr()
    }

    pub fn resource_status(&self) -> Status {
        lock(&self.resource).clone()
    }
}

/// Shows `look` every record, at one moment. It must not use a semaphore.
pub fn with_records<R>(look: impl FnOnce(&BTreeMap<Id, Record>) -> R) -> R {
    look(&registry().records)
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
