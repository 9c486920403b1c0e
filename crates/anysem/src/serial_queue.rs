//! Jobs one at a time, in the order they were handed in.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use anysem_core::{AcquireOwned, OwnedSemaphorePermit, Semaphore};
use pin_project_lite::pin_project;

/// Runs jobs one at a time, in the order of the calls to [`enqueue`](Self::enqueue). Clones share
/// one queue.
///
/// # Keep writes in order, however they are polled
///
/// ```
/// use anysem::SerialQueue;
/// use std::cell::RefCell;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (queue, log) = (SerialQueue::new(), RefCell::new(String::new()));
///     let a = queue.enqueue(async { log.borrow_mut().push('a') });
///     let b = queue.enqueue(async { log.borrow_mut().push('b') });
///     let c = queue.enqueue(async { log.borrow_mut().push('c') });
///     tokio::join!(c, b, a);
///     assert_eq!(log.into_inner(), "abc");
/// }
/// ```
#[derive(Clone, Debug)]
pub struct SerialQueue {
    semaphore: Arc<Semaphore>,
}

impl SerialQueue {
    /// An empty queue.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn new() -> Self {
        Self {
            semaphore: Arc::new(Semaphore::new(1)),
        }
    }

    /// Puts `job` in the queue. The returned future runs it in its turn and gives its output.
    ///
    /// # Fairness
    ///
    /// The place is taken now, not on the first poll. So a future that is kept but not polled holds
    /// up those behind it, and a job that awaits a later job of its own queue waits for ever.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job, begun or not, and lets the next one go.
    ///
    /// # Wait for everything that was spawned before
    ///
    /// ```
    /// use anysem::SerialQueue;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let queue = SerialQueue::new();
    ///     for line in ["first", "second"] {
    ///         tokio::spawn(queue.enqueue(async move { println!("{line}") }));
    ///     }
    ///     queue.enqueue(async {}).await;
    ///     assert!(queue.is_empty());
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn enqueue<F: Future>(&self, job: F) -> Enqueued<F> {
        let acquire = Box::pin(Arc::clone(&self.semaphore).acquire_owned());
        let mut turn = Turn::Waiting(acquire);
        // An acquire joins the queue in its first poll. The real waker comes with the next one.
        let _ = turn.poll_wait(&mut Context::from_waker(Waker::noop()));
        Enqueued {
            job: Some(job),
            turn,
        }
    }

    /// How many jobs are unfinished, the running one included. It is exact unless another thread
    /// is changing the queue at that moment.
    pub fn len(&self) -> usize {
        self.semaphore.queued() + usize::from(self.semaphore.available_permits() == 0)
    }

    /// Whether every job has finished.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Default for SerialQueue {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Debug)]
enum Turn {
    Waiting(Pin<Box<AcquireOwned>>),
    Running { _permit: OwnedSemaphorePermit },
    Finished,
}

impl Turn {
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Self::Waiting(acquire) = self {
            let _permit = ready!(acquire.as_mut().poll(cx)).expect("the queue is never closed");
            *self = Self::Running { _permit };
        }
        Poll::Ready(())
    }
}

pin_project! {
    /// The future of [`SerialQueue::enqueue`].
    #[must_use = "dropping it gives up the job's place in the queue"]
    pub struct Enqueued<F> {
        // Declared first, so that the job is gone before the next one may start.
        #[pin]
        job: Option<F>,
        turn: Turn,
    }
}

impl<F: Future> Future for Enqueued<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        ready!(this.turn.poll_wait(cx));
        let job = this
            .job
            .as_mut()
            .as_pin_mut()
            .expect("`Enqueued` polled after it finished");
        let output = ready!(job.poll(cx));
        this.job.set(None);
        *this.turn = Turn::Finished;
        Poll::Ready(output)
    }
}

impl<F> fmt::Debug for Enqueued<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueued")
            .field("turn", &self.turn)
            .finish_non_exhaustive()
    }
}
