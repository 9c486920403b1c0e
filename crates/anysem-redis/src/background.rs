//! The task behind each opened name. It renews leases, looks again when time may have freed
//! something, and returns dropped requests.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{join, select};

use crate::error::Error;
use crate::events;
use crate::lease_table::LeaseTable;
use crate::resource::{Operation, Resource};
use crate::runtime::OnDrop;

/// The most requests in one call, since a script holds up the whole server while it runs.
const BATCH: usize = 256;

/// The task ends when the release queue is closed and empty.
pub(crate) fn spawn(resource: &Arc<Resource>) {
    let (connection, table) = (resource.connection(), resource.table.clone());
    let first_renewal = connection.runtime().now() + connection.timing().renewal_interval();
    table.renewal.set_by(first_renewal);
    let if_dropped = OnDrop::new(move || abandon(&table));
    let resource = resource.clone();
    connection.runtime().spawn_detached(Box::pin(async move {
        let upkeep = join(renew_regularly(&resource), recheck_when_due(&resource));
        select(pin!(release_dropped(&resource)), pin!(upkeep)).await;
        if_dropped.cancel();
    }));
}

/// Tells the users of a name that nothing will be renewed any more.
fn abandon(table: &LeaseTable) {
    let error = Error::runtime_gone(&format!("{:?}", table.name));
    let _ = table.closed.set(error.clone());
    table.renewal_failed(&error.to_string());
    table.fail_waiters(&error);
    table.releases.abandon(error);
}

/// A release that fails is tried again until the lease would have ended by itself.
async fn release_dropped(resource: &Resource) {
    let (connection, table) = (resource.connection(), &resource.table);
    while let Some(batch) = table.releases.peek(BATCH).await {
        let release = resource.call(Operation::Leave(&batch), connection.deadline());
        match release.await {
            Ok(_) => table.releases.done(batch.len()),
            Err(error) => {
                events::release_failed(&table.name, &error);
                table.releases.failed(error, connection.runtime().now());
                connection
                    .runtime()
                    .sleep(connection.timing().retry_pause())
                    .await;
            }
        }
    }
}

async fn recheck_when_due(resource: &Resource) {
    let (connection, table) = (resource.connection(), &resource.table);
    loop {
        table.recheck.rings(connection.runtime()).await;
        let check = resource.call(Operation::CHECK, connection.deadline());
        if check.await.is_err() {
            // A renewal does the same work, keeps trying, and tells the waiters if it must.
            table.renewal.set_by(connection.runtime().now());
        }
    }
}

/// A renewal also finds any grant whose wake-up was lost, and keeps an idle name's setting alive.
async fn renew_regularly(resource: &Resource) {
    let (connection, table) = (resource.connection(), &resource.table);
    let (runtime, timing) = (connection.runtime(), connection.timing());
    loop {
        table.renewal.rings(runtime).await;
        table
            .renewal
            .set_by(runtime.now() + timing.renewal_interval());
        // Waiters fail after the timeout, like any call. Holders go on while their leases last.
        let deadline = connection.deadline();
        while let Err(error) = renew(resource).await {
            if runtime.now() >= deadline {
                table.fail_waiters(&error);
            }
            runtime.sleep(timing.retry_pause()).await;
            if table.renewals().is_empty() {
                // No lease is at stake, but a server that comes back should soon get the setting.
                table.renewal.set_by(connection.deadline());
                break;
            }
        }
    }
}

async fn renew(resource: &Resource) -> Result<(), Error> {
    let (connection, table) = (resource.connection(), &resource.table);
    let renewals = table.renewals();
    if renewals.is_empty() {
        resource
            .call(Operation::CHECK, connection.deadline())
            .await?;
    }
    for batch in renewals.chunks(BATCH) {
        let requests: Vec<u64> = batch.iter().map(|renewal| renewal.request).collect();
        let trusted_until = connection.runtime().now() + connection.timing().trusted_lease();
        let report = |cause: &str| table.renewal_failed(cause);
        let call =
            resource.call_reporting(Operation::Renew(&requests), connection.deadline(), &report);
        for (renewal, status) in batch.iter().zip(call.await?.statuses) {
            table.renewed(renewal, status, trusted_until);
        }
    }
    Ok(())
}
