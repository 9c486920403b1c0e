//! Work for the list's owner, on a lock-free (Treiber) stack: waiters to link, and update requests.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::WakeHandle;
use crate::engine::list::Held;
use crate::engine::{State, Waiter};
use crate::sync::atomic::{AtomicPtr, AtomicUsize};
use crate::sync::const_unless_loom;

pub(in crate::engine) struct Inbox {
    newest: AtomicPtr<Waiter>,
    /// Waiters announced and not yet linked. Relaxed: `HAS_PENDING` carries it to the owner.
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
    /// `node` is an announced `WAITING` waiter or comes from [`UpdateRequest::as_node`], is posted
    /// only once, and keeps I4 from now on.
    pub(super) unsafe fn push(&self, node: NonNull<Waiter>) {
        // Pairs with `drain`: publishes the node. The old top is only stored, never followed.
        let _ = self.newest.fetch_update(Release, Relaxed, |newest| {
            // SAFETY: the node is alive, and not shared until the exchange succeeds.
            unsafe { node.as_ref() }.next.set(NonNull::new(newest));
            Some(node.as_ptr())
        });
    }

    /// Links the waiters and runs the requests, oldest first. The requests end up in `done`.
    #[cold]
    pub(super) fn drain(&self, list: &mut Held<'_>, done: &mut NodeStack) {
        // Relaxed: `HAS_PENDING` has made visible every push that must be seen now.
        if self.newest.load(Relaxed).is_null() {
            return;
        }
        // Pairs with `push`, also for nodes whose senders have yet to set `HAS_PENDING`.
        let mut newest_first = NodeStack(NonNull::new(self.newest.swap(ptr::null_mut(), Acquire)));
        let mut oldest_first = NodeStack::default();
        while let Some(node) = newest_first.pop() {
            oldest_first.push(node);
        }
        while let Some(node) = oldest_first.pop() {
            // SAFETY: nodes are alive (I4). Only an update request's has no weight, and it points at the
            // whole request, whose waiter was linked or posted before it.
            unsafe {
                if node.as_ref().weight == 0 {
                    node.cast::<UpdateRequest>().as_ref().run(list);
                    done.push(node);
                } else {
                    list.push(node);
                    self.arriving.fetch_sub(1, Relaxed);
                }
            }
        }
    }
}

/// Nodes that one thread has taken from the inbox and not yet linked or settled.
#[derive(Default)]
pub(super) struct NodeStack(Option<NonNull<Waiter>>);

impl NodeStack {
    fn push(&mut self, node: NonNull<Waiter>) {
        // SAFETY: the node is alive (I4), and its link is this thread's.
        unsafe { node.as_ref() }.next.set(self.0.replace(node));
    }

    #[inline]
    fn pop(&mut self) -> Option<NonNull<Waiter>> {
        let node = self.0?;
        // SAFETY: as in `push`.
        self.0 = unsafe { node.as_ref() }.next.get();
        Some(node)
    }

    /// Lets the senders of these requests go on.
    #[inline]
    pub(super) fn dismiss(mut self) {
        while let Some(node) = self.pop() {
            // SAFETY: the node is waiting, and out of the inbox.
            unsafe { Waiter::settle(node, State::DISMISSED) }.wake();
        }
    }
}

/// A parked thread's request that the owner call [`Held::update_waiter`] for it.
#[repr(C)]
pub(super) struct UpdateRequest {
    /// First, so that the request travels as a waiter. No real waiter has its weight, 0.
    node: Waiter,
    waiter: NonNull<Waiter>,
    replacement: Option<NonNull<WakeHandle>>,
}

impl UpdateRequest {
    /// # Safety
    ///
    /// As for `Engine::update_waiter`.
    pub(super) unsafe fn new(
        waiter: &Waiter,
        replacement: Option<&mut WakeHandle>,
        sender: WakeHandle,
    ) -> Self {
        let node = Waiter::new(0, 0);
        // SAFETY: the node is new, and this thread's.
        unsafe { node.set_waiting(sender) };
        Self {
            node,
            waiter: waiter.into(),
            replacement: replacement.map(NonNull::from),
        }
    }

    pub(super) fn as_node(&self) -> NonNull<Waiter> {
        NonNull::from(self).cast()
    }

    pub(super) fn wait(&self) {
        self.node.park_until_settled();
    }

    /// # Safety
    ///
    /// Called once, after the request's waiter has been pushed on `list`.
    unsafe fn run(&self, list: &mut Held<'_>) {
        // SAFETY: the sender stays inside `update_waiter`, away from `replacement`, until the node is settled.
        unsafe {
            list.update_waiter(
                self.waiter,
                self.replacement.map(|mut replacement| replacement.as_mut()),
            )
        };
    }
}
