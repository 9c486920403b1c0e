//! Letting in a `RwLock`'s readers by the batch: four atomic updates in all, not three for each.
//!
//! A batch is settled before any of it is woken, so a waker that blocks holds up the rest. A
//! semaphore's waiters are not batched for that reason.

use core::cell::Cell;

use super::Owner;
use crate::engine::{State, WakeHandle};
use crate::unwind::on_unwind;

/// Waiters woken one by one before the first batch. They set an executor's idle threads going while
/// the batch is gathered. It takes two, since tokio keeps the latest for the waking thread.
pub(super) const WOKEN_BEFORE_BATCH: u8 = 2;
/// Bounds the stack, and how long the list is held.
const BATCH: usize = 32;

impl Owner<'_> {
    /// Goes on with a `hand_off` in a `RwLock`.
    #[inline(never)]
    pub(super) fn hand_off_in_batches(mut self) {
        let engine = self.engine;
        let mut batch = [const { Cell::new(None) }; BATCH];
        loop {
            let readers = self.spend_on_readers(BATCH - 1);
            for place in &batch[..readers] {
                place.set(self.list.settle_head(State::GRANTED));
            }
            let more_are_due = self.work_and_unlock(batch[readers].get_mut());
            let wake_rest =
                || (batch[..=readers].iter().filter_map(Cell::take)).for_each(WakeHandle::wake);
            on_unwind(wake_rest, || {
                wake_rest();
                engine.serve(engine.word.peek());
            });
            if !more_are_due {
                return;
            }
            match engine.own_to_serve(engine.word.peek()) {
                Some(owner) => self = owner,
                None => return,
            }
        }
    }

    /// Takes a permit out of the count for each of the first readers, up to `most`; returns how many.
    /// Called first after `try_own`, whose `Acquire` has seen those permits come back.
    fn spend_on_readers(&mut self, most: usize) -> usize {
        // The last waiter is left to `work_and_unlock`, which clears `QUEUED` first (I2).
        let all_but_last = self.list.len().saturating_sub(1);
        let permits = self.word.count().max(0) as usize;
        let most = most.min(all_but_last).min(permits);
        let readers = self.list.leading_readers(most);
        self.word = self.engine.word.spend_unchecked(readers);
        readers
    }
}
