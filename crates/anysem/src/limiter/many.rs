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
    DefaultAfter, DefaultIf, DefaultOn, JobOptions, Options, PerItem, RequestOptions,
};
use super::setters::{job_setters, option_setters, queue_setters};
use super::shared::Shared;
use crate::many::{Buffered, Collect, Order};

impl Limiter {
    /// [Runs](Self::run) a job for every item, and returns an outcome for each in input order.
    /// `make_attempt` gets a clone of the item and the attempt's number.
    ///
    /// One item of each key waits in the queue at a time, so `max_queue` does not apply and an item's
    /// `queue_timeout` starts only then. None follows while as many of that key wait for a retry as
    /// the limit (but at least 32, and at most 1,024), so a server that is down does not draw the
    /// whole input into back-off.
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
    /// Call each host once a second, and all hosts side by side:
    ///
    /// ```
    /// use anysem::{Limiter, Rate, Timer};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).rate_per_key(Rate::per_second(1)).build();
    ///     let (began, pages) = (Tokio.now(), [("a", 1), ("a", 2), ("b", 1), ("b", 2)]);
    ///     let seconds = api
    ///         .map(pages, async |_, _| Ok::<_, String>((Tokio.now() - began).as_secs()))
    ///         .per_item(|(host, _), options| options.key(host))
    ///         .await;
    ///     assert_eq!(seconds, [Ok(0), Ok(1), Ok(0), Ok(1)]);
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
            items: Collect::new(items.into_iter(), launcher),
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
            items: Buffered::new(Order::Completion, source, launcher),
        }
    }
}

type Placed<T, E> = (usize, Result<T, Error<E>>);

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
    Opt = (),
> {
    #[expect(
        clippy::type_complexity,
        reason = "an alias would repeat every parameter"
    )]
    items: Collect<
        I,
        Item,
        ItemJob<Item, Fut>,
        ItemLauncher<Item, F, If, After, On, Fb, Opt>,
        Placed<T, E>,
    >,
}

pin_project! {
    /// The stream of [`Limiter::stream_unordered`].
    #[must_use = "streams do nothing unless polled"]
    pub struct Unordered<S, Item, F, Fut, T, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>, Fb = NoFeedback, Opt = ()> {
        #[pin]
        items: Buffered<S, Item, ItemJob<Item, Fut>, ItemLauncher<Item, F, If, After, On, Fb, Opt>, Placed<T, E>>,
    }
}

macro_rules! item_setters {
    ($name:ident, $read_ahead:literal) => {
        option_setters!($name<S, Item, F, Fut, T, E>, Opt);

        impl<S, Item, F, Fut, T, E, If, After, On, Fb, Opt> $name<S, Item, F, Fut, T, E, If, After, On, Fb, Opt> {
            /// Calls `set` once for each item, to give it a key, a charge or any other option of its
            /// own. It starts from the options that are set for all. [`Limiter::map`] has an example.
            ///
            /// Items are then [read ahead](Self::read_ahead), so that one key's do not hold up
            /// another's. Those of one key and priority start in their order, and an item's
            /// `queue_timeout` and `deadline` begin when it is the first of them to wait.
            pub fn per_item<New>(self, set: New) -> $name<S, Item, F, Fut, T, E, If, After, On, Fb, New>
            where
                New: FnMut(&Item, RequestOptions) -> RequestOptions,
            {
                let items = self.items.with_launcher(|old| old.with_per_item(set, $read_ahead));
                $name { items }
            }

            /// Pulls at most this many items that have not started. The default is 1, or with
            #[doc = concat!("[`per_item`](Self::per_item) ", stringify!($read_ahead), ".")]
            ///
            /// # Panics
            ///
            /// If `items` is 0.
            #[track_caller]
            pub fn read_ahead(self, items: usize) -> Self {
                assert!(items > 0, "the `read_ahead` must be at least 1");
                let items = self.items.with_launcher(|old| old.with_read_ahead(items));
                Self { items }
            }

            fn with_options<A, B, C, D>(
                self,
                change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
            ) -> $name<S, Item, F, Fut, T, E, A, B, C, D, Opt> {
                let items = self.items.with_launcher(|old| old.with_options(change));
                $name { items }
            }

            fn shared(&self) -> &Shared {
                self.items.launcher().shared()
            }

            fn with_job_options(self, change: impl FnOnce(&mut JobOptions)) -> Self {
                let items = self.items.with_launcher(|old| old.with_job_options(change));
                Self { items }
            }
        }
    };
}

item_setters!(Map, 1_000_000);
item_setters!(Unordered, 1_024);

impl<I, Item, F, Fut, T, E, If, After, On, Fb, Opt> Future
    for Map<I, Item, F, Fut, T, E, If, After, On, Fb, Opt>
where
    I: Iterator<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
    Opt: PerItem<Item>,
{
    type Output = Vec<Result<T, Error<E>>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.items.poll_all(cx).map(|mut placed| {
            placed.sort_unstable_by_key(|it| it.0);
            placed.into_iter().map(|it| it.1).collect()
        })
    }
}

impl<S, Item, F, Fut, T, E, If, After, On, Fb, Opt> Stream
    for Unordered<S, Item, F, Fut, T, E, If, After, On, Fb, Opt>
where
    S: Stream<Item = Item>,
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
    Opt: PerItem<Item>,
{
    type Item = Result<T, Error<E>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().items.poll_next(cx).map(|next| Some(next?.1))
    }
}

impl<S, Item, F, Fut, T, E, If, After, On, Fb, Opt> FusedStream
    for Unordered<S, Item, F, Fut, T, E, If, After, On, Fb, Opt>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.items.is_terminated()
    }
}
