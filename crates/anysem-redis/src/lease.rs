//! One request, queued or granted. It is renewed while it exists, and given up on drop.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::error::Error;
use crate::handle::Handle;
use crate::layout::Status;
use crate::lease_table::{LeaseState, Phase};
use crate::protocol::Operation;
use crate::runtime::Runtime;

pub(crate) struct Lease {
    pub(crate) handle: Arc<Handle>,
    request: u64,
    state: watch::Sender<LeaseState>,
    may_be_on_server: bool,
}

impl Lease {
    /// Gives the granted lease and its token.
    pub(crate) async fn acquire(handle: &Arc<Handle>, weight: u32) -> Result<(Self, u64), Error> {
        loop {
            let deadline = handle.resource.connection.deadline();
            let Some(lease) = Self::enter(handle, weight, true, deadline).await? else {
                continue;
            };
            match lease.granted().await {
                Ok(token) => return Ok((lease, token)),
                // The place in the queue is gone, but the caller had nothing yet to lose.
                Err(error) if error.is_lease_lost() => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) async fn try_acquire(
        handle: &Arc<Handle>,
        weight: u32,
    ) -> Result<Option<(Self, u64)>, Error> {
        let deadline = handle.flush().await;
        let Some(lease) = Self::enter(handle, weight, false, deadline).await? else {
            return Ok(None);
        };
        let token = lease.granted().await?;
        Ok(Some((lease, token)))
    }

    /// Gives a lease that is queued or granted, or `None` if it would have to wait and may not.
    async fn enter(
        handle: &Arc<Handle>,
        weight: u32,
        may_wait: bool,
        deadline: Duration,
    ) -> Result<Option<Self>, Error> {
        let (resource, table) = (&handle.resource, &handle.resource.table);
        let (runtime, timing) = (resource.connection.runtime(), resource.connection.timing());
        loop {
            let (request, sent) = (resource.next_request(), runtime.now());
            let lease = Self {
                handle: handle.clone(),
                request,
                state: table.add(request, weight, sent + timing.trusted_lease()),
                may_be_on_server: true,
            };
            let operation = Operation::Enter {
                request,
                weight,
                may_wait,
            };
            let reply = resource.call(operation, deadline).await?;
            let is_current = match reply.status() {
                Status::Gone => {
                    lease.discard();
                    return Ok(None);
                }
                Status::TooHeavy => {
                    lease.discard();
                    let (name, most) = (&table.name, reply.capacity);
                    let message =
                        format!("asked {name:?} for {weight}, but it gives at most {most} at once");
                    return Err(Error::new(resource.script.too_large, message));
                }
                status => table.entered(request, status, reply.era, reply.last_token),
            };
            table.renewal.set_by(sent + timing.renewal_interval());
            // An outage may have used up the lease before the answer came, or lost the request.
            if is_current && lease.loss().is_none() {
                return Ok(Some(lease));
            }
            drop(lease);
            runtime.until(deadline, table.releases.flush()).await;
        }
    }

    /// Drops a lease that the server is known not to have.
    fn discard(mut self) {
        self.may_be_on_server = false;
    }

    fn runtime(&self) -> &Runtime {
        self.handle.resource.connection.runtime()
    }

    pub(crate) fn loss(&self) -> Option<Error> {
        match self.state.borrow().phase(self.runtime()) {
            Phase::Ended(error) => Some(error),
            _ => None,
        }
    }

    /// Waits for the grant, and for the replicas to confirm it if they must. Gives the token.
    async fn granted(&self) -> Result<u64, Error> {
        let outcome = self.wait_for(|phase| match phase {
            Phase::Granted { token } => Some(Ok(token)),
            Phase::Ended(error) => Some(Err(error)),
            Phase::Sent | Phase::Queued | Phase::Releasing => None,
        });
        let (token, resource) = (outcome.await?, &self.handle.resource);
        if resource.connection.context.settings.replicas == 0 {
            return Ok(token);
        }
        // Boxed, so that the acquires of other clients do not carry its size.
        Box::pin(resource.confirm(self.request)).await?;
        self.loss().map_or(Ok(token), Err)
    }

    pub(crate) async fn lost(&self) -> Error {
        self.wait_for(|phase| match phase {
            Phase::Ended(error) => Some(error),
            _ => None,
        })
        .await
    }

    /// Watches the clock itself, so that a lease ends on time even if the background task is stuck
    /// or gone.
    async fn wait_for<T>(&self, outcome: fn(Phase) -> Option<T>) -> T {
        let runtime = self.runtime();
        let mut changes = self.state.subscribe();
        loop {
            let (phase, trusted_until) = {
                let state = changes.borrow_and_update();
                (state.phase(runtime), state.trusted_until)
            };
            if let Some(outcome) = outcome(phase) {
                return outcome;
            }
            runtime.until(trusted_until, changes.changed()).await;
        }
    }

    /// Fails with the loss of the lease in preference to a failure of the call.
    pub(crate) async fn release(self) -> Result<(), Error> {
        let (resource, loss) = (&self.handle.resource, self.loss());
        if let (Some(loss), true) = (&loss, resource.table.releases.is_closed()) {
            // A shutdown has seen to it, and a call would connect again.
            return Err(loss.clone());
        }
        // From here on, a renewal that finds the request gone does not mean that it was lost.
        resource.table.start_release(self.request);
        let leave = Operation::Leave(std::slice::from_ref(&self.request));
        let reply = resource.call(leave, resource.connection.deadline()).await;
        let outcome = reply.and_then(|reply| match reply.status() {
            Status::Granted { .. } => Ok(()),
            Status::Gone if reply.is_repeat => Ok(()),
            _ => Err(Error::lease_revoked()),
        });
        if outcome.is_ok() {
            self.discard();
        }
        loss.map_or(outcome, Err)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let resource = &self.handle.resource;
        // Queued first, so that a shutdown finds the request in one place or the other.
        if self.may_be_on_server {
            let lease_end = resource.connection.lease_end();
            resource.table.releases.push(self.request, lease_end);
        }
        resource.table.remove(self.request);
    }
}
