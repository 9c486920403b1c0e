//! A job for each item of an iterator, with the outputs collected.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::Pool;
use super::launcher::InlineLauncher;
use crate::many::Collect;

type InlineCollect<'a, I, Item, F, Fut, Kept> = Collect<I, Item, Fut, InlineLauncher<'a, F>, Kept>;

impl Pool {
    /// Runs `make_job(item)` for every item, and returns the outputs in input order.
    ///
    /// Items are pulled one at a time, and `make_job` is called once the item has its slot. A
    /// slow job holds up no other. Apart from the outputs, memory follows the limit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running jobs and the outputs so far, and frees the slots.
    ///
    /// # Process a list, two items at a time
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let pool = Pool::new(2);
    ///     let squares = pool.map(1..=4, |n| async move { n * n }).await;
    ///     assert_eq!(squares, [1, 4, 9, 16]);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn map<I, F, Fut>(
        &self,
        items: I,
        make_job: F,
    ) -> Map<'_, I::IntoIter, I::Item, F, Fut, Fut::Output>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Fut,
        Fut: Future,
    {
        Map(Collect::new(
            items.into_iter(),
            InlineLauncher::for_map(self, make_job),
        ))
    }

    /// Like [`map`](Self::map), but stops at the first error.
    ///
    /// # Errors
    ///
    /// The first error to happen. The running jobs are dropped and no more items are pulled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running jobs and the outputs so far, and frees the slots.
    ///
    /// # Stop at the first bad item
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let pool = Pool::new(2);
    ///     let parse = |text: &'static str| async move { text.parse::<u8>() };
    ///     assert_eq!(pool.try_map(["1", "2"], parse).await, Ok(vec![1, 2]));
    ///     assert!(pool.try_map(["1", "two", "3"], parse).await.is_err());
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_map<I, F, Fut, T, E>(
        &self,
        items: I,
        make_job: F,
    ) -> TryMap<'_, I::IntoIter, I::Item, F, Fut, T>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        TryMap(Collect::new(
            items.into_iter(),
            InlineLauncher::for_map(self, make_job),
        ))
    }

    /// Like [`map`](Self::map), but stops at the first success: the running jobs are dropped and
    /// no more items are pulled.
    ///
    /// # Errors
    ///
    /// If no job succeeds, every error in input order. With no items, that is an empty `Vec`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running jobs and the outputs so far, and frees the slots.
    ///
    /// # Ask mirrors until one answers
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// async fn ping(host: &str) -> Result<&str, u16> {
    ///     if host.starts_with("down") { Err(503) } else { Ok(host) }
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let mirrors = ["down.example", "up.example", "spare.example"];
    ///     assert_eq!(Pool::new(2).first_ok(mirrors, ping).await, Ok("up.example"));
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn first_ok<I, F, Fut, T, E>(
        &self,
        items: I,
        make_job: F,
    ) -> FirstOk<'_, I::IntoIter, I::Item, F, Fut, E>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        FirstOk(Collect::new(
            items.into_iter(),
            InlineLauncher::for_map(self, make_job),
        ))
    }
}

/// The future of [`Pool::map`].
#[must_use = "futures do nothing unless polled"]
pub struct Map<'a, I, Item, F, Fut, T>(InlineCollect<'a, I, Item, F, Fut, T>);

opaque_debug!(Map<'a, I, Item, F, Fut, T>);

impl<I, Item, F, Fut, T> Future for Map<'_, I, Item, F, Fut, T>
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

/// The future of [`Pool::try_map`].
#[must_use = "futures do nothing unless polled"]
pub struct TryMap<'a, I, Item, F, Fut, T>(InlineCollect<'a, I, Item, F, Fut, T>);

opaque_debug!(TryMap<'a, I, Item, F, Fut, T>);

impl<I, Item, F, Fut, T, E> Future for TryMap<'_, I, Item, F, Fut, T>
where
    I: Iterator<Item = Item>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    type Output = Result<Vec<T>, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Vec<T>, E>> {
        self.0.poll_until(cx, |result| result)
    }
}

/// The future of [`Pool::first_ok`].
#[must_use = "futures do nothing unless polled"]
pub struct FirstOk<'a, I, Item, F, Fut, E>(InlineCollect<'a, I, Item, F, Fut, E>);

opaque_debug!(FirstOk<'a, I, Item, F, Fut, E>);

impl<I, Item, F, Fut, T, E> Future for FirstOk<'_, I, Item, F, Fut, E>
where
    I: Iterator<Item = Item>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    type Output = Result<T, Vec<E>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, Vec<E>>> {
        self.0.poll_until(cx, swap).map(swap)
    }
}

fn swap<A, B>(result: Result<A, B>) -> Result<B, A> {
    result.map_or_else(Ok, Err)
}
