//! The launcher for a limiter's maps and streams: each item goes through it as a job of its own.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use anysem_core::diagnostics::Trace;
use futures_core::Stream;
use pin_project_lite::pin_project;

use super::error::Error;
use super::feedback::OnAttempt;
use super::job::Job;
use super::options::{JobOptions, Options};
use super::queue::{Id, Origin};
use super::scheduler::Generation;
use super::shared::Shared;
use crate::many::Launcher;
use crate::notify::LimitWatch;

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

#[derive(PartialEq)]
pub(super) enum Kind {
    Map,
    Stream,
}

/// A map's or stream's standing with its limiter.
struct Feed {
    shared: Arc<Shared>,
    /// Set for a map, which keeps the limiter from being idle, and whose items are as old as it is.
    /// Those of a stream count from when they are pulled.
    generation: Option<Generation>,
    first_attempts_waiting: usize,
    retries_waiting: usize,
    /// The place that is held for the next item.
    stand_in: Option<Id>,
    limit_watch: LimitWatch<'static>,
    trace: Trace,
}

impl Feed {
    /// Waits while too many items wait for a retry.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.retries_waiting >= RETRIES_WAITING_MIN {
            let limit = self.shared.with(|scheduler| scheduler.limit());
            if self.retries_waiting < limit.min(RETRIES_WAITING_MAX) {
                break;
            }
            let shared = Arc::clone(&self.shared);
            let rise = || async move {
                let has_risen = || shared.with(|scheduler| scheduler.limit()) > limit;
                shared.limit_rose.wait_until(has_risen).await;
            };
            ready!(self.limit_watch.poll_change(limit, rise, cx));
        }
        Poll::Ready(())
    }

    fn give_up_place(&mut self) {
        if let Some(stand_in) = self.stand_in.take() {
            self.shared.update(|it| it.drop_stand_ins(Some(stand_in)));
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let (stand_in, is_map) = (self.stand_in.take(), self.generation.is_some());
        self.shared.update(|scheduler| {
            scheduler.drop_stand_ins(stand_in);
            if is_map {
                scheduler.leave();
            }
        });
    }
}

pub(super) struct ItemLauncher<F, If, After, On, Fb> {
    feed: Feed,
    make_attempt: F,
    options: Options<If, After, On, Fb>,
}

impl<F, If, After, On, Fb> ItemLauncher<F, If, After, On, Fb> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(
        shared: &Arc<Shared>,
        kind: Kind,
        make_attempt: F,
        options: Options<If, After, On, Fb>,
    ) -> Self {
        let feed = Feed {
            shared: Arc::clone(shared),
            generation: (kind == Kind::Map).then(|| shared.with(|scheduler| scheduler.enter())),
            first_attempts_waiting: 0,
            retries_waiting: 0,
            stand_in: None,
            limit_watch: LimitWatch::default(),
            trace: Trace::here(),
        };
        Self {
            feed,
            make_attempt,
            options,
        }
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.feed.shared
    }

    pub(super) fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> ItemLauncher<F, A, B, C, D> {
        ItemLauncher {
            feed: self.feed,
            make_attempt: self.make_attempt,
            options: change(self.options),
        }
    }

    pub(super) fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.options.job);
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
        self.feed.shared.with(|scheduler| scheduler.limit())
    }

    fn poll_item(
        &mut self,
        source: Pin<&mut impl Stream<Item = Item>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Item>> {
        let feed = &mut self.feed;
        let has_room = feed.first_attempts_waiting == 0 && feed.poll_room(cx).is_ready();
        let item = if has_room {
            source.poll_next(cx)
        } else {
            Poll::Pending
        };
        if !matches!(item, Poll::Ready(Some(_))) {
            feed.give_up_place();
        }
        item
    }

    fn start(&mut self, item: Item) -> ItemJob<Item, Fut> {
        let feed = &mut self.feed;
        let mut job = Job::new(&feed.shared, Origin::Item, feed.generation);
        (job.stand_in, job.trace) = (feed.stand_in.take(), feed.trace.fork());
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
        let (this, feed) = (job.project(), &mut self.feed);
        feed.first_attempts_waiting -= usize::from(this.job.awaits_first_attempt());
        feed.retries_waiting -= usize::from(this.job.awaits_retry());
        let make_attempt = |attempt| (self.make_attempt)(this.item.clone(), attempt);
        let outcome = this
            .job
            .poll_attempts(cx, this.attempt, make_attempt, &mut self.options);
        feed.first_attempts_waiting += usize::from(this.job.awaits_first_attempt());
        feed.retries_waiting += usize::from(this.job.awaits_retry());
        feed.stand_in = feed.stand_in.or_else(|| this.job.stand_in.take());
        outcome
    }
}
