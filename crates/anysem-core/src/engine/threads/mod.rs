//! Holding the list among threads: whoever sets `OWNED` has it, and does the others' work too.
//!
//! A releaser that finds the list owned has already changed the word, and an acquirer posts its
//! waiter to the inbox. Either makes the owner's attempt to leave fail, so neither waits.

mod inbox;
#[cfg(all(test, feature = "std", not(loom)))]
mod tests;

use core::sync::atomic::Ordering::{Acquire, Release};

pub(super) use inbox::Inbox;

use super::list::Held;
use super::word::{EnqueueResult, QUEUED, Word};
use super::{Engine, State, Waiter, WakeHandle};
use crate::unwind::{Finally, on_unwind};
use inbox::{Node, NodeStack, UpdateRequest};

const OWNED: isize = 4;
const HAS_PENDING: isize = 8;

/// The pause after a failed compare-and-swap. See `back_off` for why.
pub(super) const SPINS_AFTER_COLLISION: u32 = 16;

impl Engine {
    /// Queues `waiter`, unless it need not wait: then returns the outcome to settle it with.
    ///
    /// # Safety
    ///
    /// The waiter has just been set waiting, and once queued it keeps I4 even if this panics.
    #[inline(always)]
    pub(super) unsafe fn link(&self, waiter: &Waiter) -> Option<State> {
        match self.word.take_or_queue(waiter.weight(), OWNED) {
            EnqueueResult::Settled(outcome) => return Some(outcome),
            // SAFETY: this thread has just set `OWNED`; the caller vouches for the waiter.
            EnqueueResult::Queued(word) => unsafe {
                let mut owner = Owner::new(self, word);
                owner.list.push(waiter.into());
                owner.leave();
            },
            // SAFETY: the caller vouches for the waiter.
            EnqueueResult::Busy => unsafe { self.link_via_inbox(waiter) },
        }
        None
    }

    /// # Safety
    ///
    /// As for `link`.
    #[cold]
    unsafe fn link_via_inbox(&self, waiter: &Waiter) {
        // `QUEUED` goes up before the waiter is posted: set afterwards, it could outlive a waiter
        // that was served at once. The count of arrivals keeps it up meanwhile (I2), and
        // `HAS_PENDING` stops an owner that has already read that count.
        self.inbox.announce();
        // Pairs with `drain_inbox`: publishes the count of arrivals.
        self.word.0.fetch_or(QUEUED | HAS_PENDING, Release);
        // SAFETY: the caller vouches for the waiter.
        unsafe { self.post(Node::Waiter(waiter.into())) };
    }

    /// Posts a node, and sees to it that an owner reads it.
    ///
    /// # Safety
    ///
    /// As for [`Inbox::push`].
    unsafe fn post(&self, node: Node) {
        // SAFETY: passed on to the caller.
        unsafe { self.inbox.push(node) };
        // Pairs with `drain_inbox`: publishes the push.
        let before = Word(self.word.0.fetch_or(HAS_PENDING | OWNED, Release));
        if !before.has(OWNED) {
            // SAFETY: this thread has just set `OWNED`. It has set `HAS_PENDING` too, so its first
            // step is `drain_inbox`, which pairs with the last owner's `try_unlock`.
            unsafe { Owner::new(self, before.with(HAS_PENDING | OWNED, true)) }.hand_off(None);
        } else {
            back_off();
        }
    }

    /// Calls [`Held::update_waiter`], or has the owner call it and waits until it has.
    ///
    /// # Safety
    ///
    /// The waiter was enqueued here and not removed, and the caller is its future.
    #[inline(always)]
    pub(crate) unsafe fn update_waiter(
        &self,
        waiter: &Waiter,
        replacement: Option<&mut WakeHandle>,
    ) {
        // Guessing the usual word is quicker than loading it.
        match self.try_own(Word(QUEUED)) {
            Some(mut owner) => {
                // SAFETY: the list was free, so if the waiter was posted it has been linked (I8).
                unsafe { owner.list.update_waiter(waiter.into(), replacement) };
                owner.leave();
            }
            // SAFETY: passed on to the caller.
            None => unsafe { self.update_via_inbox(waiter, replacement) },
        }
    }

    /// # Safety
    ///
    /// As for `update_waiter`.
    #[cold]
    unsafe fn update_via_inbox(&self, waiter: &Waiter, replacement: Option<&mut WakeHandle>) {
        // Unwinding from here would free a linked waiter, so a second panic makes it an abort.
        let thread = on_unwind(WakeHandle::this_thread, || {
            panic!("cannot cancel an acquire on a thread that has no handle")
        });
        // SAFETY: passed on to the caller.
        let request = unsafe { UpdateRequest::new(waiter, replacement, thread) };
        let _until_done = Finally(|| request.wait());
        // SAFETY: the guard keeps the request in place until it is settled.
        unsafe { self.post(Node::Request((&request).into())) };
    }

    /// Hands `permits` straight to the head if it wants just those, saving two atomic updates.
    #[inline(never)]
    pub(crate) fn pass_on(&self, permits: usize) {
        // No count, so no debt to repay first and nobody else to serve after.
        let mut word = Word(QUEUED);
        // Pairs with `try_unlock`.
        if !self.word.replace(&mut word, Word(QUEUED | OWNED), Acquire) {
            self.add(permits);
            if word.has(OWNED) {
                back_off();
            }
            return;
        }
        // SAFETY: this thread has just set `OWNED`.
        let mut owner = unsafe { Owner::new(self, word) };
        // The last waiter goes the long way, which clears `QUEUED` first (I2).
        if owner.list.len() < 2 || owner.list.head_weight() != Some(permits) {
            return owner.add_and_leave(permits);
        }
        let wake_handle = owner.list.settle_head(State::GRANTED);
        if !owner.try_unlock() {
            owner.hand_off(wake_handle);
        } else if let Some(wake_handle) = wake_handle {
            wake_handle.wake();
        }
    }

    /// Serves whoever is due, now that this thread has changed the word to `word` (I7).
    #[inline]
    pub(super) fn serve(&self, word: Word) {
        if let Some(owner) = self.own_to_serve(word) {
            owner.hand_off(None);
        }
    }

    /// Runs `look` on the list and serves whoever is due, unless another thread holds the list.
    pub(super) fn inspect_list(&self, look: impl FnOnce(&Held<'_>)) {
        if let Some(owner) = self.try_own(self.word.peek()) {
            look(&owner.list);
            owner.leave();
        }
    }

    /// Calls [`Held::settle_head_by`] and wakes the head, unless another thread holds the list.
    /// Returns whether to call again, because it settled a waiter or another thread had work for it.
    pub(crate) fn settle_head_by(
        &self,
        decide: impl FnOnce(Option<&Waiter>) -> Option<State>,
    ) -> bool {
        let tell_owner = |word: Word| word.has(OWNED).then(|| word.with(HAS_PENDING, true));
        let mut owner = loop {
            if let Some(owner) = self.try_own(Word(QUEUED)) {
                break owner;
            }
            // Pairs with `drain_inbox`: publishes whatever the caller has changed for `decide`.
            if self.word.update(Release, tell_owner).is_ok() {
                return false;
            }
        };
        let settled = owner.list.settle_head_by(decide);
        if owner.try_leave() {
            return settled.map(WakeHandle::wake).is_some();
        }
        owner.hand_off(settled);
        true
    }

    #[inline]
    fn own_to_serve(&self, word: Word) -> Option<Owner<'_>> {
        word.may_serve().then(|| self.try_own(word))?
    }

    #[inline]
    fn try_own(&self, mut word: Word) -> Option<Owner<'_>> {
        while !word.has(OWNED) {
            let owned = word.with(OWNED, true);
            // Pairs with `try_unlock`.
            if self.word.replace(&mut word, owned, Acquire) {
                // SAFETY: this thread has just set `OWNED`.
                return Some(unsafe { Owner::new(self, word) });
            }
        }
        None
    }
}

/// Pauses for a fixed moment after leaving work to the owner. Two threads that keep colliding pass
/// the word's cache line to and fro, which is slower than letting one of them get ahead.
#[cold]
fn back_off() {
    (0..64).for_each(|_| core::hint::spin_loop());
}

/// The thread that holds the list. After a `try_unlock` that succeeds, it must not use `list`.
#[must_use = "the list stays locked until the owner leaves"]
struct Owner<'a> {
    engine: &'a Engine,
    list: Held<'a>,
    /// The word as last seen. Every decision made on it is confirmed by a compare-and-swap.
    word: Word,
}

impl<'a> Owner<'a> {
    /// # Safety
    ///
    /// This thread has just set `OWNED`, which made `word`.
    #[inline]
    unsafe fn new(engine: &'a Engine, word: Word) -> Self {
        // SAFETY: `OWNED` is the lock (I3).
        let list = unsafe { engine.list.assume_held() };
        Self { engine, list, word }
    }

    /// Leaves the list, by way of a hand-off only if there is work.
    #[inline]
    fn leave(mut self) {
        if !self.try_leave() {
            self.hand_off(None);
        }
    }

    /// Leaves the list, unless there is work.
    #[inline]
    fn try_leave(&mut self) -> bool {
        !self.word.has(HAS_PENDING) && self.list.due(self.word).is_none() && self.try_unlock()
    }

    #[cold]
    fn add_and_leave(mut self, permits: usize) {
        let engine = self.engine;
        let added = engine.word.add(permits);
        self.word = added.unwrap_or(self.word);
        self.leave();
        if added.is_none() {
            engine.overflowed(permits);
        }
    }

    /// Whether more than `count` waiters are linked or on their way.
    #[inline]
    fn more_wait_than(&self, count: usize) -> bool {
        self.list.len() > count || self.engine.inbox.arriving() > 0
    }

    /// Clears `OWNED`, unless the word has changed (I7).
    #[inline]
    fn try_unlock(&mut self) -> bool {
        let next = self
            .word
            .with(OWNED, false)
            .with(QUEUED, self.more_wait_than(0));
        // Pairs with whatever sets `OWNED` next: publishes the list.
        self.engine.word.replace(&mut self.word, next, Release)
    }

    /// Settles and wakes the due waiters one by one, leaving the list for each wake (I9).
    /// `settled` is one that the caller has settled already.
    #[inline(never)]
    fn hand_off(mut self, mut settled: Option<WakeHandle>) {
        let engine = self.engine;
        loop {
            let more_are_due = self.work_and_unlock(&mut settled);
            let Some(wake_handle) = settled.take() else {
                return;
            };
            if !more_are_due {
                return wake_handle.wake();
            }
            on_unwind(|| wake_handle.wake(), || engine.serve(engine.word.peek()));
            match engine.own_to_serve(engine.word.peek()) {
                Some(owner) => self = owner,
                None => return,
            }
        }
    }

    /// Drains the inbox, fills `settled` if the head is due, and leaves. Returns whether more are.
    #[inline]
    fn work_and_unlock(mut self, settled: &mut Option<WakeHandle>) -> bool {
        let mut requests = NodeStack::default();
        let more_are_due = loop {
            if self.word.has(HAS_PENDING) {
                self.drain_inbox(&mut requests);
            }
            match self.list.due(self.word) {
                Some(due) if settled.is_none() => {
                    let others = self.more_wait_than(1);
                    if self.engine.word.spend(&mut self.word, due.permits, others) {
                        *settled = self.list.settle_head(due.outcome);
                    }
                }
                due if self.try_unlock() => break due.is_some(),
                _ => {}
            }
        };
        // After `QUEUED` is up to date (I2), and before any waker, which might wait for a sender.
        requests.dismiss();
        more_are_due
    }

    #[inline]
    fn drain_inbox(&mut self, requests: &mut NodeStack) {
        // Pairs with `link_via_inbox`, `post` and `settle_head_by`. Later nodes set the flag again (I8).
        self.word = Word(self.engine.word.0.fetch_and(!HAS_PENDING, Acquire) & !HAS_PENDING);
        self.engine.inbox.drain(&mut self.list, requests);
    }
}
