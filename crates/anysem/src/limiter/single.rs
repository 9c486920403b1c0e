//! Submitting one job.

use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use pin_project_lite::pin_project;

use super::course::Course;
use super::options::{
    DefaultAfter, DefaultIf, DefaultOn, Options, Terms, option_setters, term_setters,
};
use super::{Error, Limiter};
use crate::Slot;

impl Limiter {
    /// Runs a job under all the limiter's policies. `make_attempt` is called at the start of each
    /// attempt, with its number from 0.
    ///
    /// Options go on the returned [`Run`]. It allocates only if it has to wait or arm a timer.
    ///
    /// # Errors
    ///
    /// The last attempt's error or timeout, or a refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the running attempt and frees its slots, or gives up its place.
    #[inline]
    pub fn run<F, Fut, T, E>(&self, make_attempt: F) -> Run<F, Fut, E>
    where
        F: FnMut(u32) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Run {
            attempt: None,
            course: Course::single(&self.0),
            make_attempt,
            options: Options::new(),
            error: PhantomData,
        }
    }

    /// Like [`run`](Self::run) for a future that cannot be made twice, so it is never retried.
    ///
    /// # Errors
    ///
    /// The job's error or timeout, or a refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the job and frees its slots, or gives up its place.
    pub fn run_once<Fut, T, E>(&self, job: Fut) -> RunOnce<Fut>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        RunOnce {
            job: Some(job),
            course: Course::single(&self.0),
            terms: Terms::DEFAULT,
        }
    }

    /// Waits for slots and the rate, and returns the slots for work that is not one future.
    /// Neither `attempt_timeout` nor `retry` applies.
    ///
    /// # Errors
    ///
    /// A refusal: see [`Error`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place, and loses no slot or token.
    pub fn acquire(&self) -> Acquire {
        Acquire {
            course: Course::single(&self.0),
            terms: Terms::DEFAULT,
        }
    }
}

pin_project! {
    /// The future of [`Limiter::run`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Run<F, Fut, E, If = DefaultIf<E>, After = DefaultAfter<E>, On = DefaultOn<E>> {
        // Before `course`, so that it is dropped before its slots are freed.
        #[pin]
        attempt: Option<Fut>,
        course: Course,
        make_attempt: F,
        options: Options<If, After, On>,
        error: PhantomData<fn() -> E>,
    }
}

option_setters!(Run<F, Fut, E>);

impl<F, Fut, E, If, After, On> Run<F, Fut, E, If, After, On> {
    fn with_options<A, B, C>(
        self,
        change: impl FnOnce(Options<If, After, On>) -> Options<A, B, C>,
    ) -> Run<F, Fut, E, A, B, C> {
        Run {
            attempt: self.attempt,
            course: self.course,
            make_attempt: self.make_attempt,
            options: change(self.options),
            error: PhantomData,
        }
    }
}

impl<F, Fut, T, E, If, After, On> Future for Run<F, Fut, E, If, After, On>
where
    F: FnMut(u32) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    If: FnMut(&Error<E>) -> bool,
    After: FnMut(&Error<E>) -> Option<Duration>,
    On: FnMut(&Error<E>, u32, Duration),
{
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.course
            .poll_attempts(cx, this.attempt, this.make_attempt, this.options)
    }
}

pin_project! {
    /// The future of [`Limiter::run_once`].
    #[must_use = "futures do nothing unless polled"]
    pub struct RunOnce<Fut> {
        // Before `course`, so that it is dropped before its slots are freed.
        #[pin]
        job: Option<Fut>,
        course: Course,
        terms: Terms,
    }
}

opaque_debug!(RunOnce<Fut>);

impl<Fut> RunOnce<Fut> {
    term_setters!();

    fn with_terms(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(&mut self.terms);
        self
    }
}

impl<Fut: Future<Output = Result<T, E>>, T, E> Future for RunOnce<Fut> {
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        ready!(this.course.poll_start(cx, *this.terms)).map_err(Error::for_job)?;
        let outcome = ready!(this.course.poll_attempt(cx, this.job));
        this.course.finish();
        Poll::Ready(outcome)
    }
}

/// The future of [`Limiter::acquire`].
#[must_use = "futures do nothing unless polled"]
pub struct Acquire {
    course: Course,
    terms: Terms,
}

opaque_debug!(Acquire);

impl Acquire {
    term_setters!();

    fn with_terms(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(&mut self.terms);
        self
    }
}

impl Future for Acquire {
    type Output = Result<Slot<'static>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { course, terms } = self.get_mut();
        course
            .poll_start(cx, *terms)
            .map_ok(|()| course.take_slot())
    }
}
