//! The future of a caller that has to wait for a `RateLimiter`.

use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use anysem_core::diagnostics::Trace;
use anysem_core::{Acquire, SemaphorePermit};
use pin_project_lite::pin_project;

use super::TooCostly;
use super::queue::Position;
use super::shared::{Shared, State, Step, forget_signals};
use super::time::{NEVER, Nanos, duration};
use crate::{Finally, Timer};

pin_project! {
    pub(super) struct Waiter<'a, T, S> {
        shared: &'a Shared,
        timer: &'a T,
        position: Position,
        turn: Option<SemaphorePermit<'a>>,
        #[pin]
        turn_request: Option<Acquire<'a>>,
        // On `first_changed` with a turn, and on `queue_shortened` without.
        #[pin]
        listener: Option<Acquire<'a>>,
        #[pin]
        sleep: Option<S>,
        sleep_ends_at: Nanos,
        // `NEVER` until it has started.
        started_at: Nanos,
        trace: Trace,
    }

    impl<T, S> PinnedDrop for Waiter<'_, T, S> {
        fn drop(this: Pin<&mut Self>) {
            this.leave();
        }
    }
}

impl<'a, T, S> Waiter<'a, T, S> {
    pub(super) fn join(shared: &'a Shared, timer: &'a T, cost: u32, trace: Trace) -> Self {
        let turn_is_free = shared.turn_is_free();
        Self {
            shared,
            timer,
            position: shared
                .state
                .with(|state| state.queue.join(cost, turn_is_free)),
            turn: None,
            turn_request: Some(shared.turn.acquire()),
            listener: None,
            sleep: None,
            sleep_ends_at: NEVER,
            started_at: NEVER,
            trace,
        }
    }

    /// Returns whether the turn has just come.
    fn poll_turn(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        let mut this = self.project();
        let request = this.turn_request.as_mut().as_pin_mut();
        let Some(Poll::Ready(turn)) = request.map(|request| request.poll(cx)) else {
            return false;
        };
        *this.turn = Some(turn.expect("the turn is never closed"));
        this.turn_request.set(None);
        this.listener.set(None);
        true
    }

    /// Listens for changes, and returns whether there may have been one since the last call.
    fn poll_listener(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        let mut this = self.project();
        let changes = match this.turn {
            Some(_) => &this.shared.first_changed,
            None => &this.shared.queue_shortened,
        };
        let mut changed = false;
        loop {
            let listener = this.listener.as_mut().as_pin_mut();
            match listener.map(|listener| listener.poll(cx)) {
                Some(Poll::Pending) => return changed,
                Some(Poll::Ready(signal)) => {
                    signal.expect("it is never closed").forget();
                    forget_signals(changes);
                }
                None => {}
            }
            this.listener.set(Some(changes.acquire()));
            changed = true;
        }
    }

    /// Destroys the turn, and queues ahead of all who have not had one.
    fn give_way(self: Pin<&mut Self>) {
        let mut this = self.project();
        if let Some(turn) = this.turn.take() {
            turn.forget();
        }
        let request = this.shared.turn.request(1).priority(1);
        this.turn_request.set(Some(request.acquire()));
        this.listener.set(None);
    }

    fn leave(mut self: Pin<&mut Self>) {
        let (shared, position, started_at) = (self.shared, self.position, self.started_at);
        if self.turn.is_none() && shared.state.with(|state| state.queue.is_passed(position)) {
            // Its turn came while it was not polled. Dropping the request would hand that on.
            self.as_mut()
                .poll_turn(&mut Context::from_waker(Waker::noop()));
        }
        let mut this = self.project();
        let turn = this.turn.take();
        let leave = |state: &mut State| state.queue.leave(position, turn.is_some(), started_at);
        let another_is_first = shared.state.with(leave);
        let _after_a_cancel = (started_at == NEVER).then(|| Finally(|| shared.replan_checks()));
        this.listener.set(None);
        match turn {
            Some(turn) if another_is_first => turn.forget(),
            turn => drop(turn),
        }
    }
}

impl<T: Timer<Sleep = S>, S: Future> Future for Waiter<'_, T, S> {
    type Output = Result<(), TooCostly>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        // It is woken for much besides its turn, so no wake is noted as a grant.
        _ = this.trace.waiting(
            &this.shared.resource,
            this.position.cost as usize,
            0,
            cx.waker(),
        );
        loop {
            let turn_came = self.as_mut().poll_turn(cx);
            let changed = self.as_mut().poll_listener(cx);
            let mut this = self.as_mut().project();
            let sleep = this.sleep.as_mut().as_pin_mut();
            let slept = sleep.is_some_and(|sleep| sleep.poll(cx).is_ready());
            if slept {
                this.sleep.set(None);
            } else if !changed {
                return Poll::Pending;
            }

            let (shared, position, now) = (*this.shared, *this.position, this.timer.now());
            if slept && this.turn.is_some() && !turn_came {
                shared.make_up_lateness(*this.sleep_ends_at, now);
            }
            let step = match this.turn {
                Some(_) => shared.try_start(position.cost, Some(&position), now)?,
                None => shared.step_without_turn(position, now),
            };
            match step {
                Step::Started { now } => {
                    *this.started_at = now;
                    return Poll::Ready(Ok(()));
                }
                Step::Sleep { until, .. }
                    if this.sleep.is_some() && until == *this.sleep_ends_at =>
                {
                    return Poll::Pending;
                }
                Step::Sleep { now, until } => {
                    let wait = if until == NEVER {
                        NEVER
                    } else {
                        until.saturating_sub(now)
                    };
                    this.sleep.set(Some(this.timer.sleep(duration(wait))));
                    *this.sleep_ends_at = until;
                }
                Step::GiveWay => self.as_mut().give_way(),
            }
        }
    }
}
