//! The task behind each opened name. It renews leases, looks again when time may have freed
//! something, and returns dropped requests.

use std::pin::pin;
use std::sync::Arc;

use anysem_core::Finally;
use futures_util::future::{join, select};

use crate::connection::Purpose;
use crate::error::Error;
use crate::events;
use crate::lease_table::LeaseTable;
use crate::protocol::Operation;
use crate::resource::Resource;

/// The most requests in one call, since a script holds up the whole server while it runs.
const BATCH: usize = 256;

/// The task ends when the release queue is closed and empty.
pub(crate) fn spawn(resource: &Arc<Resource>) {
    let (connection, table) = (&resource.connection, resource.table.clone());
    let first_renewal = connection.runtime().now() + connection.timing().renewal_interval();
    table.renewal.set_by(first_renewal);
    table.set_member(true);
    // A runtime that shuts down drops the task, perhaps before its first poll.
    let if_cut_short = Finally(move || {
        if !table.releases.is_finished() {
            abandon(&table);
        }
    });
    let resource = resource.clone();
    connection.runtime().spawn_detached(Box::pin(async move {
        let upkeep = join(renew_regularly(&resource), recheck_when_due(&resource));
        select(pin!(release_dropped(&resource)), pin!(upkeep)).await;
        drop(if_cut_short);
    }));
}

/// Tells the users of a name that nothing will be renewed any more.
fn abandon(table: &LeaseTable) {
    let error = Error::runtime_gone(&table.name);
    let _ = table.closed.set(error.clone());
    table.renewal_failed(&error.to_string());
    table.fail_waiters(&error);
    table.set_member(false);
    table.releases.abandon(error);
}

/// A release that fails is tried again until the lease would have ended by itself.
async fn release_dropped(resource: &Resource) {
    let (connection, table) = (&resource.connection, &resource.table);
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
    let (connection, table) = (&resource.connection, &resource.table);
    loop {
        table.recheck.rings(connection.runtime()).await;
        let check = resource.call(Operation::Check, connection.deadline());
        if check.await.is_err() {
            // A renewal does the same work, and keeps trying.
            table.renewal.set_by(connection.runtime().now());
        }
    }
}

/// A renewal also finds any grant whose wake-up was lost, and keeps an idle name's setting alive.
async fn renew_regularly(resource: &Resource) {
    let (connection, table) = (&resource.connection, &resource.table);
    let (runtime, timing) = (connection.runtime(), connection.timing());
    loop {
        table.renewal.rings(runtime).await;
        table
            .renewal
            .set_by(runtime.now() + timing.renewal_interval());
        // Holders and waiters go on for as long as their leases last.
        while renew(resource).await.is_err() {
            let is_idle = table.claims().is_empty();
            let pause = if is_idle {
                timing.silence_limit()
            } else {
                timing.retry_pause()
            };
            runtime.sleep(pause).await;
        }
    }
}

async fn renew(resource: &Resource) -> Result<(), Error> {
    let table = &resource.table;
    let (era, claims) = (table.era(), table.claims());
    let mut rest = &claims[..];
    loop {
        let (batch, after) = rest.split_at(rest.len().min(BATCH));
        let checks_in = after.is_empty() && table.is_member();
        // A new era has set the alarm for another renewal.
        let is_current = resource
            .renew(Purpose::Calls, era, batch, checks_in)
            .await?;
        if after.is_empty() || !is_current {
            return Ok(());
        }
        rest = after;
    }
}
