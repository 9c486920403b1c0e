//! The launcher for a limiter's maps and streams: each item goes through it as a job of its own.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use pin_project_lite::pin_project;

use super::Error;
use super::course::Course;
use super::options::Options;
use super::shared::{Era, Handle};
use crate::many::Launcher;
use crate::pool::ticket::Ticket;

/// No more items are pulled while as many wait for a retry as the limit, kept within these bounds.
/// The lower keeps a few failures from stalling a small limit; the upper serves one with no limit.
const RETRIES_WAITING_MIN: usize = 32;
const RETRIES_WAITING_MAX: usize = 1024;

pin_project! {
    pub(super) struct ItemJob<Item, Fut> {
        // Before `course`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        course: Course,
        item: Item,
    }
}

pub(super) struct ItemLauncher<F, If, After, On> {
    handle: Handle,
    /// That of a map's items. Those of a stream belong to the era they are pulled in.
    era: Option<Era>,
    make_attempt: F,
    options: Options<If, After, On>,
    first_attempts_waiting: usize,
    retries_waiting: usize,
    /// Keeps the limiter from being idle during a map.
    unfinished: Option<Ticket<Handle>>,
}

impl<F, If, After, On> ItemLauncher<F, If, After, On> {
    pub(super) fn new(
        handle: Handle,
        era: Option<Era>,
        make_attempt: F,
        options: Options<If, After, On>,
    ) -> Self {
        Self {
            unfinished: era.map(|_| Ticket::unfinished(handle.clone())),
            handle,
            era,
            make_attempt,
            options,
            first_attempts_waiting: 0,
            retries_waiting: 0,
        }
    }

    pub(super) fn with_options<A, B, C>(
        self,
        change: impl FnOnce(Options<If, After, On>) -> Options<A, B, C>,
    ) -> ItemLauncher<F, A, B, C> {
        ItemLauncher {
            handle: self.handle,
            era: self.era,
            make_attempt: self.make_attempt,
            options: change(self.options),
            first_attempts_waiting: self.first_attempts_waiting,
            retries_waiting: self.retries_waiting,
            unfinished: self.unfinished,
        }
    }
}

impl<Item, F, Fut, T, E, If, After, On> Launcher<Item, ItemJob<Item, Fut>>
    for ItemLauncher<F, If, After, On>
where
    Item: Clone,
    F: FnMut(Item, u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
{
    type Output = Result<T, Error<E>>;

    fn limit(&self) -> usize {
        self.handle.limit()
    }

    fn wants_item(&self) -> bool {
        self.first_attempts_waiting == 0
            && (self.retries_waiting < RETRIES_WAITING_MIN
                || self.retries_waiting < self.handle.limit().min(RETRIES_WAITING_MAX))
    }

    fn start(&mut self, item: Item) -> ItemJob<Item, Fut> {
        let era = self.era.unwrap_or_else(|| self.handle.0.era());
        ItemJob {
            attempt: None,
            course: Course::of_item(&self.handle, era),
            item,
        }
    }

    fn poll_job(
        &mut self,
        job: Pin<&mut ItemJob<Item, Fut>>,
        cx: &mut Context<'_>,
    ) -> Poll<Self::Output> {
        let job = job.project();
        self.first_attempts_waiting -= usize::from(job.course.awaits_first_attempt());
        self.retries_waiting -= usize::from(job.course.awaits_retry());
        let make_attempt = |attempt| (self.make_attempt)(job.item.clone(), attempt);
        let outcome = job
            .course
            .poll_attempts(cx, job.attempt, make_attempt, &mut self.options);
        self.first_attempts_waiting += usize::from(job.course.awaits_first_attempt());
        self.retries_waiting += usize::from(job.course.awaits_retry());
        outcome
    }
}
