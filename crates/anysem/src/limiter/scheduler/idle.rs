//! Counting unfinished jobs, and telling those who wait for there to be none.
//!
//! Most jobs are made without the lock. Their number is passed in as `entered`.

use core::task::Waker;

use super::{Generation, Outcome, Scheduler};

/// A wait for idleness: the count of idle moments when it began, and the key of its waker.
#[derive(Default)]
pub(crate) struct IdleWatch(Option<(u64, usize)>);

impl Scheduler {
    /// A job is made under the lock.
    #[inline]
    pub(crate) fn enter(&mut self) -> Generation {
        self.unfinished = self.unfinished.wrapping_add(1);
        self.generations.current()
    }

    /// A job ends with `outcome`, or a map with none. [`Self::wake_if_idle`] must follow, unless
    /// other jobs wait or nobody watches.
    #[inline]
    pub(crate) fn leave(&mut self, outcome: Option<Outcome>) {
        match outcome {
            Some(Outcome::Succeeded) => self.succeeded += 1,
            Some(outcome) => self.totals.count(outcome),
            None => {}
        }
        self.unfinished = self.unfinished.wrapping_sub(1);
    }

    fn is_idle(&self, entered: usize) -> bool {
        self.unfinished.wrapping_add(entered) == 0
    }

    #[inline]
    pub(crate) fn has_idle_watchers(&self) -> bool {
        !self.idle_watchers.is_empty()
    }

    pub(crate) fn wake_if_idle(&mut self, entered: usize) {
        if self.is_idle(entered) {
            self.idle_moments += 1;
            let watchers = core::mem::take(&mut self.idle_watchers);
            for waker in watchers.into_iter().filter_map(|(_, waker)| waker) {
                self.queue_wake(waker);
            }
        }
    }

    /// Whether the limiter has been idle since `watch` was first polled. If not, it swaps `waker`
    /// with the one from the last poll.
    pub(crate) fn poll_idle(
        &mut self,
        entered: usize,
        watch: &mut IdleWatch,
        waker: &mut Option<Waker>,
    ) -> bool {
        match watch.0 {
            None if self.is_idle(entered) => return true,
            None => watch.0 = Some((self.idle_moments, self.idle_watchers.insert(waker.take()))),
            Some((moment, _)) if moment != self.idle_moments => return true,
            Some((_, key)) => core::mem::swap(&mut self.idle_watchers[key], waker),
        }
        false
    }

    pub(crate) fn cancel_idle_watch(&mut self, watch: &IdleWatch) -> Option<Waker> {
        let (_, key) = watch.0.filter(|(moment, _)| *moment == self.idle_moments)?;
        let waker = self.idle_watchers.remove(key);
        if self.idle_watchers.is_empty() {
            self.idle_watchers.shrink_to_fit();
        }
        waker
    }
}
