//! The loop behind every map and stream: pull an item, start its job, poll the jobs that were
//! woken, and hand on their outputs.

use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::Launcher;
use super::job_slab::JobSlab;

/// How many polls of jobs may pass before the executor gets the thread back.
pub(super) const POLLS_PER_YIELD: usize = 256;

/// Takes the jobs' outputs.
pub(super) trait Sink<T> {
    /// Whether to pull another item.
    fn has_room(&self) -> bool;

    /// A job starts. Returns the position under which its output will come.
    fn reserve(&mut self) -> usize;

    /// Breaks if no more outputs are wanted.
    fn accept(&mut self, position: usize, output: T) -> ControlFlow<()>;
}

/// Why [`Driver::drive`] returned.
pub(super) enum Stop {
    /// The input has ended and every job with it, or the sink wants no more.
    Finished,
    /// Nothing can move until a wake comes or the sink makes room.
    Stalled,
    /// The task has been woken, and must return `Pending` to give others a turn.
    Yielded,
}

pin_project! {
    pub(super) struct Driver<S, Item, Job, L> {
        // Before `launcher`, so that jobs are dropped before the slots they run in.
        jobs: JobSlab<Job>,
        #[pin]
        source: Option<S>,
        // Pulled, and waiting for the launcher.
        item: Option<Item>,
        launcher: L,
        polls_left: usize,
    }
}

impl<S, Item, Job, L> Driver<S, Item, Job, L> {
    pub(super) fn new(source: S, launcher: L) -> Self {
        Self {
            jobs: JobSlab::new(),
            source: Some(source),
            item: None,
            launcher,
            polls_left: POLLS_PER_YIELD,
        }
    }

    pub(super) fn with_launcher<M>(self, change: impl FnOnce(L) -> M) -> Driver<S, Item, Job, M> {
        Driver {
            jobs: self.jobs,
            source: self.source,
            item: self.item,
            launcher: change(self.launcher),
            polls_left: self.polls_left,
        }
    }

    pub(super) fn launcher(self: Pin<&mut Self>) -> &mut L {
        self.project().launcher
    }
}

impl<S: Stream<Item = Item>, Item, Job, L: Launcher<Item, Job>> Driver<S, Item, Job, L> {
    pub(super) fn drive(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        sink: &mut impl Sink<L::Output>,
    ) -> Stop {
        self.as_mut().project().jobs.ready.take_wakes(cx.waker());
        let stop = loop {
            match self.as_mut().start_jobs(cx, sink) {
                Break(Stop::Yielded) => break self.as_mut().poll_woken_before_yielding(sink),
                Break(stop) => break stop,
                Continue(()) => {}
            }
            if let Break(stop) = self.as_mut().poll_woken(sink) {
                break stop;
            }
        };
        let this = self.project();
        if this.source.is_none() && this.jobs.is_empty() {
            return Stop::Finished;
        }
        if let Stop::Yielded = stop {
            this.launcher.starts_ended(this.item.is_some());
            *this.polls_left = POLLS_PER_YIELD;
            cx.waker().wake_by_ref();
        }
        stop
    }

    /// Starts jobs for as long as there are items and the launcher and the sink allow it.
    #[inline]
    fn start_jobs(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        sink: &mut impl Sink<L::Output>,
    ) -> ControlFlow<Stop> {
        loop {
            let mut this = self.as_mut().project();
            if this.item.is_none() && sink.has_room() && this.launcher.wants_item() {
                let source = this.source.as_mut().as_pin_mut();
                match source.map(|source| source.poll_next(cx)) {
                    Some(Poll::Ready(None)) => this.source.set(None),
                    Some(Poll::Ready(item)) => *this.item = item,
                    Some(Poll::Pending) | None => {}
                }
            }
            let Some(item) = this
                .item
                .take_if(|_| this.launcher.poll_ready(cx).is_ready())
            else {
                this.launcher.starts_ended(this.item.is_some());
                return Continue(());
            };
            let job = this.launcher.start(item);
            let index = this.jobs.insert(job, sink.reserve());
            self.as_mut().poll_job(index, sink)?;
        }
    }

    /// Polls woken jobs until one finishes, so that its slot is reused or freed at once.
    #[inline(always)]
    fn poll_woken(mut self: Pin<&mut Self>, sink: &mut impl Sink<L::Output>) -> ControlFlow<Stop> {
        let mut outcome = Break(Stop::Stalled);
        while let Some(index) = self.as_mut().project().jobs.ready.next() {
            outcome = Continue(());
            if self.as_mut().poll_job(index, sink)? {
                break;
            }
        }
        outcome
    }

    /// Items that never wait can use up every turn, and must not starve the jobs that were woken.
    #[cold]
    #[inline(never)]
    fn poll_woken_before_yielding(
        mut self: Pin<&mut Self>,
        sink: &mut impl Sink<L::Output>,
    ) -> Stop {
        *self.as_mut().project().polls_left = POLLS_PER_YIELD;
        match self.poll_woken(sink) {
            Break(Stop::Finished) => Stop::Finished,
            _ => Stop::Yielded,
        }
    }

    /// Continues with whether the job finished.
    #[inline]
    fn poll_job(
        self: Pin<&mut Self>,
        index: usize,
        sink: &mut impl Sink<L::Output>,
    ) -> ControlFlow<Stop, bool> {
        let this = self.project();
        let outcome = this
            .jobs
            .poll(index, |job, cx| this.launcher.poll_job(job, cx));
        let finished = outcome.is_some();
        if let Some((position, output)) = outcome {
            this.launcher.job_ended();
            sink.accept(position, output)
                .map_break(|()| Stop::Finished)?;
        }
        *this.polls_left -= 1;
        if *this.polls_left == 0 {
            return Break(Stop::Yielded);
        }
        Continue(finished)
    }
}
