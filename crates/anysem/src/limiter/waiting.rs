//! The wakers of the jobs that wait, so that `clear` and `close` can reach them.
//!
//! Not a `Signal`: every wait passes through here, and this takes fewer atomic updates.

use alloc::vec::Vec;
use core::task::Waker;

use slab::Slab;

use crate::lock::Lock;

pub(super) struct Waiting(Lock<Slab<Option<Waker>>>);

impl Waiting {
    pub(super) fn new() -> Self {
        Self(Lock::new(Slab::new()))
    }

    pub(super) fn seat(&self) -> Seat<'_> {
        Seat {
            waiting: self,
            key: None,
        }
    }

    /// Wakes every waker that has been left since the last call.
    pub(super) fn wake_all(&self) {
        let wakers: Vec<Waker> = self.0.with(|seats| {
            seats
                .iter_mut()
                .filter_map(|(_, waker)| waker.take())
                .collect()
        });
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// One job's entry, made when it first leaves a waker.
pub(super) struct Seat<'a> {
    waiting: &'a Waiting,
    key: Option<usize>,
}

impl Seat<'_> {
    #[inline]
    pub(super) fn leave_waker(&mut self, waker: &Waker) {
        let waker = waker.clone();
        let _dropped_outside_the_lock = self.waiting.0.with(|seats| {
            let key = *self.key.get_or_insert_with(|| seats.insert(None));
            seats[key].replace(waker)
        });
    }
}

impl Drop for Seat<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let _dropped_outside_the_lock = self.waiting.0.with(|seats| seats.remove(key));
        }
    }
}
