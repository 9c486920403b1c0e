//! A tower request as a limiter's job. It has one attempt, whose slots may outlast its future.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::error::Error;
use super::feedback::{Feedback, Report};
use super::handle::Limiter;
use super::job::Job;
use super::options::{JobOptions, job_setters, queue_setters};
use super::queue::Origin;
use super::shared::Shared;
use super::stats::Outcome;

/// The options of one request, which [`per_request`](crate::tower::LimiterLayer::per_request) sets.
/// They mean what they do on [`Limiter::run`].
///
/// # Examples
///
/// Give each tenant a key, and put reads first:
///
/// ```
/// use anysem::tower::RequestOptions;
///
/// struct Query {
///     tenant: String,
///     is_read: bool,
/// }
///
/// fn options_of(query: &Query, options: RequestOptions) -> RequestOptions {
///     options.key(&query.tenant).priority(query.is_read.into())
/// }
/// ```
#[must_use = "return the options from the callback"]
pub struct RequestOptions(RequestJob);

opaque_debug!(RequestOptions);

impl RequestOptions {
    #[inline]
    pub(crate) fn new(limiter: &Limiter, has_feedback: bool) -> Self {
        Self(RequestJob {
            job: Job::new(&limiter.0, Origin::Call, None),
            options: JobOptions::new(&limiter.0).with_feedback(has_feedback),
            report: Report::default(),
        })
    }

    #[inline]
    pub(crate) fn into_job(self) -> RequestJob {
        self.0
    }

    job_setters!();

    fn shared(&self) -> &Shared {
        self.0.job.shared()
    }

    fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.0.options);
        self
    }
}

/// Dropping it before [`Self::end`] counts as a cancellation.
pub(crate) struct RequestJob {
    job: Job,
    options: JobOptions,
    report: Report,
}

impl RequestJob {
    /// Waits in the queue, then runs `attempt`. A refusal is the outer error, and ends the job.
    /// Otherwise the job keeps its slots until [`Self::end`].
    #[inline]
    pub(crate) fn poll<T, E>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Pin<&mut Option<impl Future<Output = Result<T, E>>>>,
    ) -> Poll<Result<Result<T, Error<E>>, Error>> {
        ready!(self.job.poll_start(cx, &self.options))?;
        self.job.poll_attempt(cx, attempt).map(Ok)
    }

    pub(crate) fn give_feedback<T, E>(
        &mut self,
        outcome: &Result<T, Error<E>>,
        mut give: impl FnMut(&Result<T, Error<E>>, &mut Feedback),
    ) {
        self.report = self.job.ask_feedback(outcome, &mut give);
    }

    #[inline]
    pub(crate) fn end<T, E>(&mut self, outcome: &Result<T, Error<E>>) {
        self.job.end(Outcome::of(outcome), &self.report);
    }

    /// After a refusal: whether the request was over an allowance, and when it may come again.
    #[cfg(feature = "http")]
    pub(crate) fn explain_refusal(&self) -> (bool, Option<Duration>) {
        // A new reading of the clock could make the cause of the refusal disappear.
        let demand = &self.options.demand;
        (self.job.shared())
            .with(|state| (state.is_over_allowance(demand), state.retry_after(demand)))
    }
}
