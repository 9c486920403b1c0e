//! The launcher for jobs that run inside the caller's task, one slot each.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::diagnostics::MapTrace;

use super::Pool;
use super::acquire::Start;
use super::registration::Registration;
use super::slot::PoolRef;
use crate::many::Launcher;
use crate::notify::LimitWatch;
use crate::shrink::is_sparse;

pub(super) struct InlineLauncher<'a, F> {
    make_job: F,
    pool: &'a Pool,
    /// One for each job, and between two jobs one more.
    slots: Vec<Registration<&'a Pool>>,
    jobs: usize,
    /// The place in the queue. It is kept while items start in slots that finished jobs leave behind.
    acquire: Pin<Box<Option<Start<'a>>>>,
    /// `acquire` has been polled in this poll of the map, so a grant will wake the task.
    will_be_woken: bool,
    limit_watch: LimitWatch<'a>,
    /// Keeps the pool from being idle during a map.
    _unfinished: Option<Registration<&'a Pool>>,
    trace: MapTrace,
}

impl<'a, F> InlineLauncher<'a, F> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn for_stream(pool: &'a Pool, make_job: F) -> Self {
        Self {
            make_job,
            pool,
            slots: Vec::new(),
            jobs: 0,
            acquire: Box::pin(None),
            will_be_woken: false,
            limit_watch: LimitWatch::default(),
            _unfinished: None,
            trace: MapTrace::here(),
        }
    }

    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn for_map(pool: &'a Pool, make_job: F) -> Self {
        Self {
            _unfinished: Some(Registration::unfinished(pool)),
            ..Self::for_stream(pool, make_job)
        }
    }

    #[inline(never)]
    fn poll_slot(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.acquire.is_none() {
            let registration = Registration::new(self.pool, self.trace.fork());
            self.acquire.set(Some(Start::new(registration)));
        }
        self.will_be_woken = true;
        if let Some(acquire) = self.acquire.as_mut().as_pin_mut() {
            let mut slot = ready!(acquire.poll(cx));
            // Slots pass from job to job, so `self.trace` records the jobs instead.
            slot.trace.clear();
            self.slots.push(slot);
        }
        self.acquire.set(None);
        Poll::Ready(())
    }

    #[inline(never)]
    fn free_spare_slot(&mut self) {
        self.slots.pop();
        if is_sparse(self.slots.len(), self.slots.capacity()) {
            self.slots.shrink_to(self.slots.capacity() / 2);
        }
    }
}

impl<Item, Fut: Future, F: FnMut(Item) -> Fut> Launcher<Item, Fut> for InlineLauncher<'_, F> {
    type Output = Fut::Output;

    fn limit(&self) -> usize {
        self.pool.limit()
    }

    fn poll_limit_change(&mut self, seen: usize, cx: &mut Context<'_>) -> Poll<()> {
        let wait = || PoolRef::Borrowed(self.pool).limit_change(seen);
        self.limit_watch.poll_change(seen, wait, cx)
    }

    fn poll_began(&mut self) {
        self.will_be_woken = false;
    }

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.slots.len() > self.jobs {
            // If nobody else wants the spare slot, freeing it would only bring it back here.
            if self.pool.demand.get() == usize::from(self.acquire.is_some()) {
                return Poll::Ready(());
            }
            self.free_spare_slot();
        } else if self.will_be_woken && self.acquire.is_some() {
            return Poll::Pending;
        }
        self.poll_slot(cx)
    }

    fn start(&mut self, item: Item) -> Fut {
        self.jobs += 1;
        (self.make_job)(item)
    }

    fn poll_job(&mut self, job: Pin<&mut Fut>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        self.trace.poll_job(&self.pool.resource, job, cx)
    }

    fn job_ended(&mut self) {
        self.jobs -= 1;
    }

    #[inline]
    fn starts_ended(&mut self, item_waits: bool) {
        if !item_waits {
            self.acquire.set(None);
        }
        if self.slots.len() > self.jobs {
            self.free_spare_slot();
        }
    }
}
