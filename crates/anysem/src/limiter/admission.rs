//! From the wish to start an attempt to its start or refusal.
//!
//! Slots come first and the rate second, so that tokens are spent at the moment of the start.
//! Otherwise jobs that had waited for slots could all start together.

use alloc::sync::Arc;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use super::Error;
use super::options::Terms;
use super::shared::{Era, Handle, Shared};
use super::timer::Sleep;
use crate::pool::ticket::{HEAD_OF_LINE, Ticket};
use crate::{Pool, Timer};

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
    if terms.weight > shared.pool.limit() {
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

/// The wait of a first attempt that [`enter`] has queued.
pub(super) async fn wait_in_queue(
    mut ticket: Ticket<Handle>,
    terms: Terms,
    era: Era,
) -> Result<Ticket<Handle>, Error> {
    let shared = Arc::clone(&ticket.pool().0);
    let turned_away = turned_away(&shared, terms.weight, era);
    let mut deadline = shared
        .settings
        .queue_timeout
        .map(|limit| shared.timer.sleep(limit));
    {
        let mut start = pin!(unless(
            turned_away,
            start_in_turn(&shared, &mut ticket, terms)
        ));
        poll_fn(|cx| match (start.as_mut().poll(cx), &mut deadline) {
            (Poll::Pending, Some(deadline)) => deadline
                .as_mut()
                .poll(cx)
                .map(|()| Err(Error::QueueTimedOut)),
            (started, _) => started.map(|started| started?),
        })
        .await?;
    }
    Ok(ticket)
}

/// The whole wait of a retry.
pub(super) async fn back_off_and_enter(
    mut ticket: Ticket<Handle>,
    back_off: Sleep,
    terms: Terms,
    era: Era,
) -> Result<Ticket<Handle>, Error> {
    unless(cleared_or_closed(&ticket.pool().0, era), back_off).await?;
    match enter(&mut ticket, terms, era, usize::MAX)? {
        Entry::Started => Ok(ticket),
        Entry::Queued => wait_in_queue(ticket, terms, era).await,
    }
}

async fn start_in_turn(
    shared: &Shared,
    ticket: &mut Ticket<Handle>,
    terms: Terms,
) -> Result<(), Error> {
    let pool = &*shared.pool;
    let mut priority = terms.priority;
    loop {
        if !ticket.has_slots() {
            let request = pool.slots.request(terms.weight).priority(priority);
            ticket.take(request.acquire().await);
        }
        // Held until the start, so that the next in line for the rate cannot get ahead.
        let mut _turn = None;
        if let Some(rate) = shared.rate().filter(|_| terms.cost > 0) {
            _turn = Some(rate.take_turn(priority).await);
            loop {
                let spent = rate.spend_in_turn(terms.cost).await;
                spent.map_err(|_| Error::TooCostly)?;
                if !pool.is_paused() {
                    break;
                }
                // Tokens from before a pause say nothing about the moment after it.
                pool.changed.until(|| !pool.is_paused()).await;
            }
        }
        if ticket.start() {
            return Ok(());
        }
        priority = HEAD_OF_LINE;
    }
}

async fn cleared_or_closed(shared: &Shared, era: Era) -> Error {
    let refusal = || shared.check_open(era).err();
    shared.cleared_or_closed.until_some(refusal).await
}

/// Ends when a queued job must be refused. One that a lower limit has made too heavy would block
/// the line for ever.
async fn turned_away(shared: &Shared, weight: usize, era: Era) -> Error {
    if weight == 1 {
        return cleared_or_closed(shared, era).await;
    }
    let pool = &shared.pool;
    let too_heavy = pool.changed.until(|| weight > pool.limit());
    let outcome = unless(cleared_or_closed(shared, era), too_heavy).await;
    outcome.err().unwrap_or(Error::TooHeavy)
}

/// Runs `work` unless `refusal` ends first. A tie goes to the refusal.
async fn unless<T>(
    refusal: impl Future<Output = Error>,
    work: impl Future<Output = T>,
) -> Result<T, Error> {
    let (mut refusal, mut work) = (pin!(refusal), pin!(work));
    poll_fn(|cx| match refusal.as_mut().poll(cx) {
        Poll::Ready(refusal) => Poll::Ready(Err(refusal)),
        Poll::Pending => work.as_mut().poll(cx).map(Ok),
    })
    .await
}
