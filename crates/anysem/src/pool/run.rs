//! Running one job inside a slot.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Pool;
use super::acquire::Start;
use super::registration::{JobGuard, Registration};

impl Pool {
    /// Waits for a slot, runs `job` in it, and returns the job's output.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or drops the job and frees its slot.
    ///
    /// # Run spawned jobs two at a time
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// static POOL: Pool = Pool::new(2);
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let tasks = [1, 2, 3].map(|n| tokio::spawn(POOL.run(async move { n * n })));
    ///     for (task, square) in tasks.into_iter().zip([1, 4, 9]) {
    ///         assert_eq!(task.await.unwrap(), square);
    ///     }
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn run<Fut: Future>(&self, job: Fut) -> Run<'_, Fut> {
        let start = Start::new(Registration::unfinished(self));
        Run {
            inner: Guarded::new(start, job),
        }
    }
}

pin_project! {
    /// Waits for `acquire`'s guard, then runs the job. The job is always dropped before the
    /// guard, so what the job holds counts against the limit until it is gone.
    pub(crate) struct Guarded<A, Guard, Fut> {
        #[pin]
        job: Option<Fut>,
        guard: Option<Guard>,
        #[pin]
        acquire: A,
    }
}

impl<A, Guard, Fut> Guarded<A, Guard, Fut> {
    pub(crate) fn new(acquire: A, job: Fut) -> Self {
        Self {
            job: Some(job),
            guard: None,
            acquire,
        }
    }
}

impl<A: Future<Output = Guard>, Guard: JobGuard, Fut: Future> Future for Guarded<A, Guard, Fut> {
    type Output = Fut::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        let mut this = self.project();
        let job = this.job.as_mut().as_pin_mut();
        let job = job.expect("`run` polled after it finished");
        let guard = match this.guard {
            Some(guard) => guard,
            None => this.guard.insert(ready!(this.acquire.poll(cx))),
        };
        let output = ready!(guard.run_job(cx.waker(), || job.poll(cx)));
        this.job.set(None);
        *this.guard = None;
        Poll::Ready(output)
    }
}

pin_project! {
    /// The future of [`Pool::run`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Run<'a, Fut> {
        #[pin]
        pub(super) inner: Guarded<Start<'a>, Registration<&'a Pool>, Fut>,
    }
}

opaque_debug!(Run<'a, Fut>);

impl<Fut: Future> Future for Run<'_, Fut> {
    type Output = Fut::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        self.project().inner.poll(cx)
    }
}
