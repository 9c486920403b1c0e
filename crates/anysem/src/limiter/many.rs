//! Submitting a job for each item of an iterator or stream.

use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::items::{ItemJob, ItemLauncher};
use super::options::{DefaultAfter, DefaultIf, DefaultOn, Options, option_setters, term_setters};
use super::{Error, Limiter};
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
    /// # Cancel safety
    ///
    /// Dropping the future drops the running attempts and the outcomes so far, and frees the slots.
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
        let era = Some(self.shared().era());
        let launcher = ItemLauncher::new(self.0.clone(), era, make_attempt, Options::new());
        Map {
            gather: Collect::new(items.into_iter(), launcher),
        }
    }

    /// Like [`map`](Self::map) over a stream, yielding each outcome as its job ends.
    ///
    /// A stream may have no end, so [`clear`](Self::clear) affects only items already pulled.
    /// After [`close`](Self::close) each further item yields [`Error::Closed`].
    ///
    /// Jobs move only while the stream is polled: see [`Pool::stream`](crate::Pool::stream). An
    /// item that is first in line for the rate meanwhile holds up every other job of the limiter,
    /// however many slots are free.
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses nothing. Dropping the stream drops its jobs and frees their slots.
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
        let launcher = ItemLauncher::new(self.0.clone(), None, make_attempt, Options::new());
        Unordered {
            buffer: Buffered::new(Order::Completion, source, launcher),
        }
    }
}

type Outcome<T, E> = Result<T, Error<E>>;
type GatherItems<I, Item, Fut, L, T, E> = Collect<I, Item, ItemJob<Item, Fut>, L, Outcome<T, E>>;
type BufferItems<S, Item, Fut, L, T, E> = Buffered<S, Item, ItemJob<Item, Fut>, L, Outcome<T, E>>;

/// The future of [`Limiter::map`].
#[must_use = "futures do nothing unless polled"]
pub struct Map<I, Item, F, Fut, T, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>>
{
    gather: GatherItems<I, Item, Fut, ItemLauncher<F, If, After, On>, T, E>,
}

option_setters!(Map<I, Item, F, Fut, T, E>);

impl<I, Item, F, Fut, T, E, If, After, On> Map<I, Item, F, Fut, T, E, If, After, On> {
    fn with_options<A, B, C>(
        self,
        change: impl FnOnce(Options<If, After, On>) -> Options<A, B, C>,
    ) -> Map<I, Item, F, Fut, T, E, A, B, C> {
        Map {
            gather: self.gather.with_launcher(|old| old.with_options(change)),
        }
    }
}

impl<I, Item, F, Fut, T, E, If, After, On> Future for Map<I, Item, F, Fut, T, E, If, After, On>
where
    I: Iterator<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
{
    type Output = Vec<Result<T, Error<E>>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.gather.poll_all(cx)
    }
}

pin_project! {
    /// The stream of [`Limiter::stream_unordered`].
    #[must_use = "streams do nothing unless polled"]
    pub struct Unordered<S, Item, F, Fut, T, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>> {
        #[pin]
        buffer: BufferItems<S, Item, Fut, ItemLauncher<F, If, After, On>, T, E>,
    }
}

option_setters!(Unordered<S, Item, F, Fut, T, E>);

impl<S, Item, F, Fut, T, E, If, After, On> Unordered<S, Item, F, Fut, T, E, If, After, On> {
    fn with_options<A, B, C>(
        self,
        change: impl FnOnce(Options<If, After, On>) -> Options<A, B, C>,
    ) -> Unordered<S, Item, F, Fut, T, E, A, B, C> {
        Unordered {
            buffer: self.buffer.with_launcher(|old| old.with_options(change)),
        }
    }
}

impl<S, Item, F, Fut, T, E, If, After, On> Stream
    for Unordered<S, Item, F, Fut, T, E, If, After, On>
where
    S: Stream<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
{
    type Item = Result<T, Error<E>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().buffer.poll_next(cx)
    }
}

impl<S, Item, F, Fut, T, E, If, After, On> FusedStream
    for Unordered<S, Item, F, Fut, T, E, If, After, On>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.buffer.is_terminated()
    }
}
