//! Maps and streams that give each job a task of its own.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::future;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::limit_watch::LimitWatch;
use super::run::Guarded;
use super::ticket::Ticket;
use super::{AcquireOwned, Pool, PoolRef, Slot};
use crate::Spawn;
use crate::many::{Buffered, Collect, Launcher, Order};

mod sealed {
    /// Only this crate can name the trait or build what it returns.
    pub trait Sealed {
        fn handle(self) -> Handle;
    }

    pub struct Handle(pub(super) super::PoolRef<'static>);

    opaque_debug!(Handle);
}

impl sealed::Sealed for &'static Pool {
    fn handle(self) -> sealed::Handle {
        sealed::Handle(PoolRef::Borrowed(self))
    }
}

impl sealed::Sealed for &Arc<Pool> {
    fn handle(self) -> sealed::Handle {
        sealed::Handle(PoolRef::Shared(Arc::clone(self)))
    }
}

impl SharedPool for &'static Pool {}
impl SharedPool for &Arc<Pool> {}

/// The calls of a [`Pool`] that spawned tasks can outlive: one in an `Arc` or a `static`.
///
/// Each job gets a task once it has its slot, so jobs use every core and go on while the caller
/// is busy. Only the jobs and their outputs must be `Send + 'static`, not the items or the closure.
///
/// ```
/// use anysem::{Pool, SharedPool};
///
/// static POOL: Pool = Pool::new(2);
///
/// # let runtime = anysem_testkit::Executor::new();
/// # runtime.block_on(async {
/// let squares = POOL.spawn_map(&runtime, 1..=3, |n| async move { n * n }).await;
/// assert_eq!(squares, [1, 4, 9]);
/// # });
/// ```
///
/// # Cancel safety
///
/// Dropping the map or stream aborts its tasks. Each frees its slot when the runtime drops it.
///
/// # Panics
///
/// A job's panic is resumed in whoever polls the map or stream.
pub trait SharedPool: sealed::Sealed + Sized {
    /// Like [`Pool::map`], with a task for each job.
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
        let pool = self.handle().0;
        let launcher = InTasks {
            _unfinished: Some(Ticket::unfinished(pool.clone())),
            ..InTasks::new(pool, runtime, make_job)
        };
        SpawnMap(Collect::new(items.into_iter(), launcher))
    }

    /// Like [`Pool::stream`], with a task for each job.
    ///
    /// While the consumer is busy with an output, started jobs finish and free their slots, and
    /// no more are started. The stream leaves the pool's line meanwhile, so that it holds no slot
    /// that it cannot use, and the consumer may itself wait on the same pool.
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
        let launcher = InTasks::new(self.handle().0, runtime, make_job);
        SpawnStream {
            buffer: Buffered::new(Order::Input, source, launcher),
        }
    }
}

struct InTasks<R, F> {
    runtime: R,
    make_job: F,
    pool: PoolRef<'static>,
    acquire: AcquireOwned,
    /// Held from `poll_ready` to `start`.
    slot: Option<Slot<'static>>,
    limit_watch: LimitWatch<'static>,
    /// Keeps the pool from being idle during a map.
    _unfinished: Option<Ticket<PoolRef<'static>>>,
}

impl<R, F> InTasks<R, F> {
    fn new(pool: PoolRef<'static>, runtime: R, make_job: F) -> Self {
        Self {
            runtime,
            make_job,
            acquire: AcquireOwned::new(pool.clone()),
            pool,
            slot: None,
            limit_watch: LimitWatch::default(),
            _unfinished: None,
        }
    }
}

impl<R, Item, F, Fut, Task, T> Launcher<Item, Task> for InTasks<R, F>
where
    R: Spawn<Task<T> = Task>,
    F: FnMut(Item) -> Fut,
    Fut: Future<Output = T> + Send + 'static,
    Task: Future<Output = T>,
    T: Send + 'static,
{
    type Output = T;

    fn limit(&self) -> usize {
        self.pool.limit()
    }

    fn poll_limit_change(&mut self, seen: usize, cx: &mut Context<'_>) -> Poll<()> {
        self.limit_watch.poll_change(&self.pool, seen, cx)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.slot = Some(ready!(self.acquire.poll_slot(cx)));
        Poll::Ready(())
    }

    fn start(&mut self, item: Item) -> Task {
        let slot = future::ready(self.slot.take());
        let job = Guarded::new(slot, (self.make_job)(item));
        self.runtime.spawn(job)
    }

    fn poll_job(&mut self, task: Pin<&mut Task>, cx: &mut Context<'_>) -> Poll<T> {
        task.poll(cx)
    }

    fn consumer_leaves(&mut self) {
        self.acquire.leave_queue();
    }
}

/// The future of [`SharedPool::spawn_map`].
#[must_use = "futures do nothing unless polled"]
pub struct SpawnMap<R, I, Item, F, Task, T>(Collect<I, Item, Task, InTasks<R, F>, T>);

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
        buffer: Buffered<S, Item, Task, InTasks<R, F>, T>,
    }
}

opaque_debug!(SpawnStream<R, S, Item, F, Task, T>);

impl<R, S, Item, F, Task, T> SpawnStream<R, S, Item, F, Task, T> {
    /// See [`Ordered::window`](crate::pool::Ordered::window).
    ///
    /// # Panics
    ///
    /// If `items` is 0.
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
