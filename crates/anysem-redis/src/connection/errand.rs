//! Work that many calls need at once and one task does for them: a dial, or a search for a primary.
//!
//! The `redis` crate shares one future among the callers instead. Its socket and timers belong to
//! the runtime that polled it first, so all of them wait for ever if that runtime goes idle.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::failure::Failure;
use crate::runtime::Runtime;

/// How long a task has before another is started beside it. The first goes on, as it may be slow.
const HEAD_START: Duration = Duration::from_secs(1);
/// The least time from one start to the next, however many calls fail.
const SPACING: Duration = Duration::from_millis(50);

#[derive(Default)]
struct State {
    next_start: Duration,
    /// Of the task that ended last.
    failure: Option<Failure>,
}

#[derive(Default)]
pub(super) struct Errand(watch::Sender<State>);

impl Errand {
    /// The outcome of the next task to end. Starts `work` on the caller's runtime when one is due.
    pub(super) async fn run(
        &self,
        runtime: &Runtime,
        work: impl Fn() -> BoxFuture<'static, Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let mut ended = self.0.subscribe();
        loop {
            let (now, mut is_due) = (runtime.now(), false);
            self.0.send_if_modified(|state| {
                is_due = now >= state.next_start;
                if is_due {
                    state.next_start = now + HEAD_START;
                }
                false
            });
            if is_due {
                let (state, work) = (self.0.clone(), work());
                runtime.spawn_detached(Box::pin(async move {
                    state.send_replace(State {
                        failure: work.await.err(),
                        next_start: now + SPACING,
                    });
                }));
            }
            let next_start = ended.borrow().next_start;
            if runtime.until(next_start, ended.changed()).await.is_some() {
                return ended.borrow().failure.clone().map_or(Ok(()), Err);
            }
        }
    }
}
