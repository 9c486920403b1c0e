//! Holding the list among interrupts: only inside a critical section, one waiter at a time.
//!
//! An interrupt cannot wait for the code that it interrupted, so it must never find the list held.

use core::sync::atomic::Ordering::Relaxed;

use super::list::Held;
use super::word::{EnqueueResult, QUEUED, Word};
use super::{Engine, State, Waiter, WakeHandle};
use crate::sync::in_critical_section;
use crate::unwind::on_unwind;

/// An interrupt that made a compare-and-swap fail has finished, so there is nobody to wait for.
pub(super) const SPINS_AFTER_COLLISION: u32 = 0;

/// Nobody finds the list held, so nothing is ever posted.
pub(super) struct Inbox;

impl Inbox {
    pub(super) const fn new() -> Self {
        Self
    }

    pub(super) fn arriving(&self) -> usize {
        0
    }
}

impl Engine {
    #[inline]
    fn with_list<R>(&self, work: impl FnOnce(&mut Held<'_>) -> R) -> R {
        // SAFETY: the critical section is the lock (I3). It may nest, but no `work` calls this.
        in_critical_section(|_| work(&mut unsafe { self.list.assume_held() }))
    }

    /// Queues `waiter`, unless it need not wait: then returns the outcome to settle it with.
    ///
    /// # Safety
    ///
    /// The waiter has just been set waiting, and once queued it keeps I4 even if this panics.
    #[inline]
    pub(super) unsafe fn link(&self, waiter: &Waiter) -> Option<State> {
        let outcome = self.with_list(|list| {
            if let EnqueueResult::Settled(outcome) = self.word.take_or_queue(waiter.weight(), 0) {
                return Some(outcome);
            }
            // SAFETY: the caller vouches for the waiter.
            unsafe { list.push(waiter.into()) };
            None
        });
        // It may have outranked a heavy head. Whoever adds or closes later sees `QUEUED` (I7).
        let word = self.word.peek();
        if outcome.is_none() && word.covers(1) {
            self.serve(word);
        }
        outcome
    }

    /// Calls [`Held::update_waiter`].
    ///
    /// # Safety
    ///
    /// The waiter was enqueued here and not removed, and the caller is its future.
    pub(crate) unsafe fn update_waiter(
        &self,
        waiter: &Waiter,
        replacement: Option<&mut WakeHandle>,
    ) {
        let someone_waits = self.with_list(|list| {
            // SAFETY: passed on to the caller.
            unsafe { list.update_waiter(waiter.into(), replacement) };
            self.update_queued(list)
        });
        if someone_waits {
            self.serve(self.word.peek());
        }
    }

    /// Clears `QUEUED` if nobody is left, and returns whether someone is.
    #[inline]
    fn update_queued(&self, list: &Held<'_>) -> bool {
        if list.len() == 0 {
            // Relaxed: it hands nothing to anyone.
            self.word.0.fetch_and(!QUEUED, Relaxed);
            return false;
        }
        true
    }

    /// Calls [`Held::settle_head_by`] and wakes the head. Returns whether it settled a waiter.
    pub(crate) fn settle_head_by(
        &self,
        decide: impl FnOnce(Option<&Waiter>) -> Option<State>,
    ) -> bool {
        let settled = self.with_list(|list| {
            let settled = list.settle_head_by(decide);
            self.update_queued(list);
            settled
        });
        settled.map(WakeHandle::wake).is_some()
    }

    /// Releases permits that came from the queue.
    #[inline]
    pub(crate) fn pass_on(&self, permits: usize) {
        self.add(permits);
    }

    /// Serves whoever is due, now that this caller has changed the word to `word` (I7).
    #[inline(never)]
    pub(super) fn serve(&self, mut word: Word) {
        while word.may_serve() {
            let Some(wake_handle) = self.with_list(|list| self.settle_head(list)) else {
                return;
            };
            on_unwind(|| wake_handle.wake(), || self.serve(self.word.peek()));
            word = self.word.peek();
        }
    }

    #[inline]
    fn settle_head(&self, list: &mut Held<'_>) -> Option<WakeHandle> {
        let mut word = self.word.peek();
        loop {
            let due = list.due(word)?;
            // Only another core can make this fail.
            if self.word.spend(&mut word, due.permits, list.len() > 1) {
                return list.settle_head(due.outcome);
            }
        }
    }

    /// Runs `look` on the list and serves whoever is due.
    pub(super) fn inspect_list(&self, look: impl FnOnce(&Held<'_>)) {
        self.with_list(|list| look(list));
        self.serve(self.word.peek());
    }
}
