//! The hooks of something that can be waited for.

use alloc::sync::Arc;
use core::panic::Location;
use std::sync::{Mutex, OnceLock};

use super::registry::{Site, Status, lock};
use crate::diagnostics::Kind;

/// Stands for one semaphore, lock, pool or limiter in the records.
#[derive(Debug)]
pub struct Resource {
    kind: Kind,
    made_at: Site,
    first_total: usize,
    /// Made on first use, because the constructors are `const`.
    status: OnceLock<Arc<Mutex<Status>>>,
}

impl Resource {
    /// A resource of `total` permits or slots, made at the caller's line.
    #[track_caller]
    pub const fn new(kind: Kind, total: usize) -> Self {
        Self {
            kind,
            made_at: Location::caller(),
            first_total: total,
            status: OnceLock::new(),
        }
    }

    /// Changes the kind of a resource that has not been used yet.
    pub const fn set_kind(&mut self, kind: Kind) {
        self.kind = kind;
    }

    /// Another resource of the same kind, first size and line.
    pub fn fork(&self) -> Self {
        Self {
            status: OnceLock::new(),
            ..*self
        }
    }

    /// Notes that `permits` more exist.
    pub fn add(&self, permits: usize) {
        self.update(|status| status.total += permits as i128);
    }

    /// Notes that `permits` fewer exist.
    pub fn remove(&self, permits: usize) {
        self.update(|status| status.total -= permits as i128);
    }

    /// Notes a new limit.
    pub fn set_total(&self, total: usize) {
        self.update(|status| status.total = total as i128);
    }

    /// Notes a pause, or its end.
    pub fn set_paused(&self, paused: bool) {
        self.update(|status| status.paused = paused);
    }

    /// Notes that nobody can wait any longer.
    pub fn close(&self) {
        self.update(|status| status.closed = true);
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        if let Some(status) = self.status() {
            change(&mut lock(status));
        }
    }

    /// `None` for a resource that is not recorded.
    pub(super) fn status(&self) -> Option<&Arc<Mutex<Status>>> {
        let new = || Status {
            kind: self.kind,
            made_at: self.made_at,
            total: self.first_total as i128,
            paused: false,
            closed: false,
            taken_at: None,
            forgotten_at: None,
        };
        (self.kind != Kind::Internal).then(|| self.status.get_or_init(|| Arc::new(new().into())))
    }
}

/// The record of a wait that was leaked outlives the resource.
impl Drop for Resource {
    fn drop(&mut self) {
        if let Some(status) = self.status.get() {
            lock(status).closed = true;
        }
    }
}
