//! The launcher for jobs that get a task of their own, one slot each.

use core::future;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::diagnostics::Trace;

use super::revocable::RevocableAcquire;
use crate::Spawn;
use crate::many::Launcher;
use crate::notify::LimitWatch;
use crate::pool::registration::Registration;
use crate::pool::run::Guarded;
use crate::pool::slot::PoolRef;
use crate::pool::{AcquireOwned, Slot};

pub(super) struct SpawnLauncher<R, F> {
    runtime: R,
    make_job: F,
    pool: PoolRef<'static>,
    /// Held from `poll_ready` to `start`.
    slot: Option<Slot<'static>>,
    caller: Caller,
}

enum Caller {
    Map {
        acquire: AcquireOwned,
        /// Keeps the pool from being idle.
        _unfinished: Registration<PoolRef<'static>>,
    },
    Stream {
        acquire: RevocableAcquire,
        limit_watch: LimitWatch<'static>,
    },
}

impl<R, F> SpawnLauncher<R, F> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn for_map(pool: PoolRef<'static>, runtime: R, make_job: F) -> Self {
        let caller = Caller::Map {
            acquire: AcquireOwned::new(pool.clone(), Trace::here()),
            _unfinished: Registration::unfinished(pool.clone()),
        };
        Self::new(pool, runtime, make_job, caller)
    }

    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn for_stream(pool: PoolRef<'static>, runtime: R, make_job: F) -> Self {
        let caller = Caller::Stream {
            acquire: RevocableAcquire::new(Trace::here()),
            limit_watch: LimitWatch::default(),
        };
        Self::new(pool, runtime, make_job, caller)
    }

    fn new(pool: PoolRef<'static>, runtime: R, make_job: F, caller: Caller) -> Self {
        Self {
            runtime,
            make_job,
            pool,
            slot: None,
            caller,
        }
    }
}

impl<R, Item, F, Fut, Task, T> Launcher<Item, Task> for SpawnLauncher<R, F>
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
        match &mut self.caller {
            Caller::Map { .. } => Poll::Pending,
            Caller::Stream { limit_watch, .. } => {
                limit_watch.poll_change(seen, || self.pool.clone().limit_change(seen), cx)
            }
        }
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.slot = Some(ready!(match &mut self.caller {
            Caller::Map { acquire, .. } => acquire.poll_slot(cx),
            Caller::Stream { acquire, .. } => acquire.poll_slot(&self.pool, &self.runtime, cx),
        }));
        Poll::Ready(())
    }

    fn start(&mut self, item: Item) -> Task {
        let slot = future::ready(self.slot.take().expect("`poll_ready` took a slot"));
        let job = Guarded::new(slot, (self.make_job)(item));
        self.runtime.spawn(job)
    }

    fn poll_job(&mut self, task: Pin<&mut Task>, cx: &mut Context<'_>) -> Poll<T> {
        task.poll(cx)
    }

    fn consumer_leaves(&mut self) {
        if let Caller::Stream { acquire, .. } = &mut self.caller {
            acquire.leave_queue();
        }
    }
}
