//! Runs a job for every item of a stream, and bounds how far they run ahead of the consumer.

use alloc::collections::VecDeque;
use core::mem;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::Launcher;
use super::driver::{Driver, POLLS_PER_YIELD, Sink, Stop, TaskPoll};
use crate::shrink::shrink_if_sparse;

/// The order in which outputs are yielded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// That of the input, with the launcher's limit as the window.
    Input,
    /// That of the input, with this window.
    InputWithin(usize),
    Completion,
}

struct Outputs<T> {
    order: Order,
    /// The launcher's limit when the stream was last polled.
    limit: usize,
    /// An entry for each job started and not yet yielded, in the order of yielding.
    entries: VecDeque<Option<T>>,
    filled: usize,
    /// The position of the first entry. It wraps, since a stream may have no end.
    yielded: usize,
}

impl<T> Sink<T> for Outputs<T> {
    fn has_room(&self) -> bool {
        let ahead = self.entries.len();
        match self.order {
            Order::Input => ahead < self.limit,
            Order::InputWithin(window) => ahead < window,
            // Slots are the only bound, until the consumer falls behind.
            Order::Completion => {
                self.filled == 0 || (ahead < self.limit && self.filled < POLLS_PER_YIELD)
            }
        }
    }

    fn reserve(&mut self) -> usize {
        self.entries.push_back(None);
        self.yielded.wrapping_add(self.entries.len() - 1)
    }

    fn accept(&mut self, position: usize, output: T) -> ControlFlow<()> {
        let entry = match self.order {
            Order::Input | Order::InputWithin(_) => position.wrapping_sub(self.yielded),
            Order::Completion => self.filled,
        };
        self.entries[entry] = Some(output);
        self.filled += 1;
        ControlFlow::Continue(())
    }
}

impl<T> Outputs<T> {
    fn has_next(&self) -> bool {
        self.entries.front().is_some_and(Option::is_some)
    }

    fn pop(&mut self) -> Option<T> {
        let output = self.entries.front_mut()?.take()?;
        self.entries.pop_front();
        shrink_if_sparse(&mut self.entries);
        self.filled -= 1;
        self.yielded = self.yielded.wrapping_add(1);
        Some(output)
    }
}

pin_project! {
    pub(crate) struct Buffered<S, Item, Job, L, T> {
        #[pin]
        driver: Option<Driver<S, Item, Job, L>>,
        outputs: Outputs<T>,
        // The last poll gave the executor a turn, and so held back any output that was ready.
        has_yielded: bool,
        task_poll: TaskPoll,
    }
}

impl<S, Item, Job, L, T> Buffered<S, Item, Job, L, T> {
    pub(crate) fn new(order: Order, source: S, launcher: L) -> Self {
        Self {
            driver: Some(Driver::new(source, launcher)),
            outputs: Outputs {
                order,
                limit: 0,
                entries: VecDeque::new(),
                filled: 0,
                yielded: 0,
            },
            has_yielded: false,
            task_poll: TaskPoll::New,
        }
    }

    pub(crate) fn with_launcher<M>(
        self,
        change: impl FnOnce(L) -> M,
    ) -> Buffered<S, Item, Job, M, T> {
        Buffered {
            driver: self.driver.map(|driver| driver.with_launcher(change)),
            outputs: self.outputs,
            has_yielded: self.has_yielded,
            task_poll: self.task_poll,
        }
    }

    pub(crate) fn launcher(&self) -> &L {
        let driver = self.driver.as_ref();
        driver.expect("the stream has finished").launcher()
    }

    /// Yields in input order, with a window that does not follow the limit.
    #[track_caller]
    pub(crate) fn set_window(&mut self, window: usize) {
        assert!(window > 0, "the window must be at least 1");
        self.outputs.order = Order::InputWithin(window);
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.driver.is_none() && self.outputs.entries.is_empty()
    }
}

impl<S, Item, Job, L, T> Stream for Buffered<S, Item, Job, L, T>
where
    S: Stream<Item = Item>,
    L: Launcher<Item, Job, Output = T>,
{
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.project();
        let Some(mut driver) = this.driver.as_mut().as_pin_mut() else {
            return Poll::Ready(this.outputs.pop());
        };
        let limit = driver.as_mut().launcher_mut().limit();
        this.outputs.limit = limit;
        // With enough busy jobs the driver never stalls, so an output cannot wait for that.
        let output_is_overdue = mem::take(this.has_yielded) && this.outputs.has_next();
        if !output_is_overdue {
            let task_poll = mem::replace(this.task_poll, TaskPoll::New);
            match driver.as_mut().drive(cx, this.outputs, task_poll) {
                Stop::Finished => {
                    this.driver.set(None);
                    return Poll::Ready(this.outputs.pop());
                }
                Stop::Yielded => {
                    *this.has_yielded = true;
                    return Poll::Pending;
                }
                Stop::Stalled if this.outputs.has_next() => *this.task_poll = TaskPoll::Continued,
                Stop::Stalled => {}
            }
        }
        if let Some(output) = this.outputs.pop() {
            driver.launcher_mut().consumer_leaves();
            return Poll::Ready(Some(output));
        }
        if this.outputs.order == Order::Input
            && !this.outputs.has_room()
            && driver
                .launcher_mut()
                .poll_limit_change(limit, cx)
                .is_ready()
        {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
