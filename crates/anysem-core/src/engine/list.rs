//! The waiters in order: highest priority first, then first come.
//!
//! Waiters of one priority form a ring, led by the oldest. The leaders form a tree in which every
//! parent outranks its children, and in which the bits of a priority, highest first, spell the path
//! to it. So the head is the root, one priority costs O(1), and no operation visits more than nine
//! levels, however many wait.

use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::waiter::{Link, State, Waiter};
use super::wake_handle::WakeHandle;
use super::word::Word;
use crate::sync::load_store::AtomicUsize;
use crate::sync::{Cell, const_unless_loom};

pub(super) struct List {
    root: Link,
    /// Written by the holder alone. Relaxed: to anyone else it is a statistic.
    len: AtomicUsize,
}

impl List {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self { root: Cell::new(None), len: AtomicUsize::new(0) }
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// # Safety
    ///
    /// The caller holds the list (I3) whenever it uses the result.
    #[inline]
    pub(super) unsafe fn assume_held(&self) -> Held<'_> {
        Held(self)
    }
}

/// Proof that the list is held, and the only way to its links.
pub(super) struct Held<'a>(&'a List);

/// What the head is due: an outcome, and the permits that go with it.
#[derive(Clone, Copy)]
pub(super) struct Due {
    pub(super) outcome: State,
    pub(super) permits: usize,
}

/// A linked waiter. Made and used only within one method of [`Held`].
#[derive(Clone, Copy, PartialEq)]
struct Node(NonNull<Waiter>);

impl Deref for Node {
    type Target = Waiter;

    #[inline]
    fn deref(&self) -> &Waiter {
        self.get()
    }
}

impl Node {
    #[inline]
    fn at(link: &Link) -> Option<Self> {
        link.get().map(Self)
    }

    #[inline]
    fn get<'a>(self) -> &'a Waiter {
        // SAFETY: a linked waiter is alive (I4), and stays so until the holder settles it.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn ring_neighbour(link: &Link) -> Self {
        // SAFETY: `push` sets both ring links, and nothing clears them.
        unsafe { Self::at(link).unwrap_unchecked() }
    }

    #[inline]
    fn link_to(self, next: Self) {
        self.next.set(Some(next.0));
        next.previous.set(Some(self.0));
    }

    #[inline]
    fn children(self) -> [Option<NonNull<Waiter>>; 2] {
        [self.children[0].get(), self.children[1].get()]
    }

    /// Puts this waiter in the tree at `place`, above `children`.
    #[inline]
    fn stand_at(self, place: &Link, children: [Option<NonNull<Waiter>>; 2]) {
        self.children[0].set(children[0]);
        self.children[1].set(children[1]);
        place.set(Some(self.0));
    }

    /// The place below this leader, at `depth` from the root, on the path to `priority`.
    #[inline]
    fn child_towards<'a>(self, priority: i8, depth: u32) -> &'a Link {
        let rank = priority.abs_diff(i8::MIN);
        &self.get().children[usize::from(rank.rotate_left(depth + 1) & 1)]
    }
}

impl Held<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn head_weight(&self) -> Option<usize> {
        Node::at(&self.0.root).map(|head| head.weight())
    }

    /// What `word` owes the head, if anything.
    #[inline]
    pub(super) fn due(&self, word: Word) -> Option<Due> {
        let weight = self.head_weight()?;
        if word.is_closed() {
            return Some(Due {
                outcome: State::DISMISSED,
                permits: 0,
            });
        }
        word.covers(weight).then_some(Due {
            outcome: State::GRANTED,
            permits: weight,
        })
    }

    /// Unlinks the head, tells it its outcome, and returns whom to wake.
    #[inline]
    pub(super) fn settle_head(&mut self, outcome: State) -> Option<WakeHandle> {
        let head = Node::at(&self.0.root)?;
        self.unlink(head, &self.0.root);
        // SAFETY: it was linked, hence waiting (I4), and has just been taken out.
        Some(unsafe { Waiter::settle(head.0, outcome) })
    }

    /// Shows `decide` the head, and settles it with the outcome that `decide` returns, if any.
    pub(super) fn settle_head_by(
        &mut self,
        decide: impl FnOnce(Option<&Waiter>) -> Option<State>,
    ) -> Option<WakeHandle> {
        let outcome = decide(Node::at(&self.0.root).as_deref())?;
        self.settle_head(outcome)
    }

    /// Links `waiter` behind all of its priority or higher.
    ///
    /// # Safety
    ///
    /// The waiter is `WAITING`, is in no list, and keeps I4 from now on.
    #[inline]
    pub(super) unsafe fn push(&mut self, waiter: NonNull<Waiter>) {
        self.0.len.store(self.len() + 1, Relaxed);
        let mut node = Node(waiter);
        node.link_to(node);
        let mut place = &self.0.root;
        let mut depth = 0;
        while let Some(mut leader) = Node::at(place) {
            if leader.priority() == node.priority() {
                Node::ring_neighbour(&leader.previous).link_to(node);
                node.link_to(leader);
                return;
            }
            if leader.priority() < node.priority() {
                // The outranked ring moves down in its stead. It meets no equal there.
                node.stand_at(place, leader.children());
                (node, leader) = (leader, node);
            }
            place = leader.child_towards(node.priority(), depth);
            depth += 1;
        }
        node.stand_at(place, [None, None]);
    }

    /// Swaps the waiter's wake handle with `replacement`. With none, unlinks the waiter, which
    /// stays `WAITING` and keeps its handle. Does nothing to a waiter that is settled.
    ///
    /// # Safety
    ///
    /// The waiter was pushed on this list and not removed, and its future is in `update_waiter`.
    #[inline(always)]
    pub(super) unsafe fn update_waiter(
        &mut self,
        waiter: NonNull<Waiter>,
        replacement: Option<&mut WakeHandle>,
    ) {
        let node = Node(waiter);
        if node.state() != State::WAITING {
            return;
        }
        if let Some(wake_handle) = replacement {
            // SAFETY: it is waiting, the list is held, and the caller vouches for the future.
            return unsafe { node.swap_wake_handle(wake_handle) };
        }
        // The only waiter has no ring to mend and no gap to close.
        if self.len() == 1 {
            self.0.len.store(0, Relaxed);
            return self.0.root.set(None);
        }
        let mut place = &self.0.root;
        let mut depth = 0;
        while let Some(leader) = Node::at(place).filter(|it| it.priority() != node.priority()) {
            place = leader.child_towards(node.priority(), depth);
            depth += 1;
        }
        self.unlink(node, place);
    }

    /// Unlinks `node`, whose ring's leader is at `place`.
    // On bare metal, the hint would put a second copy in flash at `opt-level = "s"`.
    #[cfg_attr(not(target_os = "none"), inline)]
    fn unlink(&self, node: Node, place: &Link) {
        self.0.len.store(self.len() - 1, Relaxed);
        let next = Node::ring_neighbour(&node.next);
        if next == node {
            return close_gap(place, node.children());
        }
        Node::ring_neighbour(&node.previous).link_to(next);
        if Node::at(place) == Some(node) {
            next.stand_at(place, node.children());
        }
    }
}

/// Fills the `place` of a ring that has gone by moving the higher child up, level by level.
#[inline]
fn close_gap(mut place: &Link, mut children: [Option<NonNull<Waiter>>; 2]) {
    loop {
        let side = usize::from(children[1].is_some());
        let Some(heir) = children[side].map(Node) else {
            return place.set(None);
        };
        let below = heir.children();
        heir.stand_at(place, children);
        (place, children) = (&heir.get().children[side], below);
    }
}
