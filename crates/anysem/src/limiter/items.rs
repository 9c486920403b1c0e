//! The launcher for a limiter's maps and streams: each item goes through it as a job of its own.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use anysem_core::diagnostics::Trace;
use pin_project_lite::pin_project;

use super::Error;
use super::feedback::OnAttempt;
use super::idle::MapGuard;
use super::job::Job;
use super::options::{JobOptions, Options};
use super::scheduler::QueueBound;
use super::shared::Shared;
use crate::many::Launcher;

/// No more items are pulled while as many wait for a retry as the limit, kept within these bounds.
/// The lower keeps a few failures from stalling a small limit; the upper serves one with no limit.
const RETRIES_WAITING_MIN: usize = 32;
const RETRIES_WAITING_MAX: usize = 1024;

pin_project! {
    pub(super) struct ItemJob<Item, Fut> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        job: Job,
        item: Item,
    }
}

pub(super) struct ItemLauncher<F, If, After, On, Fb> {
    shared: Arc<Shared>,
    make_attempt: F,
    options: Options<If, After, On, Fb>,
    first_attempts_waiting: usize,
    retries_waiting: usize,
    /// A map's items are as old as the map. Those of a stream count from when they are pulled.
    map: Option<MapGuard>,
    trace: Trace,
}

impl<F, If, After, On, Fb> ItemLauncher<F, If, After, On, Fb> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(
        shared: &Arc<Shared>,
        map: Option<MapGuard>,
        make_attempt: F,
        options: Options<If, After, On, Fb>,
    ) -> Self {
        Self {
            shared: Arc::clone(shared),
            make_attempt,
            options,
            first_attempts_waiting: 0,
            retries_waiting: 0,
            map,
            trace: Trace::here(),
        }
    }

    pub(super) fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> ItemLauncher<F, A, B, C, D> {
        ItemLauncher {
            shared: self.shared,
            make_attempt: self.make_attempt,
            options: change(self.options),
            first_attempts_waiting: self.first_attempts_waiting,
            retries_waiting: self.retries_waiting,
            map: self.map,
            trace: self.trace,
        }
    }

    pub(super) fn with_job_options(
        mut self,
        change: impl FnOnce(&Shared, &mut JobOptions),
    ) -> Self {
        change(&self.shared, &mut self.options.job);
        self
    }
}

impl<Item, F, Fut, T, E, If, After, On, Fb> Launcher<Item, ItemJob<Item, Fut>>
    for ItemLauncher<F, If, After, On, Fb>
where
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
{
    type Output = Result<T, Error<E>>;

    fn limit(&self) -> usize {
        self.shared.with(|state| state.limit())
    }

    fn wants_item(&self) -> bool {
        self.first_attempts_waiting == 0
            && (self.retries_waiting < RETRIES_WAITING_MIN
                || self.retries_waiting
                    < self
                        .shared
                        .with(|state| state.limit())
                        .min(RETRIES_WAITING_MAX))
    }

    fn start(&mut self, item: Item) -> ItemJob<Item, Fut> {
        let generation = self.map.as_ref().map(|map| map.generation);
        let mut job = Job::new(&self.shared, QueueBound::Exempt, generation);
        job.trace = self.trace.fork();
        ItemJob {
            attempt: None,
            job,
            item,
        }
    }

    fn poll_job(
        &mut self,
        job: Pin<&mut ItemJob<Item, Fut>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output> {
        let this = job.project();
        self.first_attempts_waiting -= usize::from(this.job.awaits_first_attempt());
        self.retries_waiting -= usize::from(this.job.awaits_retry());
        let make_attempt = |attempt| (self.make_attempt)(this.item.clone(), attempt);
        let outcome = this
            .job
            .poll_attempts(cx, this.attempt, make_attempt, &mut self.options);
        self.first_attempts_waiting += usize::from(this.job.awaits_first_attempt());
        self.retries_waiting += usize::from(this.job.awaits_retry());
        outcome
    }
}
