//! The task behind each opened name. It renews leases, looks again when time may have freed
//! something, and returns dropped tickets.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{join, select};

use crate::board::Renewal;
use crate::error::Error;
use crate::line::{Line, Operation};

/// The most tickets in one call, since a script holds up the whole server while it runs.
const BATCH: usize = 256;

/// Ends when the last handle is gone and its tickets are returned.
pub(crate) async fn keep(line: Arc<Line>) {
    let upkeep = join(renew_regularly(&line), recheck_when_due(&line));
    select(pin!(return_dropped(&line)), pin!(upkeep)).await;
}

async fn return_dropped(line: &Line) {
    while let Some(batch) = line.outbox.peek(BATCH).await {
        // If this fails the tickets end with their leases, since nobody renews them.
        let _ = line
            .call(Operation::Leave(&batch), line.link.deadline())
            .await;
        line.outbox.done(batch.len());
    }
}

async fn recheck_when_due(line: &Line) {
    loop {
        line.board.recheck.rings(&*line.link.runtime).await;
        // If this fails, the next renewal does the same work or tells the waiters.
        let _ = line.call(Operation::CHECK, line.link.deadline()).await;
    }
}

/// A renewal also finds any grant whose notice was lost, and keeps an idle name's setting alive.
async fn renew_regularly(line: &Line) {
    let (runtime, timing, board) = (&*line.link.runtime, line.link.timing, &line.board);
    loop {
        board.renewal.rings(runtime).await;
        board
            .renewal
            .set_by(runtime.now() + timing.renewal_interval());
        let renewals = board.renewals(runtime);
        if let Err(error) = renew(line, &renewals).await {
            board.fail_waiters(&renewals, &error);
            board.renewal.set_by(line.link.deadline());
        }
    }
}

async fn renew(line: &Line, renewals: &[Renewal]) -> Result<(), Error> {
    let link = &line.link;
    if renewals.is_empty() {
        line.call(Operation::CHECK, link.deadline()).await?;
    }
    for batch in renewals.chunks(BATCH) {
        let tickets: Vec<u64> = batch.iter().map(|renewal| renewal.ticket).collect();
        let trusted_until = link.runtime.now() + link.timing.trusted_lease();
        let reply = line
            .call(Operation::Renew(&tickets), link.deadline())
            .await?;
        for (renewal, verdict) in batch.iter().zip(reply.verdicts) {
            line.board
                .renewed(renewal, verdict, trusted_until, &*link.runtime);
        }
    }
    Ok(())
}
