//! The pool's books, kept under its lock.
//!
//! The semaphore decides who is next; the ledger decides whether they may start. That split is
//! what makes concurrent changes of the limit safe, although permits are added and removed after
//! the lock is released.
//!
//! 1. `running` grows only up to the capacity, checked under the lock at each start.
//! 2. `issued` is never less than the permits in existence: it rises before they are added and
//!    falls after they are forgotten. So `running <= issued`.
//! 3. After each change `issued` is at least the capacity. It is more only after the capacity has
//!    dropped, until enough permits have come back and not been reissued.

/// Where a piece of work stands with its pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Unknown to the pool.
    Outside,
    /// Unfinished, but not asking for a slot. It only keeps the pool from being idle.
    Resting,
    Queued,
    Running,
}

pub(super) struct Ledger {
    pub(super) limit: usize,
    pub(super) paused: bool,
    /// Slots in use.
    pub(super) running: usize,
    pub(super) queued: usize,
    resting: usize,
    pub(super) issued: usize,
    /// Whether somebody waits for the next idle moment.
    idle_watched: bool,
    /// Counts the idle moments that were watched for, so that a brief one is not missed.
    idle_moments: usize,
}

impl Ledger {
    pub(super) const fn new(limit: usize) -> Self {
        Self {
            limit,
            paused: false,
            running: 0,
            queued: 0,
            resting: 0,
            issued: limit,
            idle_watched: false,
            idle_moments: 0,
        }
    }

    /// How many slots may be in use right now.
    pub(super) fn capacity(&self) -> usize {
        if self.paused { 0 } else { self.limit }
    }

    #[inline]
    pub(super) fn shift(&mut self, from: Stage, to: Stage, slots: usize) {
        match from {
            Stage::Outside => {}
            Stage::Resting => self.resting -= 1,
            Stage::Queued => self.queued -= 1,
            Stage::Running => self.running -= slots,
        }
        match to {
            Stage::Outside => {}
            Stage::Resting => self.resting += 1,
            Stage::Queued => self.queued += 1,
            Stage::Running => self.running += slots,
        }
    }

    /// Restores invariant 3. The caller adds that many permits.
    pub(super) fn issue(&mut self) -> usize {
        let missing = self.capacity().saturating_sub(self.issued);
        self.issued += missing;
        missing
    }

    /// How many want a slot that is in use. A lowered limit or a pause wants them all.
    pub(super) fn claimants(&self) -> usize {
        if self.running > self.capacity() {
            usize::MAX
        } else {
            self.queued
        }
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.queued == 0 && self.resting == 0
    }

    /// `None` if idle now; otherwise a mark for [`Self::was_idle_since`].
    pub(super) fn watch_for_idle(&mut self) -> Option<usize> {
        if self.is_idle() {
            return None;
        }
        self.idle_watched = true;
        Some(self.idle_moments)
    }

    pub(super) fn was_idle_since(&self, mark: usize) -> bool {
        self.idle_moments != mark
    }

    /// Whether this is an idle moment that somebody must be told about.
    pub(super) fn note_idle(&mut self) -> bool {
        let tell = self.idle_watched && self.is_idle();
        if tell {
            self.idle_watched = false;
            self.idle_moments = self.idle_moments.wrapping_add(1);
        }
        tell
    }
}
