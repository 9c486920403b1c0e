//! The launcher for a limiter's maps and streams: each item goes through it as a job of its own.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use anysem_core::diagnostics::Trace;
use futures_core::Stream;
use pin_project_lite::pin_project;

use super::backlog::{Backlog, LineId, Wait};
use super::demand::Demand;
use super::error::Error;
use super::feedback::OnAttempt;
use super::generation::Generation;
use super::job::Job;
use super::options::{JobOptions, Options, PerItem, RequestOptions};
use super::queue::{BATCH, Id, Origin};
use super::shared::Shared;
use crate::many::Launcher;
use crate::notify::LimitWatch;

pin_project! {
    pub(super) struct ItemJob<Item, Fut> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        job: Job,
        item: Item,
        label: Label,
        wait: Option<Wait>,
    }
}

/// What an item is given when it is pulled. From then on it keeps the limiter from being idle.
struct Label {
    /// In the input.
    position: usize,
    generation: Generation,
    options: JobOptions,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Map,
    Stream,
}

/// A map's or stream's standing with its limiter.
struct Feed<Item> {
    shared: Arc<Shared>,
    /// Set for a map, which keeps the limiter from being idle, and whose items are as old as it is.
    /// Those of a stream count from when they are pulled.
    generation: Option<Generation>,
    backlog: Backlog<(Item, Label)>,
    read_ahead: Option<usize>,
    pulled: usize,
    has_source_ended: bool,
    /// How many more items may be parked before the executor gets a turn.
    parks_left: usize,
    /// That of the item that is about to start.
    next: Option<Label>,
    /// The places that are held for the next items of these lines.
    stand_ins: Vec<(LineId, Id)>,
    /// In a fleet, the demand of the last item.
    last: Option<Demand>,
    limit_watch: LimitWatch<'static>,
    trace: Trace,
}

impl<Item> Feed<Item> {
    /// The next item to submit. `options_of` is called once for each item, as it is pulled.
    #[inline]
    fn poll_next(
        &mut self,
        mut source: Pin<&mut impl Stream<Item = Item>>,
        read_ahead: usize,
        mut options_of: impl FnMut(&Item, &Arc<Shared>) -> JobOptions,
        cx: &mut Context<'_>,
    ) -> Poll<Option<(Item, Label)>> {
        self.follow_limit(cx);
        let mut next = self.backlog.pop();
        while next.is_none() && !self.has_source_ended && self.backlog.has_room(read_ahead) {
            if self.parks_left == 0 {
                cx.waker().wake_by_ref();
                break;
            }
            let Some(item) = ready!(source.as_mut().poll_next(cx)) else {
                self.has_source_ended = true;
                break;
            };
            let label = Label {
                options: options_of(&item, &self.shared),
                position: self.pulled,
                generation: self.shared.with(|it| it.enter(self.generation)),
            };
            self.pulled = self.pulled.wrapping_add(1);
            next = self
                .backlog
                .push(LineId::of(&label.options.demand), (item, label));
            self.parks_left -= usize::from(next.is_none());
        }
        match next {
            None if !self.has_source_ended || self.backlog.has_parked() => Poll::Pending,
            next => Poll::Ready(next),
        }
    }

    #[inline]
    fn follow_limit(&mut self, cx: &mut Context<'_>) {
        while self.backlog.depends_on_limit() {
            let limit = self.shared.with(|scheduler| scheduler.limit());
            self.backlog.set_limit(limit);
            let shared = Arc::clone(&self.shared);
            let rise = || async move {
                let has_risen = || shared.with(|scheduler| scheduler.limit()) > limit;
                shared.limit_rose.wait_until(has_risen).await;
            };
            if self.limit_watch.poll_change(limit, rise, cx).is_pending() {
                break;
            }
        }
    }

    /// A map that asked for one item at a time would start one for each round trip. So the longer its
    /// items have been alike, and have come without a break, the more are asked for together.
    fn guess_followers(&mut self, demand: &mut Demand) {
        let like = self.last.take().filter(|last| last.is_like(demand));
        demand.likely_followers = like.map_or(0, |it| it.likely_followers.saturating_add(1));
        self.last = Some(demand.clone());
    }

    fn give_up_places(&mut self) {
        while let Some((_, stand_in)) = self.stand_ins.pop() {
            self.last = None;
            self.shared.update(|it| it.drop_stand_ins(Some(stand_in)));
        }
    }
}

impl<Item> Drop for Feed<Item> {
    fn drop(&mut self) {
        // The items themselves are dropped outside the lock.
        let parked = core::mem::replace(&mut self.backlog, Backlog::new()).into_parked();
        for (_item, label) in parked {
            self.shared.update(|it| it.leave(label.generation));
        }
        self.give_up_places();
        if let Some(generation) = self.generation {
            self.shared.update(|it| it.leave(generation));
        }
    }
}

pub(super) struct ItemLauncher<Item, F, If, After, On, Fb, Opt> {
    feed: Feed<Item>,
    make_attempt: F,
    options: Options<If, After, On, Fb>,
    per_item: Opt,
}

impl<Item, F, If, After, On, Fb> ItemLauncher<Item, F, If, After, On, Fb, ()> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(
        shared: &Arc<Shared>,
        kind: Kind,
        make_attempt: F,
        options: Options<If, After, On, Fb>,
    ) -> Self {
        let feed = Feed {
            shared: Arc::clone(shared),
            generation: (kind == Kind::Map).then(|| shared.with(|it| it.enter(None))),
            backlog: Backlog::new(),
            read_ahead: None,
            pulled: 0,
            has_source_ended: false,
            parks_left: 0,
            next: None,
            stand_ins: Vec::new(),
            last: None,
            limit_watch: LimitWatch::default(),
            trace: Trace::here(),
        };
        Self {
            feed,
            make_attempt,
            options,
            per_item: (),
        }
    }
}

impl<Item, F, If, After, On, Fb, Opt> ItemLauncher<Item, F, If, After, On, Fb, Opt> {
    pub(super) fn shared(&self) -> &Shared {
        &self.feed.shared
    }

    pub(super) fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> ItemLauncher<Item, F, A, B, C, D, Opt> {
        ItemLauncher {
            feed: self.feed,
            make_attempt: self.make_attempt,
            options: change(self.options),
            per_item: self.per_item,
        }
    }

    pub(super) fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.options.job);
        self
    }

    /// The read-ahead is `by_default` unless it is set.
    pub(super) fn with_per_item<New>(
        mut self,
        per_item: New,
        by_default: usize,
    ) -> ItemLauncher<Item, F, If, After, On, Fb, New> {
        self.feed.read_ahead.get_or_insert(by_default);
        ItemLauncher {
            feed: self.feed,
            make_attempt: self.make_attempt,
            options: self.options,
            per_item,
        }
    }

    pub(super) fn with_read_ahead(mut self, items: usize) -> Self {
        self.feed.read_ahead = Some(items);
        self
    }
}

impl<Item, F, Fut, T, E, If, After, On, Fb, Opt> Launcher<Item, ItemJob<Item, Fut>>
    for ItemLauncher<Item, F, If, After, On, Fb, Opt>
where
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
    Opt: PerItem<Item>,
{
    /// With the item's position, since items need not start in their order.
    type Output = (usize, Result<T, Error<E>>);

    fn limit(&self) -> usize {
        self.feed.shared.with(|scheduler| scheduler.limit())
    }

    fn poll_began(&mut self) {
        self.feed.parks_left = BATCH;
    }

    fn poll_item(
        &mut self,
        source: Pin<&mut impl Stream<Item = Item>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Item>> {
        let (feed, of_all) = (&mut self.feed, &self.options.job);
        let options_of = |item: &Item, shared: &_| match (of_all.clone(), Opt::IS_SET) {
            (job, true) => {
                let shared = Arc::clone(shared);
                self.per_item.call(item, RequestOptions { shared, job }).job
            }
            (job, false) => job,
        };
        let next = feed.poll_next(source, feed.read_ahead.unwrap_or(1), options_of, cx);
        let Poll::Ready(Some((item, label))) = next else {
            feed.give_up_places();
            return next.map(|_| None);
        };
        feed.next = Some(label);
        Poll::Ready(Some(item))
    }

    fn start(&mut self, item: Item) -> ItemJob<Item, Fut> {
        let feed = &mut self.feed;
        let mut label = feed.next.take().expect("an item was pulled");
        if feed.shared.settings.is_shared {
            feed.guess_followers(&mut label.options.demand);
        }
        let mut job = Job::entered(Arc::clone(&feed.shared), Origin::Item, label.generation);
        let line = LineId::of(&label.options.demand);
        let place = feed.stand_ins.iter().position(|it| it.0 == line);
        job.stand_in = place.map(|index| feed.stand_ins.swap_remove(index).1);
        job.trace = feed.trace.fork();
        ItemJob {
            attempt: None,
            job,
            item,
            label,
            wait: None,
        }
    }

    fn poll_job(
        &mut self,
        job: Pin<&mut ItemJob<Item, Fut>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output> {
        let (this, feed) = (job.project(), &mut self.feed);
        let make_attempt = |attempt| (self.make_attempt)(this.item.clone(), attempt);
        let (options, callbacks) = (&this.label.options, &mut self.options.callbacks);
        let outcome = this
            .job
            .poll_attempts(cx, this.attempt, make_attempt, options, callbacks);
        let (line, wait) = (LineId::of(&options.demand), this.job.wait());
        feed.backlog
            .note(line, core::mem::replace(this.wait, wait), wait);
        feed.stand_ins
            .extend(this.job.stand_in.take().map(|it| (line, it)));
        outcome.map(|outcome| (this.label.position, outcome))
    }
}
