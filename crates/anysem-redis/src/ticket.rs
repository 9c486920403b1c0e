//! A place in a line, queued or granted, which is given up on drop.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::board::{Standing, Status};
use crate::error::Error;
use crate::handle::Handle;
use crate::layout::Verdict;
use crate::line::Operation;

pub(crate) struct Ticket {
    pub(crate) handle: Arc<Handle>,
    pub(crate) number: u64,
    standing: watch::Sender<Standing>,
    may_be_on_server: bool,
}

impl Ticket {
    pub(crate) fn new(handle: Arc<Handle>, trusted_until: Duration) -> Self {
        let number = handle.line.next_ticket();
        Self {
            standing: handle.line.board.add(number, trusted_until),
            handle,
            number,
            may_be_on_server: true,
        }
    }

    /// Drops a ticket that the server is known not to have.
    pub(crate) fn discard(mut self) {
        self.may_be_on_server = false;
    }

    pub(crate) fn loss(&self) -> Option<Error> {
        match self
            .standing
            .borrow()
            .status(&*self.handle.line.link.runtime)
        {
            Status::Ended(error) => Some(error),
            _ => None,
        }
    }

    pub(crate) async fn granted(&self) -> Result<u64, Error> {
        self.wait_for(|status| match status {
            Status::Granted { token } => Some(Ok(token)),
            Status::Ended(error) => Some(Err(error)),
            Status::Sent | Status::Queued => None,
        })
        .await
    }

    pub(crate) async fn lost(&self) -> Error {
        self.wait_for(|status| match status {
            Status::Ended(error) => Some(error),
            _ => None,
        })
        .await
    }

    /// Watches the clock itself, so that a lease ends on time even if the keeper is stuck or gone.
    async fn wait_for<T>(&self, outcome: fn(Status) -> Option<T>) -> T {
        let runtime = &*self.handle.line.link.runtime;
        let mut changes = self.standing.subscribe();
        loop {
            let (status, trusted_until) = {
                let standing = changes.borrow_and_update();
                (standing.status(runtime), standing.trusted_until)
            };
            if let Some(outcome) = outcome(status) {
                return outcome;
            }
            runtime.until(trusted_until, changes.changed()).await;
        }
    }

    /// Fails with the loss of the lease in preference to a failure of the call.
    pub(crate) async fn release(self) -> Result<(), Error> {
        let (line, loss) = (&self.handle.line, self.loss());
        let leave = Operation::Leave(std::slice::from_ref(&self.number));
        let outcome = line
            .call(leave, line.link.deadline())
            .await
            .and_then(|reply| match reply.verdict() {
                Verdict::Granted { .. } => Ok(()),
                Verdict::Gone if reply.resent => Ok(()),
                _ => Err(Error::lease_revoked()),
            });
        if outcome.is_ok() {
            self.discard();
        }
        loss.map_or(outcome, Err)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let line = &self.handle.line;
        line.board.remove(self.number);
        if self.may_be_on_server {
            line.outbox.push(self.number);
        }
    }
}
