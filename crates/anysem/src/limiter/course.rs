//! One job's way through a limiter: queue, attempt, back off, and round again.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::Error;
use super::admission::{self, Entry};
use super::options::{Options, Terms};
use super::shared::{Era, Handle, Shared};
use super::timer::Sleep;
use crate::pool::PoolRef;
use crate::pool::ticket::Ticket;
use crate::{Slot, Timer, events};

/// It has the ticket while it lasts.
type Wait = Pin<Box<dyn Future<Output = Result<Ticket<Handle>, Error>> + Send>>;

enum Step {
    New {
        max_queue: usize,
    },
    Waiting(Wait),
    /// The deadline is armed when the attempt first returns `Pending`.
    Running {
        deadline: Option<Sleep>,
    },
    Finished,
}

pub(super) struct Course {
    step: Step,
    ticket: Ticket<Handle>,
    era: Era,
    attempt: u32,
}

impl Course {
    /// A job that the caller submitted by itself. It is unfinished from now on.
    #[inline]
    pub(super) fn single(handle: &Handle) -> Self {
        let ticket = Ticket::unfinished(handle.clone());
        Self::new(ticket, handle.0.era(), handle.0.settings.max_queue)
    }

    /// The job for an item of a map or stream, which bound their own queues.
    pub(super) fn of_item(handle: &Handle, era: Era) -> Self {
        Self::new(Ticket::new(handle.clone()), era, usize::MAX)
    }

    fn new(ticket: Ticket<Handle>, era: Era, max_queue: usize) -> Self {
        Self {
            step: Step::New { max_queue },
            ticket,
            era,
            attempt: 0,
        }
    }

    fn shared(&self) -> &Shared {
        &self.ticket.pool().0
    }

    pub(super) fn awaits_first_attempt(&self) -> bool {
        self.attempt == 0 && matches!(self.step, Step::Waiting(_))
    }

    pub(super) fn awaits_retry(&self) -> bool {
        self.attempt > 0 && matches!(self.step, Step::Waiting(_))
    }

    /// Ready once the attempt may run, and for as long as it does. A refusal finishes the course.
    #[inline]
    pub(super) fn poll_start(
        &mut self,
        cx: &mut Context<'_>,
        terms: Terms,
    ) -> Poll<Result<(), Error>> {
        let started = loop {
            match &mut self.step {
                Step::New { max_queue } => {
                    match admission::enter(&mut self.ticket, terms, self.era, *max_queue) {
                        Ok(Entry::Started) => break Ok(()),
                        Ok(Entry::Queued) => self.wait_in_queue(terms),
                        Err(refusal) => break Err(refusal),
                    }
                }
                Step::Waiting(wait) => {
                    break ready!(wait.as_mut().poll(cx)).map(|ticket| self.ticket = ticket);
                }
                Step::Running { .. } => return Poll::Ready(Ok(())),
                Step::Finished => panic!("a limiter's future was polled after it finished"),
            }
        };
        match &started {
            Ok(()) => self.step = Step::Running { deadline: None },
            Err(refusal) => {
                self.finish();
                events::refused(refusal, self.attempt);
            }
        }
        Poll::Ready(started)
    }

    #[cold]
    fn wait_in_queue(&mut self, terms: Terms) {
        let wait = admission::wait_in_queue(self.lend_ticket(), terms, self.era);
        self.step = Step::Waiting(Box::pin(wait));
    }

    /// Polls the attempt that [`Self::poll_start`] let in.
    #[inline]
    pub(super) fn poll_attempt<T, E>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<impl Future<Output = Result<T, E>>>>,
    ) -> Poll<Result<T, Error<E>>> {
        let running = attempt.as_mut().as_pin_mut().expect("an attempt was made");
        let outcome = match running.poll(cx) {
            Poll::Ready(outcome) => outcome.map_err(Error::Job),
            Poll::Pending => {
                ready!(self.poll_deadline(cx));
                Err(Error::TimedOut)
            }
        };
        attempt.set(None);
        Poll::Ready(outcome)
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let shared = &self.ticket.pool().0;
        let (Step::Running { deadline }, Some(limit)) =
            (&mut self.step, shared.settings.attempt_timeout)
        else {
            return Poll::Pending;
        };
        let deadline = deadline.get_or_insert_with(|| shared.timer.sleep(limit));
        deadline
            .as_mut()
            .poll(cx)
            .map(|()| events::timed_out(limit))
    }

    /// Runs attempts until one succeeds, there is a refusal, or the policies give up.
    #[inline]
    pub(super) fn poll_attempts<T, E, Fut, If, After, On>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: Pin<&mut Option<Fut>>,
        make_attempt: impl FnOnce(u32) -> Fut,
        options: &mut Options<If, After, On>,
    ) -> Poll<Result<T, Error<E>>>
    where
        Fut: Future<Output = Result<T, E>>,
        If: FnMut(&Error<E>) -> bool,
        After: FnMut(&Error<E>) -> Option<Duration>,
        On: FnMut(&Error<E>, u32, Duration),
    {
        if attempt.is_none() {
            ready!(self.poll_start(cx, options.terms)).map_err(Error::for_job)?;
            attempt.set(Some(make_attempt(self.attempt)));
        }
        let outcome = ready!(self.poll_attempt(cx, attempt));
        if let (Err(error), Some(policy)) = (&outcome, self.shared().settings.retry) {
            self.ticket.rest();
            let shared = self.shared();
            let delay = shared.check_open(self.era).ok().and_then(|()| {
                let (number, now) = (shared.number_failure(), shared.timer.now());
                options
                    .hooks
                    .decide(&policy, error, self.attempt, number, now)
            });
            if let Some(delay) = delay {
                self.back_off(delay, options.terms);
                // Always yielding keeps retries without a delay from hogging the executor.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        self.finish();
        Poll::Ready(outcome)
    }

    fn back_off(&mut self, delay: Duration, terms: Terms) {
        self.attempt += 1;
        let back_off = self.shared().timer.sleep(delay);
        let wait = admission::back_off_and_enter(self.lend_ticket(), back_off, terms, self.era);
        self.step = Step::Waiting(Box::pin(wait));
    }

    fn lend_ticket(&mut self) -> Ticket<Handle> {
        self.ticket.transfer(self.ticket.pool().clone())
    }

    /// Finishes by handing the running attempt's slots to the caller.
    pub(super) fn take_slot(&mut self) -> Slot<'static> {
        self.step = Step::Finished;
        let pool = PoolRef::Shared(Arc::clone(&self.shared().pool));
        let ticket = self.ticket.transfer(pool);
        Slot { ticket }
    }

    #[inline]
    pub(super) fn finish(&mut self) {
        self.step = Step::Finished;
        self.ticket.leave();
    }
}
