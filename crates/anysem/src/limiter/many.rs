//! Submitting a job for each item of an iterator or stream.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::error::Error;
use super::feedback::{Feedback, NoFeedback, OnAttempt};
use super::handle::Limiter;
use super::items::{ItemJob, ItemLauncher, Kind};
use super::options::{
    DefaultAfter, DefaultIf, DefaultOn, JobOptions, Options, job_setters, option_setters,
    queue_setters,
};
use super::shared::Shared;
use crate::many::{Buffered, Collect, Order};

impl Limiter {
    /// [Runs](Self::run) a job for every item, and returns an outcome for each in input order.
    /// `make_attempt` gets a clone of the item and the attempt's number.
    ///
    /// Items are pulled one at a time, so `max_queue` does not apply and an item's
    /// `queue_timeout` starts when it is pulled. None is pulled while as many items wait for a
    /// retry as the limit (but at least 32, and at most 1,024), so a server that is down does not
    /// draw the whole input into back-off.
    ///
    /// After [`clear`](Self::clear) or [`close`](Self::close), every item that is not running
    /// gets that error, pulled or not.
    ///
    /// # Examples
    ///
    /// Fetch a list, five at a time, with retries:
    ///
    /// ```
    /// use anysem::{Limiter, Retry};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn size_of(url: &str) -> Result<usize, String> {
    ///     Ok(url.len())
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(5).retry(Retry::new()).build();
    ///     let sizes = api.map(["/a", "/bb"], |url, _attempt| size_of(url)).await;
    ///     assert_eq!(sizes, [Ok(2), Ok(3)]);
    /// }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running attempts and the outcomes so far, and frees the slots.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn map<I, F, Fut, T, E>(
        &self,
        items: I,
        make_attempt: F,
    ) -> Map<I::IntoIter, I::Item, F, Fut, T, E>
    where
        I: IntoIterator<Item: Clone>,
        F: FnMut(I::Item, u32) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let launcher = ItemLauncher::new(&self.0, Kind::Map, make_attempt, Options::new(&self.0));
        Map {
            collect: Collect::new(items.into_iter(), launcher),
        }
    }

    /// Like [`map`](Self::map) over a stream, yielding each outcome as its job ends.
    ///
    /// A stream may have no end, so [`clear`](Self::clear) affects only items already pulled.
    /// After [`close`](Self::close) each further item yields [`Error::Closed`].
    ///
    /// Jobs move only while the stream is polled: see [`Pool::stream`](crate::Pool::stream). If an
    /// item's turn comes meanwhile, other jobs wait a second for it and then pass it.
    ///
    /// # Examples
    ///
    /// Handle each reply as it comes:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem_tokio::Tokio;
    /// use futures_util::{StreamExt, stream};
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(5).build();
    ///     let mut replies =
    ///         api.stream_unordered(stream::iter(1..=3), |n, _| async move { Ok::<_, String>(n * 2) });
    ///     let mut sum = 0;
    ///     while let Some(reply) = replies.next().await {
    ///         sum += reply.unwrap();
    ///     }
    ///     assert_eq!(sum, 12);
    /// }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses nothing. Dropping the stream drops its jobs and frees their slots.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn stream_unordered<S, F, Fut, T, E>(
        &self,
        source: S,
        make_attempt: F,
    ) -> Unordered<S, S::Item, F, Fut, T, E>
    where
        S: Stream<Item: Clone>,
        F: FnMut(S::Item, u32) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let launcher =
            ItemLauncher::new(&self.0, Kind::Stream, make_attempt, Options::new(&self.0));
        Unordered {
            buffer: Buffered::new(Order::Completion, source, launcher),
        }
    }
}

type Outcome<T, E> = Result<T, Error<E>>;
type CollectItems<I, Item, F, Fut, T, E, If, After, On, Fb> =
    Collect<I, Item, ItemJob<Item, Fut>, ItemLauncher<F, If, After, On, Fb>, Outcome<T, E>>;
type BufferItems<S, Item, F, Fut, T, E, If, After, On, Fb> =
    Buffered<S, Item, ItemJob<Item, Fut>, ItemLauncher<F, If, After, On, Fb>, Outcome<T, E>>;

/// The future of [`Limiter::map`].
#[must_use = "futures do nothing unless polled"]
pub struct Map<
    I,
    Item,
    F,
    Fut,
    T,
    E,
    If = DefaultIf<E>,
    After = DefaultAfter<E>,
    On = DefaultOn<E>,
    Fb = NoFeedback,
> {
    collect: CollectItems<I, Item, F, Fut, T, E, If, After, On, Fb>,
}

option_setters!(Map<I, Item, F, Fut, T, E>);

impl<I, Item, F, Fut, T, E, If, After, On, Fb> Map<I, Item, F, Fut, T, E, If, After, On, Fb> {
    fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> Map<I, Item, F, Fut, T, E, A, B, C, D> {
        Map {
            collect: self.collect.with_launcher(|old| old.with_options(change)),
        }
    }

    fn shared(&self) -> &Shared {
        self.collect.launcher().shared()
    }

    fn with_job_options(self, change: impl FnOnce(&mut JobOptions)) -> Self {
        Self {
            collect: self
                .collect
                .with_launcher(|old| old.with_job_options(change)),
        }
    }
}

impl<I, Item, F, Fut, T, E, If, After, On, Fb> Future
    for Map<I, Item, F, Fut, T, E, If, After, On, Fb>
where
    I: Iterator<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
{
    type Output = Vec<Result<T, Error<E>>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.collect.poll_all(cx)
    }
}

pin_project! {
    /// The stream of [`Limiter::stream_unordered`].
    #[must_use = "streams do nothing unless polled"]
    pub struct Unordered<S, Item, F, Fut, T, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>, Fb = NoFeedback> {
        #[pin]
        buffer: BufferItems<S, Item, F, Fut, T, E, If, After, On, Fb>,
    }
}

option_setters!(Unordered<S, Item, F, Fut, T, E>);

impl<S, Item, F, Fut, T, E, If, After, On, Fb> Unordered<S, Item, F, Fut, T, E, If, After, On, Fb> {
    fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> Unordered<S, Item, F, Fut, T, E, A, B, C, D> {
        Unordered {
            buffer: self.buffer.with_launcher(|old| old.with_options(change)),
        }
    }

    fn shared(&self) -> &Shared {
        self.buffer.launcher().shared()
    }

    fn with_job_options(self, change: impl FnOnce(&mut JobOptions)) -> Self {
        Self {
            buffer: self
                .buffer
                .with_launcher(|old| old.with_job_options(change)),
        }
    }
}

impl<S, Item, F, Fut, T, E, If, After, On, Fb> Stream
    for Unordered<S, Item, F, Fut, T, E, If, After, On, Fb>
where
    S: Stream<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
{
    type Item = Result<T, Error<E>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().buffer.poll_next(cx)
    }
}

impl<S, Item, F, Fut, T, E, If, After, On, Fb> FusedStream
    for Unordered<S, Item, F, Fut, T, E, If, After, On, Fb>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.buffer.is_terminated()
    }
}
