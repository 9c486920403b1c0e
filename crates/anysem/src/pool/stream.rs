//! A job for each item of a stream, with the outputs as a stream.

use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::Pool;
use super::launcher::InlineLauncher;
use crate::many::{Buffered, Order};

impl Pool {
    /// Runs `make_job(item)` for every item of `source`, and yields the outputs in input order.
    ///
    /// It runs at most a [window](Ordered::window) of items ahead of the next output, so one slow
    /// job can leave slots unused. [`stream_unordered`](Self::stream_unordered) does not.
    ///
    /// # Jobs move only while the stream is polled
    ///
    /// While the consumer is busy with an output, the jobs stand still and keep their slots.
    /// Their timeouts run on, and a consumer that waits for a slot of the same pool may wait for
    /// ever. [`spawn_stream`](crate::SharedPool::spawn_stream) has neither problem.
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses nothing. Dropping the stream drops its jobs and frees their slots.
    ///
    /// # Process an endless input in order
    ///
    /// ```
    /// use anysem::Pool;
    /// use futures_util::{StreamExt, stream};
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let pool = Pool::new(2);
    ///     let mut squares = pool.stream(stream::iter(1..), |n| async move { n * n });
    ///     assert_eq!(squares.next().await, Some(1));
    ///     assert_eq!(squares.next().await, Some(4));
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn stream<S, F, Fut>(
        &self,
        source: S,
        make_job: F,
    ) -> Ordered<'_, S, S::Item, F, Fut, Fut::Output>
    where
        S: Stream,
        F: FnMut(S::Item) -> Fut,
        Fut: Future,
    {
        Ordered {
            buffer: Buffered::new(
                Order::Input,
                source,
                InlineLauncher::for_stream(self, make_job),
            ),
        }
    }

    /// Like [`stream`](Self::stream), but yields each output as its job ends. Here too, jobs move only
    /// while the stream is polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses nothing. Dropping the stream drops its jobs and frees their slots.
    ///
    /// # Handle each result as soon as it is there
    ///
    /// ```
    /// use anysem::Pool;
    /// use futures_util::{StreamExt, stream};
    /// use std::time::Duration;
    ///
    /// async fn download(seconds: u64) -> u64 {
    ///     tokio::time::sleep(Duration::from_secs(seconds)).await;
    ///     seconds
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let pool = Pool::new(3);
    ///     let done = pool.stream_unordered(stream::iter([3, 1, 2]), download);
    ///     assert_eq!(done.collect::<Vec<_>>().await, [1, 2, 3]);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn stream_unordered<S, F, Fut>(
        &self,
        source: S,
        make_job: F,
    ) -> Unordered<'_, S, S::Item, F, Fut, Fut::Output>
    where
        S: Stream,
        F: FnMut(S::Item) -> Fut,
        Fut: Future,
    {
        Unordered {
            buffer: Buffered::new(
                Order::Completion,
                source,
                InlineLauncher::for_stream(self, make_job),
            ),
        }
    }
}

macro_rules! stream_launcher {
    ($(#[$doc:meta])* $name:ident) => {
        pin_project! {
            $(#[$doc])*
            #[must_use = "streams do nothing unless polled"]
            pub struct $name<'a, S, Item, F, Fut, T> {
                #[pin]
                buffer: Buffered<S, Item, Fut, InlineLauncher<'a, F>, T>,
            }
        }

        opaque_debug!($name<'a, S, Item, F, Fut, T>);

        impl<S, Item, F, Fut, T> Stream for $name<'_, S, Item, F, Fut, T>
        where
            S: Stream<Item = Item>,
            F: FnMut(Item) -> Fut,
            Fut: Future<Output = T>,
        {
            type Item = T;

            fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
                self.project().buffer.poll_next(cx)
            }
        }

        impl<S, Item, F, Fut, T> FusedStream for $name<'_, S, Item, F, Fut, T>
        where
            Self: Stream,
        {
            fn is_terminated(&self) -> bool {
                self.buffer.is_terminated()
            }
        }
    };
}

stream_launcher! {
    /// The stream of [`Pool::stream`].
    Ordered
}

stream_launcher! {
    /// The stream of [`Pool::stream_unordered`].
    Unordered
}

impl<S, Item, F, Fut, T> Ordered<'_, S, Item, F, Fut, T> {
    /// Lets at most `items` be started and not yet yielded. By default that is the pool's limit,
    /// and follows it. A wider window keeps the slots busy behind a slow job, and holds more
    /// outputs in memory.
    ///
    /// # Panics
    ///
    /// If `items` is 0.
    ///
    /// # Keep working behind a slow job
    ///
    /// ```
    /// use anysem::Pool;
    /// use futures_util::{StreamExt, stream};
    /// use std::time::Duration;
    ///
    /// async fn download(seconds: u64) -> u64 {
    ///     tokio::time::sleep(Duration::from_secs(seconds)).await;
    ///     seconds
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let (pool, began) = (Pool::new(2), tokio::time::Instant::now());
    ///     let done = pool.stream(stream::iter([3, 1, 1, 1]), download).window(4);
    ///     assert_eq!(done.collect::<Vec<_>>().await, [3, 1, 1, 1]);
    ///     assert_eq!(began.elapsed(), Duration::from_secs(3));
    /// }
    /// ```
    #[track_caller]
    pub fn window(mut self, items: usize) -> Self {
        self.buffer.set_window(items);
        self
    }
}
