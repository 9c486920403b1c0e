//! Work for the list's owner, on a lock-free (Treiber) stack: waiters to link, and update requests.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::engine::list::Held;
use crate::engine::{State, Waiter, WakeHandle};
use crate::sync::atomic::AtomicUsize;
use crate::sync::{Tracked, const_unless_loom};

pub(in crate::engine) struct Inbox {
    /// The top of a [`NodeStack`].
    newest: AtomicUsize,
    /// Waiters announced and not yet linked. Relaxed: `HAS_PENDING` carries it to the owner.
    arriving: AtomicUsize,
}

impl Inbox {
    const_unless_loom! {
        pub(in crate::engine) const fn new() -> Self {
            Self { newest: AtomicUsize::new(EMPTY), arriving: AtomicUsize::new(0) }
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
    /// `node` is a new request or an announced `WAITING` waiter, is posted only once, and keeps I4
    /// from now on.
    pub(super) unsafe fn push(&self, node: Node) {
        // Pairs with `drain`: publishes the node. By the time the exchange succeeds, the old top
        // may have been freed and another node posted at its address. See `Node::pack`.
        let _ = self.newest.fetch_update(Release, Relaxed, |newest| {
            // The node is not shared until the exchange succeeds.
            let mut stack = NodeStack(newest);
            stack.push(node);
            Some(stack.0)
        });
    }

    /// Links the waiters and runs the requests, oldest first. The requests end up in `done`.
    #[cold]
    pub(super) fn drain(&self, list: &mut Held<'_>, done: &mut NodeStack) {
        // Relaxed: `HAS_PENDING` has made visible every push that must be seen now.
        if self.newest.load(Relaxed) == EMPTY {
            return;
        }
        // Pairs with `push`, also for nodes whose senders have yet to set `HAS_PENDING`.
        let mut newest_first = NodeStack(self.newest.swap(EMPTY, Acquire));
        let mut oldest_first = NodeStack::default();
        while let Some(node) = newest_first.pop() {
            oldest_first.push(node);
        }
        while let Some(node) = oldest_first.pop() {
            match node {
                Node::Waiter(waiter) => {
                    // SAFETY: a posted waiter is `WAITING`, keeps I4, and is now out of the inbox.
                    unsafe { list.push(waiter) };
                    self.arriving.fetch_sub(1, Relaxed);
                }
                Node::Request(request) => {
                    // SAFETY: it is alive (I4), and its waiter was linked or posted before it.
                    unsafe { request.as_ref().run(list) };
                    done.push(node);
                }
            }
        }
    }
}

/// An entry of the inbox. What it points at is alive until it is settled (I4).
#[derive(Clone, Copy)]
pub(super) enum Node {
    Waiter(NonNull<Waiter>),
    Request(NonNull<UpdateRequest>),
}

/// The packed form of no node.
const EMPTY: usize = 0;
/// Set in the packed form of a request. Alignment leaves this bit of an address clear.
const IS_REQUEST: usize = 1;
const _: () = assert!(align_of::<Waiter>() > IS_REQUEST);

impl Node {
    /// The node's address and kind.
    ///
    /// Not a pointer, because an exchange compares only addresses (the ABA problem): a sender could
    /// link to a live node through a pointer that it had read from a freed one. An exposed address
    /// gets its provenance in `unpack`, from the node that is there by then.
    fn pack(self) -> usize {
        match self {
            Self::Waiter(waiter) => waiter.as_ptr().expose_provenance(),
            Self::Request(request) => request.as_ptr().expose_provenance() | IS_REQUEST,
        }
    }

    #[inline]
    fn unpack(packed: usize) -> Option<Self> {
        if packed & IS_REQUEST == 0 {
            NonNull::new(ptr::with_exposed_provenance_mut(packed)).map(Self::Waiter)
        } else {
            NonNull::new(ptr::with_exposed_provenance_mut(packed - IS_REQUEST)).map(Self::Request)
        }
    }

    /// The waiter whose `next` links this node into a stack.
    #[inline]
    fn header(self) -> NonNull<Waiter> {
        match self {
            Self::Waiter(waiter) => waiter,
            // SAFETY: the request is alive (I4).
            Self::Request(request) => NonNull::from(&unsafe { request.as_ref() }.completion),
        }
    }
}

/// Nodes whose links belong to one thread. It holds the top one packed, and each holds the next.
#[derive(Default)]
pub(super) struct NodeStack(usize);

impl NodeStack {
    fn push(&mut self, node: Node) {
        let below = NonNull::new(ptr::without_provenance_mut(self.0));
        // SAFETY: the node is alive (I4), and its link is this thread's.
        unsafe { node.header().as_ref() }.next.set(below);
        self.0 = node.pack();
    }

    #[inline]
    fn pop(&mut self) -> Option<Node> {
        let node = Node::unpack(self.0)?;
        // SAFETY: as in `push`.
        let below = unsafe { node.header().as_ref() }.next.get();
        self.0 = below.map_or(EMPTY, |packed| packed.addr().get());
        Some(node)
    }

    /// Lets the senders of these requests go on.
    #[inline]
    pub(super) fn dismiss(self) {
        if self.0 != EMPTY {
            self.dismiss_each();
        }
    }

    #[cold]
    fn dismiss_each(mut self) {
        while let Some(node) = self.pop() {
            // SAFETY: the node is waiting, and out of the inbox.
            unsafe { Waiter::settle(node.header(), State::DISMISSED) }.wake();
        }
    }
}

/// A waiting thread's request that the owner call [`Held::update_waiter`] for it.
pub(super) struct UpdateRequest {
    /// Settled once the request has been run. It is never linked into the list.
    completion: Waiter,
    waiter: Tracked<NonNull<Waiter>>,
    replacement: Tracked<Option<NonNull<WakeHandle>>>,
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
        let completion = Waiter::new(0, 0);
        // SAFETY: that waiter is new, and this thread's.
        unsafe { completion.set_waiting(sender) };
        Self {
            completion,
            waiter: Tracked::new(waiter.into()),
            replacement: Tracked::new(replacement.map(NonNull::from)),
        }
    }

    pub(super) fn wait(&self) {
        if cfg!(target_family = "wasm") {
            // Parking traps on a browser's main thread, and nothing tells which thread this is.
            while self.completion.state() == State::WAITING {
                core::hint::spin_loop();
            }
        } else {
            self.completion.park_until_settled();
        }
    }

    /// # Safety
    ///
    /// Called once, after the request's waiter has been pushed on `list`.
    unsafe fn run(&self, list: &mut Held<'_>) {
        // SAFETY: until the request is settled, its sender stays inside `update_waiter` and does
        // not touch the replacement.
        unsafe { list.update_waiter(*self.waiter, self.replacement.map(|mut it| it.as_mut())) };
    }
}
