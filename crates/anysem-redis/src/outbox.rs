//! Tickets that were dropped, and that the server has yet to hear of.

use std::collections::VecDeque;

use tokio::sync::watch;

#[derive(Default)]
struct Contents {
    tickets: VecDeque<u64>,
    /// How many tickets have ever been taken out.
    done: u64,
    closed: bool,
}

#[derive(Default)]
pub(crate) struct Outbox(watch::Sender<Contents>);

impl Outbox {
    pub(crate) fn push(&self, ticket: u64) {
        self.0
            .send_modify(|outbox| outbox.tickets.push_back(ticket));
    }

    pub(crate) fn close(&self) {
        self.0.send_modify(|outbox| outbox.closed = true);
    }

    /// The oldest tickets, which stay until they are [`done`](Self::done). `None` once the outbox
    /// is closed and empty.
    pub(crate) async fn peek(&self, most: usize) -> Option<Vec<u64>> {
        let mut changes = self.0.subscribe();
        let ready = |outbox: &Contents| outbox.closed || !outbox.tickets.is_empty();
        let outbox = changes.wait_for(ready).await.ok()?;
        let batch: Vec<u64> = outbox.tickets.iter().copied().take(most).collect();
        (!batch.is_empty()).then_some(batch)
    }

    pub(crate) fn done(&self, count: usize) {
        self.0.send_modify(|outbox| {
            outbox.tickets.drain(..count);
            outbox.done += count as u64;
        });
    }

    /// Waits for the tickets that are here now, and not for later ones.
    pub(crate) async fn flushed(&self) {
        let mut changes = self.0.subscribe();
        let target = {
            let outbox = changes.borrow();
            outbox.done + outbox.tickets.len() as u64
        };
        let _ = changes.wait_for(|outbox| outbox.done >= target).await;
    }
}
