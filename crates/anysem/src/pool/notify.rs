//! Waiting for a condition with no allocator: a semaphore serves as the list of wakers.

use core::future::poll_fn;
use core::mem;
use core::pin::pin;
use core::task::Poll;

use anysem_core::Semaphore;

use crate::lock::Lock;

/// A permit only wakes a listener. The generation's number says whether it has been notified.
pub(super) struct Notify {
    generation: Lock<Generation>,
    wakers: Semaphore,
}

struct Generation {
    number: usize,
    listeners: usize,
}

impl Notify {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self {
                generation: Lock::new(Generation { number: 0, listeners: 0 }),
                wakers: Semaphore::new(0).internal(),
            }
        }
    }

    /// Makes everyone in [`Self::wait_until`] check their condition again.
    pub(super) fn notify_all(&self) {
        let listeners = self.generation.with(|generation| {
            generation.number = generation.number.wrapping_add(1);
            mem::take(&mut generation.listeners)
        });
        self.wakers.add_permits(listeners);
    }

    /// Finishes once `condition` holds. Whoever makes it true calls [`Self::notify_all`] afterwards.
    pub(super) async fn wait_until(&self, condition: impl Fn() -> bool) {
        loop {
            let listener = Listener::new(self);
            if condition() {
                return;
            }
            while !listener.is_notified().await {}
        }
    }
}

struct Listener<'a> {
    notify: &'a Notify,
    generation: usize,
}

impl<'a> Listener<'a> {
    fn new(notify: &'a Notify) -> Self {
        let generation = notify.generation.with(|generation| {
            generation.listeners += 1;
            generation.number
        });
        Self { notify, generation }
    }

    /// Waits for a permit, and returns whether this generation has been notified.
    async fn is_notified(&self) -> bool {
        let Notify { generation, wakers } = self.notify;
        // Leftovers of past generations. This takes nothing while anyone is queued.
        wakers.forget_permits(usize::MAX);
        let mut acquire = pin!(wakers.acquire());
        poll_fn(|cx| {
            // Queueing before looking puts this listener ahead of all those of later generations.
            let permit = acquire.as_mut().poll(cx);
            if generation.with(|generation| generation.number != self.generation) {
                // The permit may have been meant for a listener behind, so it is passed on.
                return Poll::Ready(true);
            }
            permit.map(|leftover| {
                leftover.expect("this semaphore is never closed").forget();
                false
            })
        })
        .await
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        self.notify.generation.with(|generation| {
            if generation.number == self.generation {
                generation.listeners -= 1;
            }
        });
    }
}
