//! Maps and streams that give each job a task of its own.

mod launcher;
mod revocable;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::Pool;
use super::slot::PoolRef;
use crate::Spawn;
use crate::many::{Buffered, Collect, Order};
use launcher::SpawnLauncher;

mod sealed {
    /// Only this crate can name the trait or build what it returns.
    pub trait Sealed {
        fn shared_ref(self) -> SharedRef;
    }

    pub struct SharedRef(pub(super) super::PoolRef<'static>);

    opaque_debug!(SharedRef);
}

impl sealed::Sealed for &'static Pool {
    fn shared_ref(self) -> sealed::SharedRef {
        sealed::SharedRef(PoolRef::Borrowed(self))
    }
}

impl sealed::Sealed for &Arc<Pool> {
    fn shared_ref(self) -> sealed::SharedRef {
        sealed::SharedRef(PoolRef::Shared(Arc::clone(self)))
    }
}

impl SharedPool for &'static Pool {}
impl SharedPool for &Arc<Pool> {}

/// Maps and streams that spawn their jobs, for a [`Pool`] in an `Arc` or a `static`.
///
/// Each job gets a task once it has its slot, so jobs use every core and go on while the caller
/// is busy. Only the jobs and their outputs must be `Send + 'static`, not the items or the closure.
///
/// # Spread jobs over the runtime's threads
///
/// ```
/// use anysem::{Pool, SharedPool};
/// use anysem_tokio::Tokio;
///
/// static POOL: Pool = Pool::new(2);
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let squares = POOL.spawn_map(Tokio, 1..=3, |n| async move { n * n }).await;
///     assert_eq!(squares, [1, 4, 9]);
/// }
/// ```
pub trait SharedPool: sealed::Sealed + Sized {
    /// Like [`Pool::map`], with a task for each job.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future aborts its tasks. Each frees its slot when the runtime drops it.
    ///
    /// # Panics
    ///
    /// A job's panic is resumed in whoever polls the map.
    ///
    /// # Spawn jobs from borrowed items
    ///
    /// ```
    /// use anysem::{Pool, SharedPool};
    /// use anysem_tokio::Tokio;
    /// use std::sync::Arc;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let pool = Arc::new(Pool::new(2));
    ///     let names = vec![String::from("a.txt"), String::from("bb.txt")];
    ///     let lengths = pool.spawn_map(Tokio, &names, |name| {
    ///         let name = name.clone();
    ///         async move { name.len() }
    ///     });
    ///     assert_eq!(lengths.await, [5, 6]);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn spawn_map<R, I, F, Fut, T>(
        self,
        runtime: R,
        items: I,
        make_job: F,
    ) -> SpawnMap<R, I::IntoIter, I::Item, F, R::Task<T>, T>
    where
        R: Spawn,
        I: IntoIterator,
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        let launcher = SpawnLauncher::for_map(self.shared_ref().0, runtime, make_job);
        SpawnMap(Collect::new(items.into_iter(), launcher))
    }

    /// Like [`Pool::stream`], with a task for each job.
    ///
    /// While the consumer is busy with an output, started jobs finish and free their slots, and
    /// no more are started. The stream leaves the pool's line meanwhile, so that it holds no slot
    /// that it cannot use, and the consumer may itself wait on the same pool.
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses no output. If the stream was waiting for a slot and is not polled
    /// soon after it gets one, the slot goes to the next in the queue. For that, a stream that has had to
    /// wait keeps one more task, which takes no slot.
    ///
    /// Dropping the stream aborts its tasks.
    ///
    /// # Panics
    ///
    /// A job's panic is resumed in whoever polls the stream.
    ///
    /// # Use the same pool for each output
    ///
    /// ```
    /// use anysem::{Pool, SharedPool};
    /// use anysem_tokio::Tokio;
    /// use futures_util::{StreamExt, stream};
    ///
    /// static POOL: Pool = Pool::new(2);
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let mut pages = POOL.spawn_stream(Tokio, stream::iter(1..=4), |n| async move { n });
    ///     let mut total = 0;
    ///     while let Some(page) = pages.next().await {
    ///         total += POOL.run(async { page * 10 }).await;
    ///     }
    ///     assert_eq!(total, 100);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn spawn_stream<R, S, F, Fut, T>(
        self,
        runtime: R,
        source: S,
        make_job: F,
    ) -> SpawnStream<R, S, S::Item, F, R::Task<T>, T>
    where
        R: Spawn,
        S: Stream,
        F: FnMut(S::Item) -> Fut,
        Fut: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        let launcher = SpawnLauncher::for_stream(self.shared_ref().0, runtime, make_job);
        SpawnStream {
            buffer: Buffered::new(Order::Input, source, launcher),
        }
    }
}

/// The future of [`SharedPool::spawn_map`].
#[must_use = "futures do nothing unless polled"]
pub struct SpawnMap<R, I, Item, F, Task, T>(Collect<I, Item, Task, SpawnLauncher<R, F>, T>);

opaque_debug!(SpawnMap<R, I, Item, F, Task, T>);

impl<R, I, Item, F, Fut, Task, T> Future for SpawnMap<R, I, Item, F, Task, T>
where
    R: Spawn<Task<T> = Task>,
    I: Iterator<Item = Item>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = T> + Send + 'static,
    Task: Future<Output = T>,
    T: Send + 'static,
{
    type Output = Vec<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Vec<T>> {
        self.0.poll_all(cx)
    }
}

pin_project! {
    /// The stream of [`SharedPool::spawn_stream`].
    #[must_use = "streams do nothing unless polled"]
    pub struct SpawnStream<R, S, Item, F, Task, T> {
        #[pin]
        buffer: Buffered<S, Item, Task, SpawnLauncher<R, F>, T>,
    }
}

opaque_debug!(SpawnStream<R, S, Item, F, Task, T>);

impl<R, S, Item, F, Task, T> SpawnStream<R, S, Item, F, Task, T> {
    /// See [`Ordered::window`](crate::pool::Ordered::window).
    ///
    /// # Panics
    ///
    /// If `items` is 0.
    ///
    /// # Keep working while one job is slow
    ///
    /// ```
    /// use anysem::{Pool, SharedPool, Timer};
    /// use anysem_tokio::Tokio;
    /// use futures_util::{StreamExt, stream};
    /// use std::time::Duration;
    ///
    /// static POOL: Pool = Pool::new(2);
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let began = Tokio.now();
    ///     let job = |seconds| Tokio.sleep(Duration::from_secs(seconds));
    ///     let outputs = POOL.spawn_stream(Tokio, stream::iter([3, 1, 1, 1]), job).window(4);
    ///     assert_eq!(outputs.count().await, 4);
    ///     assert_eq!(Tokio.now() - began, Duration::from_secs(3));
    /// }
    /// ```
    #[track_caller]
    pub fn window(mut self, items: usize) -> Self {
        self.buffer.set_window(items);
        self
    }
}

impl<R, S, Item, F, Fut, Task, T> Stream for SpawnStream<R, S, Item, F, Task, T>
where
    R: Spawn<Task<T> = Task>,
    S: Stream<Item = Item>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = T> + Send + 'static,
    Task: Future<Output = T>,
    T: Send + 'static,
{
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.project().buffer.poll_next(cx)
    }
}

impl<R, S, Item, F, Task, T> FusedStream for SpawnStream<R, S, Item, F, Task, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.buffer.is_terminated()
    }
}
