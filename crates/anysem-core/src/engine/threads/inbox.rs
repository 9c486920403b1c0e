//! Letters to the list's owner, on a lock-free stack: waiters to link, and errands to run.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Sleeper;
use crate::engine::list::Held;
use crate::engine::{State, Waiter};
use crate::sync::atomic::{AtomicPtr, AtomicUsize};
use crate::sync::const_unless_loom;

pub(in crate::engine) struct Inbox {
    newest: AtomicPtr<Waiter>,
    /// Waiters announced and not yet linked. Relaxed: `MAIL` carries it to the owner.
    arriving: AtomicUsize,
}

impl Inbox {
    const_unless_loom! {
        pub(in crate::engine) const fn new() -> Self {
            Self { newest: AtomicPtr::new(ptr::null_mut()), arriving: AtomicUsize::new(0) }
        }
    }

    #[inline]
    pub(in crate::engine) fn arriving(&self) -> usize {
        self.arriving.load(Relaxed)
    }

    pub(super) fn announce(&self) {
        self.arriving.fetch_add(1, Relaxed);
    }

    /// # Safety
    ///
    /// `letter` is an announced and armed waiter or comes from [`Errand::as_letter`], is posted
    /// only once, and keeps I4 from now on.
    pub(super) unsafe fn push(&self, letter: NonNull<Waiter>) {
        // Pairs with `deliver`: publishes the letter. The old top is only stored, never followed.
        let _ = self.newest.fetch_update(Release, Relaxed, |newest| {
            // SAFETY: the letter is alive, and not shared until the exchange succeeds.
            unsafe { letter.as_ref() }.next.set(NonNull::new(newest));
            Some(letter.as_ptr())
        });
    }

    /// Links the waiters and runs the errands, oldest first. The errands end up in `done`.
    #[cold]
    pub(super) fn deliver(&self, list: &mut Held<'_>, done: &mut Chain) {
        // Relaxed: `MAIL` has made visible every push that must be seen now.
        if self.newest.load(Relaxed).is_null() {
            return;
        }
        // Pairs with `push`, also for letters whose senders have yet to set `MAIL`.
        let mut newest_first = Chain(NonNull::new(self.newest.swap(ptr::null_mut(), Acquire)));
        let mut oldest_first = Chain::default();
        while let Some(letter) = newest_first.pop() {
            oldest_first.push(letter);
        }
        while let Some(letter) = oldest_first.pop() {
            // SAFETY: letters are alive (I4). Only an errand's has no weight, and it points at the
            // whole errand, whose waiter was linked or posted before it.
            unsafe {
                if letter.as_ref().weight == 0 {
                    letter.cast::<Errand>().as_ref().run(list);
                    done.push(letter);
                } else {
                    list.push(letter);
                    self.arriving.fetch_sub(1, Relaxed);
                }
            }
        }
    }
}

/// Letters that one thread has taken from the inbox and not yet linked or settled.
#[derive(Default)]
pub(super) struct Chain(Option<NonNull<Waiter>>);

impl Chain {
    fn push(&mut self, letter: NonNull<Waiter>) {
        // SAFETY: the letter is alive (I4), and its link is this thread's.
        unsafe { letter.as_ref() }.next.set(self.0.replace(letter));
    }

    #[inline]
    fn pop(&mut self) -> Option<NonNull<Waiter>> {
        let letter = self.0?;
        // SAFETY: as in `push`.
        self.0 = unsafe { letter.as_ref() }.next.get();
        Some(letter)
    }

    /// Lets the senders of these errands go on.
    #[inline]
    pub(super) fn dismiss(mut self) {
        while let Some(letter) = self.pop() {
            // SAFETY: the letter is waiting, and out of the inbox.
            unsafe { Waiter::settle(letter, State::DISMISSED) }.wake();
        }
    }
}

/// A parked thread's request that the owner call [`Held::amend`] for it.
#[repr(C)]
pub(super) struct Errand {
    /// First, so that the errand travels as a waiter. No real waiter has its weight, 0.
    letter: Waiter,
    waiter: NonNull<Waiter>,
    spare: Option<NonNull<Sleeper>>,
}

impl Errand {
    /// # Safety
    ///
    /// As for `Engine::amend`.
    pub(super) unsafe fn new(
        waiter: &Waiter,
        spare: Option<&mut Sleeper>,
        sender: Sleeper,
    ) -> Self {
        let letter = Waiter::new(0, 0);
        // SAFETY: the letter is new, and this thread's.
        unsafe { letter.arm(sender) };
        Self {
            letter,
            waiter: waiter.into(),
            spare: spare.map(NonNull::from),
        }
    }

    pub(super) fn as_letter(&self) -> NonNull<Waiter> {
        NonNull::from(self).cast()
    }

    pub(super) fn wait(&self) {
        self.letter.park_until_settled();
    }

    /// # Safety
    ///
    /// Called once, after the errand's waiter has been pushed on `list`.
    unsafe fn run(&self, list: &mut Held<'_>) {
        // SAFETY: the sender stays inside `amend`, away from `spare`, until the letter is settled.
        unsafe { list.amend(self.waiter, self.spare.map(|mut spare| spare.as_mut())) };
    }
}
