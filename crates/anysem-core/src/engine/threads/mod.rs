//! Holding the list among threads: whoever sets `OWNED` has it, and does the others' work too.
//!
//! A releaser that finds the list owned has already changed the word, and an acquirer posts its
//! waiter to the inbox. Either makes the owner's attempt to leave fail, so neither waits.

mod inbox;
mod sleeper;
#[cfg(all(test, feature = "std", not(loom)))]
mod tests;

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Release};

pub(super) use inbox::Inbox;
pub(crate) use sleeper::Sleeper;

use super::list::Held;
use super::word::{Entry, QUEUED, Word};
use super::{Engine, State, Waiter, overflowed};
use crate::unwind::{Finally, on_unwind};
use inbox::{Chain, Errand};

const OWNED: isize = 4;
const MAIL: isize = 8;

impl Engine {
    /// Queues `waiter`, unless it need not wait: then returns its outcome, for the caller to settle.
    ///
    /// # Safety
    ///
    /// The waiter has just been armed, and once queued it keeps I4 even if this panics.
    #[inline(always)]
    pub(super) unsafe fn link(&self, waiter: &Waiter) -> Option<State> {
        match self.word.take_or_queue(waiter.weight, OWNED) {
            Entry::Settled(outcome) => return Some(outcome),
            // SAFETY: this thread has just set `OWNED`; the caller vouches for the waiter.
            Entry::Queued(word) => unsafe {
                let mut owner = Owner::new(self, word);
                owner.list.push(waiter.into());
                owner.leave();
            },
            // SAFETY: the caller vouches for the waiter.
            Entry::Busy => unsafe { self.link_by_mail(waiter) },
        }
        None
    }

    /// # Safety
    ///
    /// As for `link`.
    #[cold]
    unsafe fn link_by_mail(&self, waiter: &Waiter) {
        // `QUEUED` goes up before the waiter is posted: set afterwards, it could outlive a waiter
        // that was served at once. The count of arrivals keeps it up meanwhile (I2), and `MAIL`
        // stops an owner that has already read that count.
        self.inbox.announce();
        // Pairs with `read_mail`: publishes the count of arrivals.
        self.word.0.fetch_or(QUEUED | MAIL, Release);
        // SAFETY: the caller vouches for the waiter.
        unsafe { self.post(waiter.into()) };
    }

    /// Posts a letter, and sees to it that an owner reads it.
    ///
    /// # Safety
    ///
    /// As for [`Inbox::push`].
    unsafe fn post(&self, letter: NonNull<Waiter>) {
        // SAFETY: passed on to the caller.
        unsafe { self.inbox.push(letter) };
        // Pairs with `read_mail`: publishes the push.
        let before = Word(self.word.0.fetch_or(MAIL | OWNED, Release));
        if !before.has(OWNED) {
            // SAFETY: this thread has just set `OWNED`. It has set `MAIL` too, so its first step is
            // `read_mail`, which pairs with the last owner's `give_up`.
            unsafe { Owner::new(self, before.with(MAIL | OWNED, true)) }.hand_off(None);
        } else {
            step_aside();
        }
    }

    /// Calls [`Held::amend`], and parks if another thread must do it.
    ///
    /// # Safety
    ///
    /// The waiter was enqueued here and not removed, and the caller is its future.
    #[inline(always)]
    pub(crate) unsafe fn amend(&self, waiter: &Waiter, spare: Option<&mut Sleeper>) {
        // Guessing the usual word is quicker than loading it.
        match self.try_own(Word(QUEUED)) {
            Some(mut owner) => {
                // SAFETY: the list was free, so if the waiter was posted it has been linked (I8).
                unsafe { owner.list.amend(waiter.into(), spare) };
                owner.leave();
            }
            // SAFETY: passed on to the caller.
            None => unsafe { self.amend_by_mail(waiter, spare) },
        }
    }

    /// # Safety
    ///
    /// As for `amend`.
    #[cold]
    unsafe fn amend_by_mail(&self, waiter: &Waiter, spare: Option<&mut Sleeper>) {
        // Unwinding from here would free a linked waiter, so a second panic makes it an abort.
        let thread = on_unwind(Sleeper::this_thread, || {
            panic!("cannot cancel an acquire on a thread that has no handle")
        });
        // SAFETY: passed on to the caller.
        let errand = unsafe { Errand::new(waiter, spare, thread) };
        let _until_done = Finally(|| errand.wait());
        // SAFETY: the guard keeps the errand in place until it is settled.
        unsafe { self.post(errand.as_letter()) };
    }

    /// Hands `permits` straight to the head if it wants just those, saving two atomic updates.
    #[inline(never)]
    pub(crate) fn pass_on(&self, permits: usize) {
        // No count, so no debt to repay first and nobody else to serve after.
        let mut word = Word(QUEUED);
        // Pairs with `give_up`.
        if !self.word.replace(&mut word, Word(QUEUED | OWNED), Acquire) {
            self.add(permits);
            if word.has(OWNED) {
                step_aside();
            }
            return;
        }
        // SAFETY: this thread has just set `OWNED`.
        let mut owner = unsafe { Owner::new(self, word) };
        // The last waiter goes the long way, which clears `QUEUED` first (I2).
        if owner.list.len() < 2 || owner.list.head_weight() != Some(permits) {
            return owner.add_and_leave(permits);
        }
        let sleeper = owner.list.settle_head(State::GRANTED);
        if !owner.give_up() {
            owner.hand_off(sleeper);
        } else if let Some(sleeper) = sleeper {
            sleeper.wake();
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
    pub(super) fn visit(&self, look: impl FnOnce(&Held<'_>)) {
        if let Some(owner) = self.try_own(self.word.peek()) {
            look(&owner.list);
            owner.leave();
        }
    }

    #[inline]
    fn own_to_serve(&self, word: Word) -> Option<Owner<'_>> {
        word.may_serve().then(|| self.try_own(word))?
    }

    #[inline]
    fn try_own(&self, mut word: Word) -> Option<Owner<'_>> {
        while !word.has(OWNED) {
            let owned = word.with(OWNED, true);
            // Pairs with `give_up`.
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
fn step_aside() {
    (0..64).for_each(|_| core::hint::spin_loop());
}

/// The thread that holds the list. After a `give_up` that succeeds, it must not use `list`.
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
        if self.word.has(MAIL) || self.list.due(self.word).is_some() || !self.give_up() {
            self.hand_off(None);
        }
    }

    #[cold]
    fn add_and_leave(mut self, permits: usize) {
        let added = self.engine.word.add(permits);
        self.word = added.unwrap_or(self.word);
        self.leave();
        if added.is_none() {
            overflowed();
        }
    }

    /// Whether more than `count` waiters are linked or on their way.
    #[inline]
    fn more_wait_than(&self, count: usize) -> bool {
        self.list.len() > count || self.engine.inbox.arriving() > 0
    }

    /// Clears `OWNED`, unless the word has changed (I7).
    #[inline]
    fn give_up(&mut self) -> bool {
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
    fn hand_off(mut self, mut settled: Option<Sleeper>) {
        let engine = self.engine;
        loop {
            let more_are_due = self.work_and_give_up(&mut settled);
            let Some(sleeper) = settled.take() else {
                return;
            };
            if !more_are_due {
                return sleeper.wake();
            }
            on_unwind(|| sleeper.wake(), || engine.serve(engine.word.peek()));
            match engine.own_to_serve(engine.word.peek()) {
                Some(owner) => self = owner,
                None => return,
            }
        }
    }

    /// Reads the mail, fills `settled` if the head is due, and leaves. Returns whether more are.
    #[inline]
    fn work_and_give_up(mut self, settled: &mut Option<Sleeper>) -> bool {
        let mut errands = Chain::default();
        let more_are_due = loop {
            if self.word.has(MAIL) {
                self.read_mail(&mut errands);
            }
            match self.list.due(self.word) {
                Some(due) if settled.is_none() => {
                    let others = self.more_wait_than(1);
                    if self.engine.word.spend(&mut self.word, due.permits, others) {
                        *settled = self.list.settle_head(due.outcome);
                    }
                }
                due if self.give_up() => break due.is_some(),
                _ => {}
            }
        };
        // After `QUEUED` is up to date (I2), and before any waker, which might wait for a sender.
        errands.dismiss();
        more_are_due
    }

    #[inline]
    fn read_mail(&mut self, errands: &mut Chain) {
        // Pairs with `link_by_mail` and `post`. Later letters set the flag again (I8).
        self.word = Word(self.engine.word.0.fetch_and(!MAIL, Acquire) & !MAIL);
        self.engine.inbox.deliver(&mut self.list, errands);
    }
}
