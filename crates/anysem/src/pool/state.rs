//! The pool's counts, kept under its lock.
//!
//! The semaphore decides who is next, and this state decides whether they may start. That split
//! makes concurrent changes of the limit safe, although permits are added and removed after the
//! lock is released.
//!
//! 1. `running` grows only up to the capacity, checked under the lock at each start.
//! 2. `permits` is never less than the permits in existence: it rises before they are added and
//!    falls after they are forgotten. So `running <= permits`.
//! 3. After each change `permits` is at least the capacity. It is more only after the capacity has
//!    dropped, until enough permits have come back and not been replaced.

use crate::notify::Idleness;

/// Which of the pool's counts a piece of work is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Unregistered,
    /// Not asking for a slot. It only keeps the pool from being idle.
    Unfinished,
    Queued,
    /// It has used up one permit of the semaphore.
    Running,
}

#[derive(Clone)]
pub(super) struct PoolState {
    pub(super) limit: usize,
    pub(super) paused: bool,
    pub(super) running: usize,
    pub(super) queued: usize,
    pub(super) unfinished: usize,
    pub(super) permits: usize,
    pub(super) idleness: Idleness,
}

impl PoolState {
    pub(super) const fn new(limit: usize) -> Self {
        Self {
            limit,
            paused: false,
            running: 0,
            queued: 0,
            unfinished: 0,
            permits: limit,
            idleness: Idleness::new(),
        }
    }

    /// How many slots may be in use right now.
    pub(super) fn capacity(&self) -> usize {
        if self.paused { 0 } else { self.limit }
    }

    #[inline]
    pub(super) fn change_stage(&mut self, stage: &mut Stage, to: Stage) {
        match core::mem::replace(stage, to) {
            Stage::Unregistered => {}
            Stage::Unfinished => self.unfinished -= 1,
            Stage::Queued => self.queued -= 1,
            Stage::Running => {
                self.running -= 1;
                self.permits -= 1;
            }
        }
        match to {
            Stage::Unregistered => {}
            Stage::Unfinished => self.unfinished += 1,
            Stage::Queued => self.queued += 1,
            Stage::Running => self.running += 1,
        }
    }

    /// Restores invariant 3. The caller adds that many permits to the semaphore.
    pub(super) fn replenish(&mut self) -> usize {
        let missing = self.capacity().saturating_sub(self.permits);
        self.permits += missing;
        missing
    }

    /// How many of the slots in use are wanted back. A lowered limit or a pause wants them all.
    pub(super) fn demand(&self) -> usize {
        if self.running > self.capacity() {
            usize::MAX
        } else {
            self.queued
        }
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.queued == 0 && self.unfinished == 0
    }

    /// See [`Idleness::watch`].
    pub(super) fn watch_for_idle(&mut self) -> Option<usize> {
        self.idleness.watch(self.is_idle())
    }

    /// Whether this is an idle moment that somebody must be told about.
    pub(super) fn note_idle(&mut self) -> bool {
        self.idleness.note(self.is_idle())
    }
}
