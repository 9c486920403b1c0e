//! The loop behind every map and stream: pull an item, start its job, poll the jobs that were
//! woken, and hand on their outputs.
//!
//! It works in rounds. A round polls each job that was woken before it began, once. Three rules
//! keep any part of the work from starving the rest:
//!
//! 1. A woken job that finishes may be replaced at once. Further jobs start only while rounds finish
//!    few. So new items cannot pile up faster than woken jobs are polled, even with no limit.
//! 2. The woken jobs and the input take turns at going first, round robin. A runtime may give a task
//!    a budget for each poll, as tokio does, and whoever goes first can spend all of it.
//! 3. The executor gets its thread back after a bounded number of polls, even within a round.

use core::convert::Infallible;
use core::mem;
use core::ops::ControlFlow::{self, Break, Continue};
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::Launcher;
use super::job_slab::JobSlab;

/// How many polls of jobs may pass before the executor gets the thread back.
pub(super) const POLLS_PER_YIELD: usize = 256;

/// How many jobs a round may add, less those that the round before it finished.
const STARTS_PER_ROUND: usize = 256;

/// Takes the jobs' outputs.
pub(super) trait Sink<T> {
    /// Whether to pull another item.
    fn has_room(&self) -> bool;

    /// A job starts. Returns the position under which its output will come.
    fn reserve(&mut self) -> usize;

    /// Breaks if no more outputs are wanted.
    fn accept(&mut self, position: usize, output: T) -> ControlFlow<()>;
}

/// Whether the task has been back to its executor since the last [`Driver::drive`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TaskPoll {
    New,
    /// A stream has yielded an output since, and its consumer asks for the next.
    Continued,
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

/// The counts behind the three rules.
#[derive(Default)]
struct Fairness {
    starts_left: usize,
    /// Woken jobs that finished in this round.
    finished: usize,
    /// A woken job did not finish, perhaps for lack of budget. Until then, rule 2 has no work.
    must_rotate: bool,
    /// The next to go first is the first woken job from this index on. With none, it is the input.
    first_from: usize,
    polls_left: usize,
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
        fairness: Fairness,
    }
}

impl<S, Item, Job, L> Driver<S, Item, Job, L> {
    pub(super) fn new(source: S, launcher: L) -> Self {
        Self {
            jobs: JobSlab::new(),
            source: Some(source),
            item: None,
            launcher,
            fairness: Fairness::default(),
        }
    }

    pub(super) fn with_launcher<M>(self, change: impl FnOnce(L) -> M) -> Driver<S, Item, Job, M> {
        Driver {
            jobs: self.jobs,
            source: self.source,
            item: self.item,
            launcher: change(self.launcher),
            fairness: self.fairness,
        }
    }

    pub(super) fn launcher(&self) -> &L {
        &self.launcher
    }

    pub(super) fn launcher_mut(self: Pin<&mut Self>) -> &mut L {
        self.project().launcher
    }
}

impl<S: Stream<Item = Item>, Item, Job, L: Launcher<Item, Job>> Driver<S, Item, Job, L> {
    pub(super) fn drive(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        sink: &mut impl Sink<L::Output>,
        task_poll: TaskPoll,
    ) -> Stop {
        let this = self.as_mut().project();
        this.launcher.poll_began();
        if task_poll == TaskPoll::New {
            this.fairness.polls_left = POLLS_PER_YIELD;
        }
        let is_resumed = !this.jobs.ready.round_is_over();
        if !is_resumed {
            this.jobs.ready.begin_round(cx.waker());
            let finished = mem::take(&mut this.fairness.finished);
            this.fairness.starts_left = STARTS_PER_ROUND.saturating_sub(finished);
        }
        let rotate =
            !is_resumed && task_poll == TaskPoll::New && mem::take(&mut this.fairness.must_rotate);
        let Break(stop) = self.as_mut().run_round(cx, sink, rotate);

        let this = self.project();
        if matches!(stop, Stop::Finished) || (this.source.is_none() && this.jobs.is_empty()) {
            return Stop::Finished;
        }
        let has_shrunk = this.jobs.ready.round_is_over() && this.jobs.shrink_if_sparse();
        let holds_input_back = this.source.is_some() && this.fairness.starts_left == 0;
        // The wakes that came during a resumed round have already used up the task's waker.
        if matches!(stop, Stop::Stalled) && !(is_resumed || has_shrunk || holds_input_back) {
            return Stop::Stalled;
        }
        this.launcher.starts_ended(this.item.is_some());
        cx.waker().wake_by_ref();
        Stop::Yielded
    }

    #[inline]
    fn run_round(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        sink: &mut impl Sink<L::Output>,
        rotate: bool,
    ) -> ControlFlow<Stop, Infallible> {
        if rotate {
            let this = self.as_mut().project();
            let first = this.jobs.ready.take_first_from(this.fairness.first_from);
            this.fairness.first_from = first.map_or(0, |index| index + 1);
            if let Some(index) = first {
                self.as_mut().poll_job(index, sink, true)?;
            }
        }
        loop {
            self.as_mut().start_jobs(cx, sink)?;
            self.as_mut().poll_woken(sink)?;
        }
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
            let mut item = this.item.take();
            if item.is_none() && this.fairness.starts_left > 0 && sink.has_room() {
                let source = this.source.as_mut().as_pin_mut();
                match source.map(|source| this.launcher.poll_item(source, cx)) {
                    Some(Poll::Ready(None)) => this.source.set(None),
                    Some(Poll::Ready(pulled)) => {
                        item = pulled;
                        this.fairness.starts_left -= 1;
                    }
                    Some(Poll::Pending) | None => {}
                }
            }
            let Some(item) = item.take_if(|_| this.launcher.poll_ready(cx).is_ready()) else {
                *this.item = item;
                this.launcher.starts_ended(this.item.is_some());
                return Continue(());
            };
            let job = this.launcher.start(item);
            let index = this.jobs.insert(job, sink.reserve());
            self.as_mut().poll_job(index, sink, false)?;
        }
    }

    /// Polls woken jobs until one finishes, so that its slot is reused or freed at once.
    #[inline(always)]
    fn poll_woken(mut self: Pin<&mut Self>, sink: &mut impl Sink<L::Output>) -> ControlFlow<Stop> {
        let mut outcome = Break(Stop::Stalled);
        while let Some(index) = self.as_mut().project().jobs.ready.next() {
            outcome = Continue(());
            if self.as_mut().poll_job(index, sink, true)? {
                break;
            }
        }
        outcome
    }

    /// Continues with whether the job finished.
    #[inline(always)]
    fn poll_job(
        self: Pin<&mut Self>,
        index: usize,
        sink: &mut impl Sink<L::Output>,
        was_woken: bool,
    ) -> ControlFlow<Stop, bool> {
        let this = self.project();
        let outcome = this
            .jobs
            .poll(index, |job, cx| this.launcher.poll_job(job, cx));
        let finished = outcome.is_some();
        if was_woken && !finished {
            this.fairness.must_rotate = true;
        }
        if let Some((position, output)) = outcome {
            this.fairness.finished += usize::from(was_woken);
            this.fairness.starts_left += usize::from(was_woken);
            this.launcher.job_ended();
            sink.accept(position, output)
                .map_break(|()| Stop::Finished)?;
        }
        this.fairness.polls_left -= 1;
        if this.fairness.polls_left == 0 {
            return Break(Stop::Yielded);
        }
        Continue(finished)
    }
}
