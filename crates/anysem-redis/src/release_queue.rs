//! Requests that were dropped, and that the server has yet to hear of.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;

use crate::error::Error;

#[derive(Default)]
struct Contents {
    /// Each with the time by which its lease has ended anyway.
    requests: VecDeque<(u64, Duration)>,
    /// How many requests have ever been taken out.
    done: u64,
    /// How many calls have failed, and the error of the last.
    failures: u64,
    last_error: Option<Error>,
    is_closed: bool,
    /// Whether the task that empties the queue is gone.
    is_abandoned: bool,
}

#[derive(Default)]
pub(crate) struct ReleaseQueue(watch::Sender<Contents>);

impl ReleaseQueue {
    /// Does nothing once the queue is closed.
    pub(crate) fn push(&self, request: u64, give_up_at: Duration) {
        self.0.send_modify(|queue| {
            if !queue.is_closed {
                queue.requests.push_back((request, give_up_at));
            }
        });
    }

    pub(crate) fn close(&self) {
        self.0.send_modify(|queue| queue.is_closed = true);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.borrow().is_closed
    }

    pub(crate) fn is_finished(&self) -> bool {
        let queue = self.0.borrow();
        queue.is_closed && queue.requests.is_empty()
    }

    /// Makes every flush of what is left fail with `error`.
    pub(crate) fn abandon(&self, error: Error) {
        self.0.send_modify(|queue| {
            queue.is_abandoned = true;
            queue.last_error = Some(error);
        });
    }

    /// The oldest requests, which stay until they are [`done`](Self::done). `None` once the queue
    /// is closed and empty.
    pub(crate) async fn peek(&self, most: usize) -> Option<Vec<u64>> {
        let mut changes = self.0.subscribe();
        let ready = |queue: &Contents| queue.is_closed || !queue.requests.is_empty();
        let queue = changes.wait_for(ready).await.ok()?;
        let batch = queue.requests.iter().map(|&(request, _)| request);
        (!queue.requests.is_empty()).then(|| batch.take(most).collect())
    }

    pub(crate) fn done(&self, count: usize) {
        self.0.send_modify(|queue| queue.take_out(count));
    }

    pub(crate) fn done_with_all(&self) {
        self.0
            .send_modify(|queue| queue.take_out(queue.requests.len()));
    }

    /// Tells those who flush, and forgets the requests whose leases have ended by `now`.
    pub(crate) fn failed(&self, error: Error, now: Duration) {
        self.0.send_modify(|queue| {
            queue.failures += 1;
            queue.last_error = Some(error);
            let ended = queue.requests.iter().take_while(|&&(_, end)| end <= now);
            queue.take_out(ended.count());
        });
    }

    /// Waits until the requests that are here now are returned, or until a call to do so fails.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        let mut changes = self.0.subscribe();
        let (target, failures) = {
            let queue = changes.borrow();
            (queue.done + queue.requests.len() as u64, queue.failures)
        };
        let has_failed = |queue: &Contents| queue.failures > failures || queue.is_abandoned;
        let is_over = |queue: &Contents| queue.done >= target || has_failed(queue);
        match changes.wait_for(is_over).await {
            Ok(queue) if queue.done < target => queue.last_error.clone().map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }
}

impl Contents {
    fn take_out(&mut self, count: usize) {
        self.requests.drain(..count);
        self.done += count as u64;
    }
}
