//! What a pool or limiter supplies to its maps and streams.

use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;

/// Decides when an item may start, and makes and polls its job.
///
/// It is dropped after its jobs, as soon as the map or stream ends. So a guard that keeps a pool or
/// limiter from being idle during a map is simply one of its fields.
pub(crate) trait Launcher<Item, Job> {
    type Output;

    /// The limit on running jobs. A stream also uses it to bound how far it runs ahead of its
    /// consumer, and reads it in every poll.
    fn limit(&self) -> usize;

    /// Waits until [`Self::limit`] differs from `seen`. Only a stream in [`Order::Input`] calls it,
    /// when its window is full: it then waits for no slot, so nothing else would wake it.
    ///
    /// [`Order::Input`]: super::Order::Input
    fn poll_limit_change(&mut self, _seen: usize, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }

    /// The map or stream is being polled, perhaps with another waker than the last time.
    fn poll_began(&mut self) {}

    /// Pulls the next item, if it wants one.
    #[inline]
    fn poll_item(
        &mut self,
        source: Pin<&mut impl Stream<Item = Item>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Item>> {
        source.poll_next(cx)
    }

    /// Waits until the item that was pulled may [`start`](Self::start).
    fn poll_ready(&mut self, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }

    fn start(&mut self, item: Item) -> Job;

    fn poll_job(&mut self, job: Pin<&mut Job>, cx: &mut Context<'_>) -> Poll<Self::Output>;

    /// A job has finished and been dropped.
    fn job_ended(&mut self) {}

    /// Nothing more starts for now, so whatever was held for a start can go.
    fn starts_ended(&mut self, _item_waits: bool) {}

    /// A stream is handing an output to its consumer, who may stay away for long.
    fn consumer_leaves(&mut self) {}
}
