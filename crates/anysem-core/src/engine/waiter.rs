//! A waiter: the part of an acquire future that other threads reach through the list.

use core::marker::PhantomPinned;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::task::Waker;

use super::wake_handle::WakeHandle;
use crate::sync::load_store::AtomicU8;
use crate::sync::{Cell, Tracked, UnsafeCell};

/// Where a waiter is in its life. It is settled at most once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct State(u8);

impl State {
    /// Known to nobody but its future.
    pub(crate) const NEW: Self = Self(0);
    /// Has a wake handle. In the list or the inbox, until its future takes it out.
    pub(crate) const WAITING: Self = Self(1);
    /// Settled, and holding its permits.
    pub(crate) const GRANTED: Self = Self(2);
    /// Settled, with nothing.
    pub(crate) const DISMISSED: Self = Self(3);
    /// Settled by a barging semaphore, and holding its permits, which are not the engine's.
    pub(crate) const SERVED: Self = Self(4);
    /// Settled by a barging semaphore, with an offer of permits.
    pub(crate) const OFFERED: Self = Self(5);
}

pub(super) type Link = Cell<Option<NonNull<Waiter>>>;

/// Every field is a cell or is `Tracked`, so that loom sees each access.
pub(crate) struct Waiter {
    weight: Tracked<usize>,
    priority: Tracked<i8>,
    state: Tracked<AtomicU8>,
    /// Moving it out only reads it, so the future may compare wakers at the same time (I6).
    wake_handle: UnsafeCell<MaybeUninit<WakeHandle>>,
    /// The ring of one priority. In the inbox, `next` holds a packed address instead.
    pub(super) next: Link,
    pub(super) previous: Link,
    /// Lower priorities, if this waiter leads its ring.
    pub(super) children: [Link; 2],
    /// Also tells the compiler that `&mut` to the enclosing future is not exclusive.
    _pinned: PhantomPinned,
}

// SAFETY: the cells are used only under I3 and I6, whichever thread has the future, and a wake
// handle is `Send`.
unsafe impl Send for Waiter {}
// SAFETY: as above; outside the engine, a shared reference reaches only constants and `state`.
unsafe impl Sync for Waiter {}

impl Waiter {
    #[inline]
    pub(crate) fn new(weight: usize, priority: i8) -> Self {
        Self {
            weight: Tracked::new(weight),
            priority: Tracked::new(priority),
            state: Tracked::new(AtomicU8::new(State::NEW.0)),
            wake_handle: UnsafeCell::new(MaybeUninit::uninit()),
            next: Cell::new(None),
            previous: Cell::new(None),
            children: [Cell::new(None), Cell::new(None)],
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    pub(crate) fn weight(&self) -> usize {
        *self.weight
    }

    #[inline]
    pub(crate) fn priority(&self) -> i8 {
        *self.priority
    }

    /// Only a waiter that was never pinned can be borrowed like this, so no list knows of it.
    #[inline]
    pub(crate) fn set_priority(&mut self, priority: i8) {
        self.priority = Tracked::new(priority);
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        // Pairs with `settle`.
        State(self.state.load(Acquire))
    }

    /// Makes the waiter `WAITING`, ready to be linked or posted.
    ///
    /// # Safety
    ///
    /// The waiter is `NEW`, and the caller is its future.
    #[inline]
    pub(super) unsafe fn set_waiting(&self, wake_handle: WakeHandle) {
        // SAFETY: no other thread knows of a new waiter.
        self.wake_handle
            .with_mut(|cell| unsafe { cell.write(MaybeUninit::new(wake_handle)) });
        // Relaxed: linking or posting the waiter publishes it.
        self.state.store(State::WAITING.0, Relaxed);
    }

    /// Whether the wake handle that the waiter was last given is `waker`.
    ///
    /// # Safety
    ///
    /// The waiter was set waiting with a task's waker, and the caller is its future.
    #[inline]
    pub(crate) unsafe fn will_wake(&self, waker: &Waker) -> bool {
        // SAFETY: the cell was filled, and is not written outside `update_waiter` (I6). The waker
        // may have been moved out and spent by now, but only its two addresses are compared.
        self.wake_handle
            .with(|cell| unsafe { (*cell).assume_init_ref() }.will_wake(waker))
    }

    /// # Safety
    ///
    /// The waiter is `WAITING`, and is in neither the list nor the inbox. Called once.
    #[inline]
    pub(crate) unsafe fn take_wake_handle(&self) -> WakeHandle {
        // SAFETY: by I6 the cell holds a wake handle, and this is the one move out of it.
        self.wake_handle
            .with(|cell| unsafe { (*cell).assume_init_read() })
    }

    /// # Safety
    ///
    /// The waiter is `WAITING`, the caller holds the list, and the future is in `update_waiter`.
    pub(super) unsafe fn swap_wake_handle(&self, other: &mut WakeHandle) {
        // SAFETY: by I6 the cell holds a handle. Only the list's holder and the future read it.
        self.wake_handle
            .with_mut(|cell| core::mem::swap(unsafe { (*cell).assume_init_mut() }, other));
    }

    /// Tells the waiter its outcome, and returns whom to wake.
    ///
    /// Takes a pointer, since the waiter may be freed before this returns (I5).
    ///
    /// # Safety
    ///
    /// The waiter is `WAITING`, and is in neither the list nor the inbox.
    #[inline]
    pub(super) unsafe fn settle(waiter: NonNull<Self>, outcome: State) -> WakeHandle {
        // SAFETY: a waiting waiter is alive (I4) up to the store, which borrows the atomic alone.
        unsafe {
            let wake_handle = waiter.as_ref().take_wake_handle();
            // Pairs with `state`. Publishes the releasers' writes, and that the waiter is let go.
            (*waiter.as_ptr()).state.store(outcome.0, Release);
            wake_handle
        }
    }
}

/// Freeing is a write that loom cannot see. This shows it one, to race with any late access.
#[cfg(all(loom, feature = "loom"))]
impl Drop for Waiter {
    fn drop(&mut self) {
        if crate::unwind::is_unwinding() {
            return;
        }
        self.wake_handle.with_mut(|_| ());
        let [low, high] = &self.children;
        for link in [&self.next, &self.previous, low, high] {
            link.set(None);
        }
    }
}
