//! The state word: the count of permits and the flags, and every atomic operation on them.
//!
//! The word is only ever written by read-modify-writes, so an `Acquire` operation pairs with every
//! earlier `Release` one. Operations that only decide what to try next are `Relaxed`.

use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use super::State;
use crate::sync::atomic::AtomicIsize;
use crate::sync::const_unless_loom;

const CLOSED: isize = 1;
pub(super) const QUEUED: isize = 2;
/// Two more flags, `OWNED` and `HAS_PENDING`, belong to `threads/`.
const FLAG_BITS: u32 = 4;
const ONE: isize = 1 << FLAG_BITS;

/// The word less its flags, its sign, and one bit that shows an overflow before it wraps.
pub(crate) const MAX_PERMITS: usize = usize::MAX >> (FLAG_BITS + 2);
const MAX_COUNT: isize = MAX_PERMITS as isize;

/// A value of the word.
#[derive(Clone, Copy)]
pub(crate) struct Word(pub(super) isize);

impl Word {
    #[inline]
    pub(super) fn has(self, flags: isize) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(super) fn with(self, flags: isize, set: bool) -> Self {
        Self(if set { self.0 | flags } else { self.0 & !flags })
    }

    #[inline]
    pub(super) fn count(self) -> isize {
        self.0 >> FLAG_BITS
    }

    #[inline]
    fn plus(self, permits: isize) -> Self {
        // Only the sum is sure to fit: `permits` may span from full debt to a full count.
        Self(self.0.wrapping_add(permits << FLAG_BITS))
    }

    #[inline]
    pub(crate) fn is_closed(self) -> bool {
        self.has(CLOSED)
    }

    #[inline]
    pub(super) fn overflows(self) -> bool {
        self.count() > MAX_COUNT
    }

    /// Whether the count is at least `weight`, which is at most `MAX_PERMITS`.
    #[inline]
    pub(super) fn covers(self, weight: usize) -> bool {
        self.0 >= weight as isize * ONE
    }

    /// Whether the count is reserved for waiters. Those of a closed semaphore get none of it.
    #[inline]
    pub(super) fn has_live_waiters(self) -> bool {
        self.has(QUEUED) && !self.is_closed()
    }

    /// Whether the head could be due, as far as the word can tell.
    #[inline]
    pub(super) fn may_serve(self) -> bool {
        self.has(QUEUED) && (self.covers(1) || self.is_closed())
    }

    /// The word after a newcomer has taken `weight` permits, if it may.
    #[inline]
    fn taken(self, weight: usize) -> Option<Self> {
        (!self.has(CLOSED | QUEUED) && self.covers(weight)).then(|| self.plus(-(weight as isize)))
    }

    #[inline]
    fn available(self) -> usize {
        if self.has_live_waiters() {
            return 0;
        }
        self.count().clamp(0, MAX_COUNT) as usize
    }
}

/// What an acquire found when it came to queue.
pub(super) enum EnqueueResult {
    /// It need not wait: the permits were there after all, or the semaphore is closed.
    Settled(State),
    /// It set its flags, which made this word.
    Queued(#[allow(dead_code, reason = "a critical section has no use for it")] Word),
    /// Another thread holds the list. The word is unchanged.
    Busy,
}

pub(crate) struct AtomicWord(pub(super) AtomicIsize);

impl AtomicWord {
    const_unless_loom! {
        #[track_caller]
        pub(super) const fn new(permits: usize) -> Self {
            assert!(
                permits <= MAX_PERMITS,
                "a semaphore cannot start with more than MAX_PERMITS permits"
            );
            Self(AtomicIsize::new(permits as isize * ONE))
        }
    }

    /// Applies `change` unless it declines. Either way, returns the word that it was given.
    #[inline]
    pub(super) fn update(
        &self,
        order: Ordering,
        mut change: impl FnMut(Word) -> Option<Word>,
    ) -> Result<Word, Word> {
        // Not `fetch_update`: keeping the word that a failure saw slows success on a Cortex-M.
        loop {
            let word = self.peek();
            let next = change(word).ok_or(word)?;
            let swap = self.0.compare_exchange_weak(word.0, next.0, order, Relaxed);
            if swap.is_ok() {
                return Ok(word);
            }
            // Lets the winner get ahead. Inline, since a call would slow the first try too.
            (0..super::SPINS_AFTER_COLLISION).for_each(|_| core::hint::spin_loop());
        }
    }

    /// Replaces `*seen` with `next` if it is still current. Either way `*seen` is current after.
    #[inline]
    pub(super) fn replace(&self, seen: &mut Word, next: Word, order: Ordering) -> bool {
        let result = self.0.compare_exchange(seen.0, next.0, order, Relaxed);
        *seen = result.map_or_else(Word, |_| next);
        result.is_ok()
    }

    #[inline]
    pub(super) fn peek(&self) -> Word {
        Word(self.0.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        // Pairs with `close`: whoever is told "closed" sees what was written before it. "Open"
        // needs no ordering.
        self.peek().is_closed() && Word(self.0.load(Acquire)).is_closed()
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        // Pairs with the adds: whoever sees that a permit is back sees its holder's writes.
        Word(self.0.load(Acquire)).available()
    }

    /// Whether `try_take` would succeed now.
    #[inline]
    pub(crate) fn admits(&self, weight: usize) -> bool {
        self.peek().taken(weight).is_some()
    }

    /// Takes `weight` permits if nobody is queued. On failure, returns the word that said no.
    #[inline]
    pub(crate) fn try_take(&self, weight: usize) -> Result<(), Word> {
        if weight == 0 {
            let word = self.peek();
            return if word.is_closed() { Err(word) } else { Ok(()) };
        }
        // Pairs with the adds.
        self.update(Acquire, |word| word.taken(weight)).map(drop)
    }

    /// Takes `weight` permits, or else sets `QUEUED` and `lock`, unless `lock` is already set.
    #[inline]
    pub(super) fn take_or_queue(&self, weight: usize, lock: isize) -> EnqueueResult {
        let mut word = self.peek();
        loop {
            let taken = word.taken(weight);
            let next = match taken {
                Some(next) => next,
                None if word.is_closed() => return EnqueueResult::Settled(State::DISMISSED),
                None if word.has(lock) => return EnqueueResult::Busy,
                None => word.with(QUEUED | lock, true),
            };
            // Pairs with the adds if it takes permits, and with `try_unlock` if it takes the list.
            if self.replace(&mut word, next, Acquire) {
                return taken.map_or(EnqueueResult::Queued(next), |_| {
                    EnqueueResult::Settled(State::GRANTED)
                });
            }
        }
    }

    /// Takes the head's permits out of `*seen`, and clears `QUEUED` unless `others` wait (I2).
    #[inline]
    pub(super) fn spend(&self, seen: &mut Word, permits: usize, others: bool) -> bool {
        let next = seen.plus(-(permits as isize)).with(QUEUED, others);
        // Pairs with the adds; `Waiter::settle` passes their writes on to the head.
        self.replace(seen, next, Acquire)
    }

    /// Adds a permit unchecked. Returns the new word if it is queued or overflows.
    #[inline]
    pub(super) fn add_one(&self) -> Option<Word> {
        // Pairs with `try_take`, `take_or_queue`, `spend`, `forget`, `available` and `try_own`.
        let word = Word(self.0.fetch_add(ONE, Release)).plus(1);
        // The headroom bit is set by debt too, which costs that rare case a call and nothing else.
        word.has(QUEUED | ((MAX_COUNT + 1) * ONE)).then_some(word)
    }

    /// Undoes an `add_one` that overflowed.
    pub(super) fn take_back_one(&self) {
        self.0.fetch_sub(ONE, Relaxed);
    }

    /// Adds `permits` and returns the new word, or changes nothing if they do not fit.
    pub(super) fn add(&self, permits: usize) -> Option<Word> {
        let permits = isize::try_from(permits).ok()?;
        let add = |word: Word| (permits <= MAX_COUNT - word.count()).then(|| word.plus(permits));
        // Pairs as `add_one` does.
        self.update(Release, add).ok().and_then(add)
    }

    /// Adds at most `permits`, until the count is `level`. Returns how many, and the new word.
    pub(super) fn add_up_to(&self, permits: usize, level: usize) -> (usize, Word) {
        let level = level.min(MAX_PERMITS) as isize;
        let fitting = |word: Word| permits.min((level - word.count()).max(0) as usize);
        let add = |word: Word| word.plus(fitting(word) as isize);
        // Pairs as `add_one` does. It writes even when nothing fits, so that whoever takes a permit
        // that was already there sees what this caller had to tell.
        let (Ok(before) | Err(before)) = self.update(Release, |word| Some(add(word)));
        (fitting(before), add(before))
    }

    /// Takes at most `permits` of those available; returns how many.
    pub(crate) fn forget(&self, permits: usize) -> usize {
        let fitting = |word: Word| permits.min(word.available());
        // Pairs with the adds, like any other way to take a permit.
        let (Ok(before) | Err(before)) =
            self.update(Acquire, |word| Some(word.plus(-(fitting(word) as isize))));
        fitting(before)
    }

    /// Subtracts `permits`, into debt if need be. Changes nothing if the debt would be too large.
    pub(crate) fn reduce(&self, permits: usize) -> bool {
        let Ok(permits) = isize::try_from(permits) else {
            return false;
        };
        let reduce =
            |word: Word| (permits <= word.count() + MAX_COUNT).then(|| word.plus(-permits));
        // Relaxed: it hands nothing to anyone.
        self.update(Relaxed, reduce).is_ok()
    }

    /// Returns the closed word.
    pub(super) fn close(&self) -> Word {
        // Pairs with `is_closed`.
        Word(self.0.fetch_or(CLOSED, Release) | CLOSED)
    }
}
