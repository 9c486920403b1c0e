//! Jobs in groups, each group waiting for the one before.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;

use crate::many::{Collect, Launcher};

/// Runs `make_job(item)` for `size` items at a time, and returns the outputs in input order.
///
/// No item of a batch is pulled until every job of the batch before has ended. So a batch lasts as
/// long as its slowest job; unless that boundary matters, [`Pool::map`](crate::Pool::map) is faster.
///
/// # Panics
///
/// If `size` is zero.
///
/// # Cancel safety
///
/// Dropping the future drops the running jobs and the outputs so far.
///
/// # Restart servers two at a time
///
/// ```
/// async fn restart(server: &str) -> bool {
///     !server.is_empty()
/// }
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let servers = ["a", "b", "c", "d", "e"];
///     let healthy = anysem::batches(2, servers, restart).await;
///     assert_eq!(healthy, [true; 5]);
/// }
/// ```
#[track_caller]
pub fn batches<I, F, Fut>(
    size: usize,
    items: I,
    make_job: F,
) -> Batches<I::IntoIter, I::Item, F, Fut, Fut::Output>
where
    I: IntoIterator,
    F: FnMut(I::Item) -> Fut,
    Fut: Future,
{
    assert!(size > 0, "a batch's size must be at least 1");
    let launcher = InBatches {
        make_job,
        size,
        started: 0,
        ended: 0,
    };
    Batches(Collect::new(items.into_iter(), launcher))
}

/// The future of [`batches`].
#[must_use = "futures do nothing unless polled"]
pub struct Batches<I, Item, F, Fut, T>(Collect<I, Item, Fut, InBatches<F>, T>);

opaque_debug!(Batches<I, Item, F, Fut, T>);

impl<I, Item, F, Fut, T> Future for Batches<I, Item, F, Fut, T>
where
    I: Iterator<Item = Item>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = T>,
{
    type Output = Vec<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Vec<T>> {
        self.0.poll_all(cx)
    }
}

/// Counts the jobs of the current batch.
struct InBatches<F> {
    make_job: F,
    size: usize,
    started: usize,
    ended: usize,
}

impl<Item, F: FnMut(Item) -> Fut, Fut: Future> Launcher<Item, Fut> for InBatches<F> {
    type Output = Fut::Output;

    fn limit(&self) -> usize {
        self.size
    }

    fn poll_item(
        &mut self,
        source: Pin<&mut impl Stream<Item = Item>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Item>> {
        if self.started < self.size {
            source.poll_next(cx)
        } else {
            Poll::Pending
        }
    }

    fn start(&mut self, item: Item) -> Fut {
        self.started += 1;
        (self.make_job)(item)
    }

    fn poll_job(&mut self, job: Pin<&mut Fut>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        job.poll(cx)
    }

    fn job_ended(&mut self) {
        self.ended += 1;
        if self.ended == self.size {
            (self.started, self.ended) = (0, 0);
        }
    }
}
