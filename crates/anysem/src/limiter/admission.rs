//! From the wish to start an attempt to its start or refusal.
//!
//! Slots come first and the rate second, so that tokens are spent at the moment of the start.
//! Otherwise jobs that had waited for slots could all start together.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use super::Error;
use super::options::Terms;
use super::shared::{Era, Handle, Shared};
use super::timer::{AnyTimer, Sleep};
use crate::pool::ticket::{HEAD_OF_LINE, Ticket};
use crate::{Pool, RateLimiter, SemaphorePermit, Timer};

pub(super) enum Entry {
    Started,
    /// [`wait_in_queue`] comes next.
    Queued,
}

/// Starts, queues or refuses without waiting or allocating.
#[inline]
pub(super) fn enter(
    ticket: &mut Ticket<Handle>,
    terms: Terms,
    era: Era,
    max_queue: usize,
) -> Result<Entry, Error> {
    ticket.pool().0.check_open(era)?;
    if terms.weight <= Pool::MAX_LIMIT && ticket.try_take(terms.weight) {
        let rate = ticket.pool().0.rate();
        let has_tokens = rate.is_none_or(|rate| rate.try_acquire_many(terms.cost) == Ok(true));
        if has_tokens && ticket.start() {
            return Ok(Entry::Started);
        }
    }
    let shared = &ticket.pool().0;
    if terms.weight > 1 && terms.weight > shared.pool.limit() {
        return Err(Error::TooHeavy);
    }
    if let Some(rate) = shared.rate() {
        rate.check_cost(terms.cost).map_err(|_| Error::TooCostly)?;
    }
    if !ticket.join_queue(max_queue) {
        return Err(Error::QueueFull);
    }
    Ok(Entry::Queued)
}

/// The wait of an attempt that [`enter`] has queued.
///
/// This future is boxed for every wait, so the rarer parts have boxes of their own to keep it small.
pub(super) async fn wait_in_queue(
    mut ticket: Ticket<Handle>,
    terms: Terms,
    era: Era,
) -> Result<Ticket<Handle>, Error> {
    let shared = Arc::clone(&ticket.pool().0);
    let pool = &*shared.pool;
    let mut deadline = (shared.settings.queue_timeout).map(|limit| shared.timer.sleep(limit));
    // A job that a lower limit has made too heavy would block the line for ever.
    let mut too_heavy =
        (terms.weight > 1).then(|| Box::pin(pool.changed.until(|| terms.weight > pool.limit())));
    {
        let mut start = pin!(start_in_turn(&shared, &mut ticket, terms));
        let start_or_refusal = |cx: &mut Context<'_>| match start.as_mut().poll(cx) {
            Poll::Pending if has_ended(&mut too_heavy, cx) => Poll::Ready(Err(Error::TooHeavy)),
            Poll::Pending if has_ended(&mut deadline, cx) => Poll::Ready(Err(Error::QueueTimedOut)),
            started => started,
        };
        while_open(&shared, era, start_or_refusal).await?;
    }
    Ok(ticket)
}

/// The whole wait of a retry.
pub(super) async fn back_off_and_enter(
    mut ticket: Ticket<Handle>,
    mut back_off: Sleep,
    terms: Terms,
    era: Era,
) -> Result<Ticket<Handle>, Error> {
    while_open(&ticket.pool().0, era, |cx| {
        back_off.as_mut().poll(cx).map(Ok)
    })
    .await?;
    match enter(&mut ticket, terms, era, usize::MAX)? {
        Entry::Started => Ok(ticket),
        Entry::Queued => wait_in_queue(ticket, terms, era).await,
    }
}

async fn start_in_turn(
    shared: &Shared,
    ticket: &mut Ticket<Handle>,
    mut terms: Terms,
) -> Result<(), Error> {
    let pool = &*shared.pool;
    loop {
        if !ticket.has_slots() {
            let request = pool.slots.request(terms.weight).priority(terms.priority);
            ticket.take(request.acquire().await);
        }
        // Held until the start, so that the next in line for the rate cannot get ahead.
        let _turn = match shared.rate() {
            Some(rate) if terms.cost > 0 => Some(Box::pin(spend_tokens(rate, pool, terms)).await?),
            _ => None,
        };
        if ticket.start() {
            return Ok(());
        }
        terms.priority = HEAD_OF_LINE;
    }
}

/// Returns the rate's turn.
async fn spend_tokens<'a>(
    rate: &'a RateLimiter<AnyTimer>,
    pool: &Pool,
    terms: Terms,
) -> Result<SemaphorePermit<'a>, Error> {
    let turn = rate.take_turn(terms.priority).await;
    loop {
        let spent = rate.spend_in_turn(terms.cost).await;
        spent.map_err(|_| Error::TooCostly)?;
        if !pool.is_paused() {
            return Ok(turn);
        }
        // Tokens from before a pause say nothing about the moment after it.
        pool.changed.until(|| !pool.is_paused()).await;
    }
}

/// Polls `work` to its end, unless the limiter is cleared or closed first.
async fn while_open(
    shared: &Shared,
    era: Era,
    mut work: impl FnMut(&mut Context<'_>) -> Poll<Result<(), Error>>,
) -> Result<(), Error> {
    let mut seat = shared.waiting.seat();
    poll_fn(|cx| {
        shared.check_open(era)?;
        let outcome = work(cx);
        if outcome.is_pending() {
            seat.leave_waker(cx.waker());
            // A clear that came before the waker was left has woken nobody.
            shared.check_open(era)?;
        }
        outcome
    })
    .await
}

fn has_ended(wait: &mut Option<impl Future + Unpin>, cx: &mut Context<'_>) -> bool {
    wait.as_mut()
        .is_some_and(|wait| Pin::new(wait).poll(cx).is_ready())
}
