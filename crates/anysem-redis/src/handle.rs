//! What a semaphore and a rate limiter have in common: getting through the line.

use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;
use crate::keeper;
use crate::layout::Verdict;
use crate::line::{Line, Operation, Reply};
use crate::ticket::Ticket;

/// Shared by the users of a line and by their tickets. Dropping it lets the keeper finish.
pub(crate) struct Handle {
    pub(crate) line: Arc<Line>,
}

impl Handle {
    pub(crate) fn start(line: Line) -> Arc<Self> {
        let line = Arc::new(line);
        let link = &line.link;
        let first_renewal = link.runtime.now() + link.timing.renewal_interval();
        line.board.renewal.set_by(first_renewal);
        link.runtime
            .spawn_detached(Box::pin(keeper::keep(line.clone())));
        Arc::new(Self { line })
    }

    /// Gives the granted ticket and its token.
    pub(crate) async fn acquire(self: &Arc<Self>, weight: u32) -> Result<(Ticket, u64), Error> {
        loop {
            let deadline = self.line.link.deadline();
            let Some(ticket) = self.enter(weight, true, deadline).await? else {
                continue;
            };
            match ticket.granted().await {
                Ok(token) => return Ok((ticket, token)),
                // The place in line is gone, but the caller had nothing yet that could be lost.
                Err(error) if error.is_lease_lost() => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) async fn try_acquire(
        self: &Arc<Self>,
        weight: u32,
    ) -> Result<Option<(Ticket, u64)>, Error> {
        let deadline = self.flush().await;
        let Some(ticket) = self.enter(weight, false, deadline).await? else {
            return Ok(None);
        };
        let token = ticket.granted().await?;
        Ok(Some((ticket, token)))
    }

    /// A call that sees the effect of every drop before it.
    pub(crate) async fn call(&self, operation: Operation<'_>) -> Result<Reply, Error> {
        let deadline = self.flush().await;
        self.line.call(operation, deadline).await
    }

    /// Gives the deadline that this wait shares with the call after it.
    async fn flush(&self) -> Duration {
        let (link, outbox) = (&self.line.link, &self.line.outbox);
        let deadline = link.deadline();
        link.runtime.until(deadline, outbox.flushed()).await;
        deadline
    }

    /// Gives a ticket that is queued or granted, or `None` if it would have to wait and may not.
    async fn enter(
        self: &Arc<Self>,
        weight: u32,
        may_wait: bool,
        deadline: Duration,
    ) -> Result<Option<Ticket>, Error> {
        let (line, link) = (&self.line, &self.line.link);
        loop {
            let sent = link.runtime.now();
            let ticket = Ticket::new(self.clone(), sent + link.timing.trusted_lease());
            let operation = Operation::Enter {
                ticket: ticket.number,
                weight,
                may_wait,
            };
            let reply = line.call(operation, deadline).await?;
            match reply.verdict() {
                Verdict::Gone => {
                    ticket.discard();
                    return Ok(None);
                }
                Verdict::TooHeavy => {
                    ticket.discard();
                    let (name, most) = (&line.name, reply.capacity);
                    let message =
                        format!("asked {name:?} for {weight}, but it gives at most {most} at once");
                    return Err(Error::new(line.script.never_fits, message));
                }
                verdict => line.board.hear(ticket.number, verdict),
            }
            line.board
                .renewal
                .set_by(sent + link.timing.renewal_interval());
            // An outage may have used up the lease before the answer came.
            if ticket.loss().is_none() {
                return Ok(Some(ticket));
            }
            drop(ticket);
            link.runtime.until(deadline, line.outbox.flushed()).await;
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.line.outbox.close();
    }
}
