//! One call on the real limiter, which is polled by hand and whose attempts end when told to.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use anysem::limiter::Feedback;
use anysem::{Error, KeyLimits, Limiter};
use anysem_testkit::CountingWaker;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::model::{Job, KeyBounds, QUOTAS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Run,
    RunOnce,
    Acquire,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) kind: Kind,
    pub(super) job: Job,
    /// Whether the limiter has the quota "tokens".
    pub(super) has_tokens: bool,
    pub(super) share: u32,
    pub(super) key_limits: Option<KeyBounds>,
    pub(super) queue_timeout: Duration,
    pub(super) attempt_timeout: Duration,
    pub(super) deadline: Duration,
    /// What each attempt reports.
    pub(super) used: [Option<u32>; 2],
    pub(super) is_overloaded: bool,
    pub(super) throttled: Option<Duration>,
}

impl Plan {
    fn report(&self, feedback: &mut Feedback) {
        for (name, used) in QUOTAS.into_iter().zip(self.used) {
            used.into_iter()
                .for_each(|tokens| feedback.used(name, tokens));
        }
        if self.is_overloaded {
            feedback.overloaded();
        }
        self.throttled.inspect(|wait| feedback.throttled(*wait));
    }
}

/// What one poll did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Seen {
    pub(super) started: bool,
    pub(super) output: Poll<Result<(), Error<()>>>,
}

#[derive(Default)]
struct Attempt {
    started: Cell<bool>,
    result: Cell<Option<Result<(), ()>>>,
}

pub(super) struct Call {
    future: LocalBoxFuture<'static, Result<(), Error<()>>>,
    attempt: Rc<Attempt>,
    waker: CountingWaker,
    wakes_seen: usize,
}

impl Call {
    pub(super) fn new(limiter: &Limiter, plan: Plan) -> Self {
        let attempt = Rc::new(Attempt::default());
        let shared = Rc::clone(&attempt);
        let work = move || {
            let attempt = Rc::clone(&shared);
            async move {
                attempt.started.set(true);
                poll_fn(|_| attempt.result.take().map_or(Poll::Pending, Poll::Ready)).await
            }
        };
        macro_rules! with_options {
            ($call:expr) => {{
                let job = plan.job;
                let call = $call.priority(job.priority).weight(job.weight);
                let quota = usize::from(plan.has_tokens);
                let call = call
                    .cost(job.charges[0])
                    .charge(QUOTAS[quota], job.charges[quota]);
                let call = call.share(plan.share).queue_timeout(plan.queue_timeout);
                let mut call = call.deadline(plan.deadline);
                if let Some(bounds) = plan.key_limits {
                    call = call.key_limits(&key_limits(bounds));
                }
                if job.key == 0 {
                    call
                } else {
                    call.key(job.key)
                }
            }};
        }
        let is_silent = !plan.job.has_feedback;
        let future = match plan.kind {
            Kind::Run if is_silent => with_options!(limiter.run(move |_| work()))
                .attempt_timeout(plan.attempt_timeout)
                .boxed_local(),
            Kind::RunOnce if is_silent => with_options!(limiter.run_once(work()))
                .attempt_timeout(plan.attempt_timeout)
                .boxed_local(),
            Kind::Run => with_options!(limiter.run(move |_| work()))
                .attempt_timeout(plan.attempt_timeout)
                .feedback(move |_, feedback| plan.report(feedback))
                .boxed_local(),
            Kind::RunOnce => with_options!(limiter.run_once(work()))
                .attempt_timeout(plan.attempt_timeout)
                .feedback(move |_, feedback| plan.report(feedback))
                .boxed_local(),
            Kind::Acquire => (with_options!(limiter.acquire()))
                .then(async move |slot| {
                    let slot = slot.map_err(with_unit_error)?;
                    let _ = work().await;
                    slot.feedback(|feedback| plan.report(feedback));
                    Ok(())
                })
                .boxed_local(),
        };
        Self {
            future,
            attempt,
            waker: CountingWaker::new(),
            wakes_seen: 0,
        }
    }

    pub(super) fn is_woken(&self) -> bool {
        self.wakes_seen != self.waker.wakes()
    }

    pub(super) fn end_attempt(&self, result: Result<(), ()>) {
        self.attempt.result.set(Some(result));
    }

    pub(super) fn poll(&mut self) -> Seen {
        self.wakes_seen = self.waker.wakes();
        let output = self.waker.poll(self.future.as_mut());
        Seen {
            started: self.attempt.started.take(),
            output,
        }
    }
}

fn key_limits(bounds: KeyBounds) -> KeyLimits {
    let limits = bounds
        .limit
        .into_iter()
        .fold(KeyLimits::new(), KeyLimits::limit);
    let limits = bounds
        .max_queue
        .into_iter()
        .fold(limits, KeyLimits::max_queue);
    bounds.rate.into_iter().fold(limits, KeyLimits::rate)
}

fn with_unit_error(refusal: Error) -> Error<()> {
    match refusal {
        Error::QueueTimedOut => Error::QueueTimedOut,
        Error::QueueFull => Error::QueueFull,
        Error::TooHeavy => Error::TooHeavy,
        Error::TooCostly => Error::TooCostly,
        Error::Cleared => Error::Cleared,
        Error::Closed => Error::Closed,
        other => panic!("an acquire ended with {other:?}"),
    }
}
