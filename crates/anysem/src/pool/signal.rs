//! Waiting for a condition with no allocator: a semaphore serves as the list of wakers.

use core::future::poll_fn;
use core::mem;
use core::pin::pin;
use core::task::Poll;

use anysem_core::Semaphore;

use crate::lock::Lock;

/// A permit only says "look again"; the round number says whether there is news.
pub(crate) struct Signal {
    round: Lock<Round>,
    bell: Semaphore,
}

struct Round {
    number: usize,
    listeners: usize,
}

impl Signal {
    const_unless_loom! {
        pub(crate) const fn new() -> Self {
            Self {
                round: Lock::new(Round { number: 0, listeners: 0 }),
                bell: Semaphore::new(0),
            }
        }
    }

    /// Makes everyone in [`Self::until`] check their condition again.
    pub(crate) fn notify(&self) {
        let listeners = self.round.with(|round| {
            round.number = round.number.wrapping_add(1);
            mem::take(&mut round.listeners)
        });
        self.bell.add_permits(listeners);
    }

    /// Finishes once `condition` holds. Whoever makes it true calls [`Self::notify`] afterwards.
    pub(crate) async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let listener = Listener::new(self);
            if condition() {
                return;
            }
            while !listener.hears_news().await {}
        }
    }
}

struct Listener<'a> {
    signal: &'a Signal,
    round: usize,
}

impl<'a> Listener<'a> {
    fn new(signal: &'a Signal) -> Self {
        let round = signal.round.with(|round| {
            round.listeners += 1;
            round.number
        });
        Self { signal, round }
    }

    /// Waits for the bell, and tells whether it rang for this round.
    async fn hears_news(&self) -> bool {
        let Signal { round, bell } = self.signal;
        // Leftovers of past rounds. This takes nothing while anyone is queued.
        bell.forget_permits(usize::MAX);
        let mut ring = pin!(bell.acquire());
        poll_fn(|cx| {
            // Queueing before looking puts this listener ahead of all those of later rounds.
            let rung = ring.as_mut().poll(cx);
            if round.with(|round| round.number != self.round) {
                // The permit may have been meant for a listener behind, so it is passed on.
                return Poll::Ready(true);
            }
            rung.map(|leftover| {
                leftover.expect("the bell is never closed").forget();
                false
            })
        })
        .await
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        self.signal.round.with(|round| {
            if round.number == self.round {
                round.listeners -= 1;
            }
        });
    }
}
