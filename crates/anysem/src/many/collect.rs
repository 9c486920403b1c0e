//! Runs a job for every item of an iterator, and collects the outputs in input order.

use alloc::vec::Vec;
use core::convert::Infallible;
use core::mem;
use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;

use super::Launcher;
use super::driver::{Driver, Sink, Stop, TaskPoll};

/// An iterator as a stream that is always ready.
struct Items<I>(I);

impl<I> Unpin for Items<I> {}

impl<I: Iterator> Stream for Items<I> {
    type Item = I::Item;

    fn poll_next(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<I::Item>> {
        Poll::Ready(self.0.next())
    }
}

pub(crate) struct Collect<I, Item, Job, L, Kept> {
    /// Dropped at the end, with any jobs that are left, even if the future is kept.
    driver: Option<Driver<Items<I>, Item, Job, L>>,
    kept: Vec<Option<Kept>>,
}

/// Jobs are pinned in boxes of their own, and nothing else is pinned.
impl<I, Item, Job, L, Kept> Unpin for Collect<I, Item, Job, L, Kept> {}

impl<I, Item, Job, L, Kept> Collect<I, Item, Job, L, Kept> {
    pub(crate) fn new(items: I, launcher: L) -> Self {
        Self {
            driver: Some(Driver::new(Items(items), launcher)),
            kept: Vec::new(),
        }
    }

    pub(crate) fn launcher(&self) -> &L {
        let driver = self.driver.as_ref();
        driver.expect("the map has finished").launcher()
    }

    pub(crate) fn with_launcher<M>(
        self,
        change: impl FnOnce(L) -> M,
    ) -> Collect<I, Item, Job, M, Kept> {
        Collect {
            driver: self.driver.map(|driver| driver.with_launcher(change)),
            kept: self.kept,
        }
    }
}

impl<I, Item, Job, L, Kept> Collect<I, Item, Job, L, Kept>
where
    I: Iterator<Item = Item>,
    L: Launcher<Item, Job>,
{
    /// Keeps the outputs that `classify` calls `Ok`, and ends early with the first it calls `Err`.
    pub(crate) fn poll_until<Early>(
        &mut self,
        cx: &mut Context<'_>,
        classify: impl Fn(L::Output) -> Result<Kept, Early>,
    ) -> Poll<Result<Vec<Kept>, Early>> {
        let driver = self.driver.as_mut().expect("map polled after it finished");
        let mut sink = Collector {
            kept: &mut self.kept,
            early: None,
            classify,
        };
        let Stop::Finished = Pin::new(driver).drive(cx, &mut sink, TaskPoll::New) else {
            return Poll::Pending;
        };
        let early = sink.early;
        self.driver = None;
        let kept = mem::take(&mut self.kept).into_iter();
        Poll::Ready(match early {
            Some(early) => Err(early),
            None => Ok(kept.map(|kept| kept.expect("every job ended")).collect()),
        })
    }

    pub(crate) fn poll_all(&mut self, cx: &mut Context<'_>) -> Poll<Vec<Kept>>
    where
        L: Launcher<Item, Job, Output = Kept>,
    {
        self.poll_until(cx, Ok::<Kept, Infallible>)
            .map(|Ok(all)| all)
    }
}

struct Collector<'a, Kept, Early, Classify> {
    kept: &'a mut Vec<Option<Kept>>,
    early: Option<Early>,
    classify: Classify,
}

impl<T, Kept, Early, Classify: Fn(T) -> Result<Kept, Early>> Sink<T>
    for Collector<'_, Kept, Early, Classify>
{
    fn has_room(&self) -> bool {
        true
    }

    fn reserve(&mut self) -> usize {
        self.kept.push(None);
        self.kept.len() - 1
    }

    fn accept(&mut self, position: usize, output: T) -> ControlFlow<()> {
        match (self.classify)(output) {
            Ok(kept) => {
                self.kept[position] = Some(kept);
                Continue(())
            }
            Err(early) => {
                self.early = Some(early);
                Break(())
            }
        }
    }
}
