//! The semaphore's workings: one atomic word, and a list of the waiters that live in futures.
//!
//! ```text
//!   word:  [ signed count of permits | HAS_PENDING | OWNED | QUEUED | CLOSED ]
//!
//!   acquire ── nobody queued, enough permits ──> one compare-and-swap
//!      ├────── list free ──> own it, link the waiter ───┐
//!      └────── list owned ──> inbox ──> the owner links ┤
//!                                                       v
//!   release ──> add to the count ── QUEUED? ──> own the list: spend, publish; leave; wake
//! ```
//!
//! | Flag | Meaning | Set by | Cleared by |
//! | --- | --- | --- | --- |
//! | `CLOSED` | Every acquire fails | `close` | nobody |
//! | `QUEUED` | A waiter is linked or on its way | the waiter | the list's holder |
//! | `OWNED` | A thread holds the list | that thread | that thread |
//! | `HAS_PENDING` | The inbox may hold work for the owner | a sender | the list's holder |
//!
//! The list is held in one of two ways: by setting `OWNED` (`threads/`), or inside a critical
//! section (`masked.rs`, which uses neither `OWNED` nor `HAS_PENDING`).
//!
//! The *head* is the first waiter. It is *due* when the count covers its weight or the semaphore is
//! closed. To *settle* a waiter is to store its outcome, after which its future may free it. Permits
//! stay in the count until the head can be served whole, so a cancelled waiter has nothing to undo.
//!
//! # Invariants
//!
//! - **I1.** Every permit is in exactly one place: the count, a granted waiter, a guard, or the
//!   call that is moving it. A negative count is debt. The count leaves `±MAX_PERMITS` only while
//!   an overflowing release is being undone.
//! - **I2.** `QUEUED` is set before a waiter is linked or posted, and is clear again before the
//!   last waiter learns that it has left. While it is set, only the list's holder hands out permits.
//!   `settle_head_by` clears it just afterwards, which at worst counts an arrival as an overtake.
//! - **I3.** One thread at a time holds the list, and only it touches the links.
//! - **I4.** A waiter in the list or the inbox is pinned, alive and `WAITING`. Its future does not
//!   end before it is settled or removed.
//! - **I5.** Storing a waiter's outcome is the holder's last access to it.
//! - **I6.** A `WAITING` waiter owns one wake handle. Whoever settles the waiter moves the handle
//!   out; a future that removes its waiter does so itself. The handle is overwritten only while the
//!   future is inside `update_waiter`.
//! - **I7.** Whoever may have made the head due looks at the list afterwards, or finds it `OWNED`.
//!   The owner leaves only by a compare-and-swap on the word that it judged the head by, and comes
//!   back if the head was due.
//! - **I8.** The owner spends and leaves only from a word without `HAS_PENDING`, so it has first
//!   linked every acquire that has returned `Pending`.
//! - **I9.** No waker is cloned, woken or dropped while the list is held.
//!
//! # Orderings
//!
//! | `Release` | `Acquire` | Publishes |
//! | --- | --- | --- |
//! | Adding to the count | Taking, spending, forgetting or reading the count | The releaser's writes |
//! | Storing a waiter's outcome | Loading its state | Those writes, passed on; and that the waiter may be freed |
//! | Clearing `OWNED` | Setting `OWNED` | The links |
//! | Pushing on the inbox | Emptying the inbox | The node |
//! | Setting `HAS_PENDING` | Clearing `HAS_PENDING` | The count of arrivals, that the inbox is not empty, and a barging release |
//! | Setting `CLOSED` | `is_closed`, which every failing acquire calls | The closer's writes |
//!
//! All else is `Relaxed`: loads that only choose what to try and are confirmed by a compare-and-swap,
//! and counts that are written while the list is held.

mod list;
mod snapshot;
mod waiter;
mod wake_handle;
mod word;

cfg_engine! {
    masked {
        mod masked;
        #[cfg(feature = "std")]
        mod park;

        use masked::{Inbox, SPINS_AFTER_COLLISION};
    }
    threads {
        mod park;
        mod threads;

        use threads::{Inbox, SPINS_AFTER_COLLISION};
    }
}

use core::cell::Cell;
use core::panic::{RefUnwindSafe, UnwindSafe};

pub(crate) use waiter::{State, Waiter};
pub(crate) use wake_handle::WakeHandle;
pub(crate) use word::MAX_PERMITS;

use crate::diagnostics::{Kind, Resource};
use crate::sync::const_unless_loom;
use crate::unwind::{Finally, is_unwinding, on_unwind};
use list::List;
use word::{AtomicWord, Word};

pub(crate) struct Engine {
    pub(crate) word: AtomicWord,
    list: List,
    inbox: Inbox,
    /// For the futures and guards, which record themselves under it. The engine never reads it.
    pub(crate) resource: Resource,
}

// SAFETY: the list points at waiters that any thread may work on while it holds the list (I3, I4),
// and wake handles are `Send`.
unsafe impl Send for Engine {}
// SAFETY: as above; everything else is atomic.
unsafe impl Sync for Engine {}
// Nothing panics while the list is held (I9).
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

impl Engine {
    const_unless_loom! {
        #[track_caller]
        pub(crate) const fn new(permits: usize) -> Self {
            Self::with_resource(permits, Resource::new(Kind::Semaphore, permits))
        }
    }

    const_unless_loom! {
        #[track_caller]
        pub(crate) const fn with_resource(permits: usize, resource: Resource) -> Self {
            Self {
                word: AtomicWord::new(permits),
                list: List::new(),
                inbox: Inbox::new(),
                resource,
            }
        }
    }

    /// Queues `waiter`, or settles it at once.
    ///
    /// # Safety
    ///
    /// The waiter is `NEW`, the caller is its future, and it keeps I4 even if this panics.
    #[inline(always)]
    pub(crate) unsafe fn enqueue(&self, waiter: &Waiter, wake_handle: WakeHandle) {
        // SAFETY: the caller vouches for the waiter, and `link` has not queued one that it returns.
        unsafe {
            waiter.set_waiting(wake_handle);
            if let Some(outcome) = self.link(waiter) {
                drop(Waiter::settle(waiter.into(), outcome));
            }
        }
    }

    pub(crate) fn queued(&self) -> usize {
        self.list.len() + self.inbox.arriving()
    }

    #[inline]
    #[track_caller]
    pub(crate) fn add_one(&self) {
        if let Some(word) = self.word.add_one() {
            self.added_one(word);
        }
    }

    /// Gives back one of `all` the permits of a lock, whose waiters each want one or all. No other
    /// count can make the head due (I7), so most readers leave the list alone.
    #[inline]
    pub(crate) fn add_one_of(&self, all: usize) {
        let may_be_due = |word: &Word| word.count() == 1 || word.count() == all as isize;
        if let Some(word) = self.word.add_one().filter(may_be_due) {
            self.added_one(word);
        }
    }

    /// The rest of `add_one`, when someone is queued or the count overflowed.
    #[inline(never)]
    #[track_caller]
    fn added_one(&self, word: Word) {
        if word.overflows() {
            self.word.take_back_one();
            self.overflowed(1);
        } else {
            self.serve(word);
        }
    }

    #[track_caller]
    pub(crate) fn add(&self, permits: usize) {
        match permits {
            0 => {}
            1 => self.add_one(),
            _ => match self.word.add(permits) {
                Some(word) => self.serve(word),
                None => self.overflowed(permits),
            },
        }
    }

    /// Adds as many of `permits` as waiters can use or as fit under `cap`; returns how many.
    pub(crate) fn add_up_to(&self, permits: usize, cap: usize) -> usize {
        let left = Cell::new(permits);
        let _even_if_a_waker_panics = Finally(|| self.resource.add(permits - left.get()));
        on_unwind(
            || self.add_remaining(&left, cap),
            || self.add_remaining(&left, cap),
        );
        permits - left.get()
    }

    fn add_remaining(&self, left: &Cell<usize>, cap: usize) {
        let fill = |level: usize| {
            let (added, word) = self.word.add_up_to(left.get(), level);
            left.set(left.get() - added);
            word
        };
        // The head's share is not free, so it may pass the cap. Only the list knows that share.
        let mut head_was_served = true;
        while head_was_served && left.get() > 0 && self.word.peek().has_live_waiters() {
            head_was_served = false;
            self.inspect_list(|list| {
                if let Some(weight) = list.head_weight() {
                    head_was_served = fill(weight).covers(weight);
                }
            });
        }
        self.serve(fill(cap));
    }

    pub(crate) fn close(&self) {
        self.serve(self.word.close());
    }

    /// Reports `permits` that did not fit, and are gone.
    #[cold]
    #[track_caller]
    pub(crate) fn overflowed(&self, permits: usize) {
        self.resource.remove(permits);
        // A second panic would abort.
        assert!(
            is_unwinding(),
            "a semaphore cannot hold more than MAX_PERMITS permits"
        );
    }
}
