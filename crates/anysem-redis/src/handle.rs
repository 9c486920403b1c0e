//! An opened name, as its users hold it.

use std::sync::Arc;
use std::time::Duration;

use crate::background;
use crate::error::Error;
use crate::protocol::{Operation, Reply};
use crate::resource::Resource;

/// Shared by the clones of a semaphore or a rate limiter and by their leases. Dropping it lets the
/// background task finish.
pub(crate) struct Handle {
    pub(crate) resource: Arc<Resource>,
}

impl Handle {
    pub(crate) fn start(resource: Resource) -> Arc<Self> {
        let resource = Arc::new(resource);
        background::spawn(&resource);
        Arc::new(Self { resource })
    }

    pub(crate) fn name(&self) -> &str {
        &self.resource.table.name
    }

    /// Reads the counts, after every drop before this call has taken effect.
    pub(crate) async fn check(&self) -> Result<Reply, Error> {
        let deadline = self.flush().await;
        self.resource.call(Operation::Check, deadline).await
    }

    /// Changes the limit or the rate.
    pub(crate) async fn set(&self, setting: &str) -> Result<(), Error> {
        let deadline = self.flush().await;
        let change = self.resource.connection.registry().next_number() + 1;
        let operation = Operation::Set { setting, change };
        self.resource.call(operation, deadline).await.map(drop)
    }

    /// Waits for the requests that were dropped to be returned. Gives the deadline that this wait
    /// shares with the call after it, which will meet any failure for itself.
    pub(crate) async fn flush(&self) -> Duration {
        let (connection, table) = (&self.resource.connection, &self.resource.table);
        let deadline = connection.deadline();
        // Half, so that the call has time to find out what is wrong.
        let limit = connection.timing().timeout / 2;
        let flush = table.releases.flush();
        connection.runtime().within(limit, flush).await;
        deadline
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.resource
            .table
            .close(self.resource.connection.lease_end());
    }
}
