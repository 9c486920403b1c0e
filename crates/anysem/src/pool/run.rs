//! Running one job inside a slot.

use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::Pool;
use super::acquire::Start;
use super::registration::Registration;

/// What a job holds while it runs.
pub(crate) trait JobGuard {
    /// Calls `poll`, and tells diagnostics that what it waits for keeps this guard held.
    fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R;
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
