//! A tower request as a limiter's job. It has one attempt, whose slots may outlast its future.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
#[cfg(feature = "http")]
use core::time::Duration;

use super::error::Error;
use super::feedback::{Feedback, Report};
use super::handle::Limiter;
use super::job::Job;
use super::options::{JobOptions, RequestOptions};
use super::queue::Origin;
#[cfg(feature = "http")]
pub(crate) use super::scheduler::Standing;
use super::stats::Outcome;

impl RequestOptions {
    #[inline]
    pub(crate) fn new(limiter: &Limiter, has_feedback: bool) -> Self {
        Self {
            shared: Arc::clone(&limiter.0),
            job: JobOptions::new(&limiter.0).with_feedback(has_feedback),
        }
    }

    #[inline]
    pub(crate) fn into_job(self) -> RequestJob {
        RequestJob {
            job: Job::new(self.shared, Origin::Call),
            options: self.job,
            report: Report::default(),
        }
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
        self.report = self.job.ask_feedback(outcome, &self.options, &mut give);
    }

    #[inline]
    pub(crate) fn end<T, E>(&mut self, outcome: &Result<T, Error<E>>) {
        self.job.end(Outcome::of(outcome), &self.report);
    }
}

#[cfg(feature = "http")]
impl RequestJob {
    /// Adds to the feedback so far.
    pub(crate) fn add_feedback(&mut self, give: impl FnOnce(&mut Feedback)) {
        let (so_far, demand) = (core::mem::take(&mut self.report), &self.options.demand);
        let mut feedback = self.job.shared().feedback(demand.has_key_limits, so_far);
        give(&mut feedback);
        self.report = feedback.report;
    }

    /// Unless feedback has said otherwise.
    pub(crate) fn presume_overload(&mut self) {
        self.report
            .load
            .get_or_insert(super::feedback::Load::Overloaded);
    }

    /// The time, if the limiter judges by latency.
    #[inline]
    pub(crate) fn time_for_latency(&self) -> Option<Duration> {
        let shared = self.job.shared();
        shared
            .settings
            .is_adaptive
            .then(|| crate::Timer::now(&shared.timer))
    }

    pub(crate) fn set_reader_wait(&mut self, wait: Duration) {
        self.report.reader_wait = crate::rate::time::nanos(wait);
    }

    /// After a refusal the clock is not read again, which could make its cause disappear.
    pub(crate) fn standing(&self, was_refused: bool) -> Standing {
        let (shared, limits) = (self.job.shared(), self.options.key_limits.as_ref());
        let ask = |it: &mut super::scheduler::Scheduler| {
            it.standing(&self.options.demand, limits.map(|it| &it.0))
        };
        if was_refused {
            shared.with(ask)
        } else {
            shared.update(ask)
        }
    }
}
