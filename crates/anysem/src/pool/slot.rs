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

/// A part of the limit of a [`Pool`] or a `Limiter`, given back when dropped.
///
/// A `Slot<'static>` borrows nothing that can end, so it can move into a spawned task.
///
/// # Examples
///
/// Hold a slot while you work:
///
/// ```
/// let pool = anysem::Pool::new(1);
/// let slot = pool.try_acquire().unwrap();
/// assert!(pool.try_acquire().is_none());
/// drop(slot);
/// assert!(pool.try_acquire().is_some());
/// ```
#[must_use = "the slot is freed as soon as it is dropped"]
pub struct Slot<'a>(Source<'a>);

enum Source<'a> {
    Pool(Ticket<PoolRef<'a>>),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Limiter(crate::limiter::LimiterSlot),
}

impl<'a> Slot<'a> {
    pub(super) fn new(ticket: Ticket<PoolRef<'a>>) -> Self {
        Self(Source::Pool(ticket))
    }

    pub(super) fn try_new(pool: PoolRef<'a>) -> Option<Self> {
        let mut ticket = Ticket::new(pool);
        (ticket.try_take() && ticket.start()).then(|| Self::new(ticket))
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl Slot<'_> {
    pub(crate) fn of_limiter(slot: crate::limiter::LimiterSlot) -> Self {
        Self(Source::Limiter(slot))
    }

    /// The same slot, through another handle on its pool.
    pub(super) fn transfer<'b>(self, pool: PoolRef<'b>) -> Slot<'b> {
        Slot(match self.0 {
            Source::Pool(mut ticket) => Source::Pool(ticket.transfer(pool)),
            Source::Limiter(slot) => Source::Limiter(slot),
        })
    }

    /// Tells the [`Limiter`](crate::Limiter) that this slot came from what the work really cost, or
    /// that the server was overloaded. It takes effect when the slot is dropped. A [`Pool`] has no
    /// quotas, and takes no notice of load.
    ///
    /// # Examples
    ///
    /// Settle for the real cost of a streamed reply:
    ///
    /// ```
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let tokens = Rate::per_minute(60_000).unpaced();
    ///     let api = Limiter::builder(Tokio).quota("tokens", tokens).build();
    ///
    ///     let slot = api.acquire().charge("tokens", 4_000).await.unwrap();
    ///     // Read the reply here.
    ///     slot.feedback(|feedback| feedback.used("tokens", 900));
    ///     drop(slot);
    ///     assert_eq!(api.stats().available("tokens"), Some(59_100));
    /// }
    /// ```
    pub fn feedback(&self, give: impl FnOnce(&mut crate::limiter::Feedback)) {
        match &self.0 {
            Source::Pool(_) => give(&mut crate::limiter::Feedback::without_quotas()),
            Source::Limiter(slot) => slot.feedback(give),
        }
    }
}

impl core::fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let source: &dyn core::fmt::Debug = match &self.0 {
            Source::Pool(ticket) => &**ticket.pool(),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Source::Limiter(slot) => slot,
        };
        f.debug_tuple("Slot").field(source).finish()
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
                if ticket.try_take() && ticket.start() {
                    break;
                }
                ticket.join_queue();
                0
            };
            turn.set(Some(pool.slots.request(1).priority(priority).acquire()));
        }
        turn.set(None);
        let ticket = ticket.transfer(PoolRef::Borrowed(pool));
        Poll::Ready(Slot::new(ticket))
    }
}
