//! A look at the engine for `Debug`.

use super::Engine;

/// The count and the queue. Exact when no other call is in progress.
pub(crate) struct Snapshot {
    /// The permits that nobody holds, including those kept for the head. Negative in debt.
    pub(crate) count: isize,
    pub(crate) queued: usize,
    /// What the first waiter asks for. Unknown while another thread holds the list.
    pub(crate) head_weight: Option<usize>,
}

impl Engine {
    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut head_weight = None;
        if self.word.peek().has_live_waiters() {
            self.inspect_list(|list| head_weight = list.head_weight());
        }
        Snapshot {
            count: self.word.peek().count(),
            queued: self.queued(),
            head_weight,
        }
    }
}
