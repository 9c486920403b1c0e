//! Submitting one job.

use alloc::sync::Arc;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use pin_project_lite::pin_project;

use super::error::Error;
use super::feedback::{Feedback, NoFeedback, OnAttempt};
use super::handle::Limiter;
use super::job::Job;
use super::options::{DefaultAfter, DefaultIf, DefaultOn, JobOptions, Options};
use super::queue::Origin;
use super::setters::{job_setters, option_setters, queue_setters};
use super::shared::Shared;
use super::slot::slot_of;
use super::stats::Outcome;
use crate::Slot;

impl Limiter {
    /// Runs a job under all the limiter's policies. `make_attempt` is called at the start of each
    /// attempt, with its number from 0.
    ///
    /// Options go on the returned [`Run`].
    ///
    /// # Examples
    ///
    /// Send an urgent call, and retry it only on a server's error:
    ///
    /// ```
    /// use anysem::{Limiter, Retry};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(5).retry(Retry::new()).build();
    ///     let reply = api
    ///         .run(|attempt| async move { if attempt == 0 { Err(503) } else { Ok("hello") } })
    ///         .priority(10)
    ///         .retry_if(|error| error.job().is_none_or(|status| *status >= 500))
    ///         .await;
    ///     assert_eq!(reply, Ok("hello"));
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error or timeout, or a refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running attempt and frees its slots, or gives up its place.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn run<F, Fut, T, E>(&self, make_attempt: F) -> Run<F, Fut, E>
    where
        F: FnMut(u32) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Run {
            attempt: None,
            job: self.new_job(),
            make_attempt,
            options: Options::new(&self.0),
            error: PhantomData,
        }
    }

    /// Like [`run`](Self::run) for a future that cannot be made twice, so it is never retried.
    ///
    /// # Examples
    ///
    /// Upload a body that the job consumes:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(5).build();
    ///     let body = String::from("hello");
    ///     let sent = api.run_once(async move { Ok::<_, String>(body.into_bytes().len()) }).await;
    ///     assert_eq!(sent, Ok(5));
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The job's error or timeout, or a refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job and frees its slots, or gives up its place.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn run_once<Fut, T, E>(&self, job: Fut) -> RunOnce<Fut>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        RunOnce {
            attempt: Some(job),
            job: self.new_job(),
            options: JobOptions::new(&self.0),
            feedback: NoFeedback,
        }
    }

    /// Waits as a job would, and returns the slots for work that is not one future.
    /// Neither `attempt_timeout` nor `retry` applies, and a `deadline` bounds only the wait.
    ///
    /// # Examples
    ///
    /// Hold a slot for as long as a spawned task runs:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(5).build();
    ///     let slot = api.acquire().await.unwrap();
    ///     tokio::spawn(async move {
    ///         // The work goes here.
    ///         drop(slot);
    ///     });
    ///     api.wait_idle().await;
    ///     assert_eq!(api.running(), 0);
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// A refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place, and loses no slot or token.
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self) -> Acquire {
        Acquire {
            job: self.new_job(),
            options: JobOptions::new(&self.0).with_feedback(true),
        }
    }

    /// Takes a slot, and a token of each quota, if a job could start right now. It never goes ahead
    /// of a waiting job that could use them.
    ///
    /// # Examples
    ///
    /// Skip work when the limiter is busy:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem_tokio::Tokio;
    ///
    /// let api = Limiter::builder(Tokio).limit(1).build();
    /// let slot = api.try_acquire();
    /// assert!(slot.is_some());
    /// assert!(api.try_acquire().is_none());
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(&self) -> Option<Slot<'static>> {
        let mut job = Job::new(Arc::clone(&self.0), Origin::Try);
        let cx = &mut Context::from_waker(Waker::noop());
        let started = job.poll_start(cx, &JobOptions::new(&self.0).with_feedback(true));
        matches!(started, Poll::Ready(Ok(()))).then(|| slot_of(&mut job))
    }

    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn new_job(&self) -> Job {
        Job::new(Arc::clone(&self.0), Origin::Call)
    }
}

pin_project! {
    /// The future of [`Limiter::run`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Run<F, Fut, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>, Fb = NoFeedback> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        job: Job,
        make_attempt: F,
        options: Options<If, After, On, Fb>,
        error: PhantomData<fn() -> E>,
    }
}

option_setters!(Run<F, Fut, E>);

impl<F, Fut, E, If, After, On, Fb> Run<F, Fut, E, If, After, On, Fb> {
    fn with_options<A, B, C, D>(
        self,
        change: impl FnOnce(Options<If, After, On, Fb>) -> Options<A, B, C, D>,
    ) -> Run<F, Fut, E, A, B, C, D> {
        Run {
            attempt: self.attempt,
            job: self.job,
            make_attempt: self.make_attempt,
            options: change(self.options),
            error: PhantomData,
        }
    }

    fn shared(&self) -> &Shared {
        self.job.shared()
    }

    fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.options.job);
        self
    }
}

impl<F, Fut, T, E, If, After, On, Fb> Future for Run<F, Fut, E, If, After, On, Fb>
where
    F: FnMut(u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
    Fb: OnAttempt<T, E>,
{
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Options { job, callbacks } = this.options;
        this.job
            .poll_attempts(cx, this.attempt, this.make_attempt, job, callbacks)
    }
}

pin_project! {
    /// The future of [`Limiter::run_once`].
    #[must_use = "futures do nothing unless polled"]
    pub struct RunOnce<Fut, Fb = NoFeedback> {
        // Before `job`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        job: Job,
        options: JobOptions,
        feedback: Fb,
    }
}

opaque_debug!(RunOnce<Fut, Fb>);

impl<Fut, Fb> RunOnce<Fut, Fb> {
    job_setters!();

    /// Calls `give` when the job ends or times out, as [`Run::feedback`] does.
    pub fn feedback<New, T, E>(self, give: New) -> RunOnce<Fut, New>
    where
        Fut: Future<Output = Result<T, E>>,
        New: FnMut(&Result<T, Error<E>>, &mut Feedback),
    {
        RunOnce {
            attempt: self.attempt,
            job: self.job,
            options: self.options.with_feedback(true),
            feedback: give,
        }
    }

    fn shared(&self) -> &Shared {
        self.job.shared()
    }

    fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.options);
        self
    }
}

impl<Fut, Fb, T, E> Future for RunOnce<Fut, Fb>
where
    Fut: Future<Output = Result<T, E>>,
    Fb: OnAttempt<T, E>,
{
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        ready!(this.job.poll_start(cx, this.options)).map_err(Error::for_job)?;
        let outcome = ready!(this.job.poll_attempt(cx, this.attempt));
        let report = this.job.ask_feedback(&outcome, this.options, this.feedback);
        this.job.end(Outcome::of(&outcome), &report);
        Poll::Ready(outcome)
    }
}

/// The future of [`Limiter::acquire`].
#[must_use = "futures do nothing unless polled"]
pub struct Acquire {
    job: Job,
    options: JobOptions,
}

opaque_debug!(Acquire);

impl Acquire {
    queue_setters!();

    fn shared(&self) -> &Shared {
        self.job.shared()
    }

    fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.options);
        self
    }
}

impl Future for Acquire {
    type Output = Result<Slot<'static>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { job, options } = self.get_mut();
        job.poll_start(cx, options).map_ok(|()| slot_of(job))
    }
}
