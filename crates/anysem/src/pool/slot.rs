//! A slot, and waiting for one without an allocator.

use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Pool;
use super::ticket::{HEAD_OF_LINE, Ticket};

/// Lets borrowed and owned slots be one type.
#[derive(Clone)]
pub(crate) enum PoolRef<'a> {
    Borrowed(&'a Pool),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Shared(alloc::sync::Arc<Pool>),
}

impl Deref for PoolRef<'_> {
    type Target = Pool;

    #[inline]
    fn deref(&self) -> &Pool {
        match self {
            Self::Borrowed(pool) => pool,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Self::Shared(pool) => pool,
        }
    }
}

/// A share of a pool's limit, given back when dropped.
///
/// A `Slot<'static>` borrows nothing that can end, so it can move into a spawned task.
#[must_use = "the slot is freed as soon as it is dropped"]
pub struct Slot<'a> {
    pub(crate) ticket: Ticket<PoolRef<'a>>,
}

impl<'a> Slot<'a> {
    pub(super) fn try_new(pool: PoolRef<'a>) -> Option<Self> {
        let mut ticket = Ticket::new(pool);
        (ticket.try_take(1) && ticket.start()).then_some(Self { ticket })
    }
}

impl core::fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Slot").field(&**self.ticket.pool()).finish()
    }
}

pin_project! {
    /// The future of [`Pool::acquire`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Acquire<'a> {
        #[pin]
        turn: Option<anysem_core::Acquire<'a>>,
        ticket: Ticket<&'a Pool>,
    }
}

opaque_debug!(Acquire<'a>);

impl<'a> Acquire<'a> {
    pub(super) fn new(ticket: Ticket<&'a Pool>) -> Self {
        Self { turn: None, ticket }
    }
}

impl<'a> Future for Acquire<'a> {
    type Output = Slot<'a>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Slot<'a>> {
        let this = self.project();
        let (mut turn, ticket) = (this.turn, this.ticket);
        let pool = *ticket.pool();
        loop {
            let priority = if let Some(turn) = turn.as_mut().as_pin_mut() {
                ticket.take(ready!(turn.poll(cx)));
                if ticket.start() {
                    break;
                }
                HEAD_OF_LINE
            } else {
                if ticket.try_take(1) && ticket.start() {
                    break;
                }
                ticket.join_queue(usize::MAX);
                0
            };
            turn.set(Some(pool.slots.request(1).priority(priority).acquire()));
        }
        turn.set(None);
        let ticket = ticket.transfer(PoolRef::Borrowed(pool));
        Poll::Ready(Slot { ticket })
    }
}
