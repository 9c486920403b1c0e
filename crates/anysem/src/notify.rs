//! Waiting for a condition with no allocator: a semaphore serves as the list of wakers.

use core::future::poll_fn;
use core::mem;
use core::pin::pin;
use core::task::Poll;

use anysem_core::Semaphore;

use crate::lock::Lock;

/// A permit only wakes a listener. The generation's number says whether it has been notified.
pub(crate) struct Notify {
    generation: Lock<Generation>,
    wakers: Semaphore,
}

struct Generation {
    number: usize,
    listeners: usize,
}

impl Notify {
    const_unless_loom! {
        pub(crate) const fn new() -> Self {
            Self {
                generation: Lock::new(Generation { number: 0, listeners: 0 }),
                wakers: Semaphore::new(0).internal(),
            }
        }
    }

    /// Makes everyone in [`Self::wait_until`] check their condition again.
    pub(crate) fn notify_all(&self) {
        let listeners = self.generation.with(|generation| {
            generation.number = generation.number.wrapping_add(1);
            mem::take(&mut generation.listeners)
        });
        self.wakers.add_permits(listeners);
    }

    /// Finishes once `condition` holds. Whoever makes it true calls [`Self::notify_all`] afterwards.
    pub(crate) async fn wait_until(&self, condition: impl Fn() -> bool) {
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

/// Counts the idle moments that somebody waited for, so that a brief one is not missed. It lives
/// under its owner's lock.
#[derive(Clone)]
pub(crate) struct Idleness {
    is_watched: bool,
    moments: usize,
}

impl Idleness {
    pub(crate) const fn new() -> Self {
        Self {
            is_watched: false,
            moments: 0,
        }
    }

    /// `None` if it is idle now; otherwise a mark for [`Self::was_idle_since`].
    pub(crate) fn watch(&mut self, is_idle: bool) -> Option<usize> {
        self.is_watched |= !is_idle;
        (!is_idle).then_some(self.moments)
    }

    pub(crate) fn was_idle_since(&self, mark: usize) -> bool {
        self.moments != mark
    }

    /// Follows each change. Returns whether somebody must be notified.
    #[inline]
    pub(crate) fn note(&mut self, is_idle: bool) -> bool {
        let must_notify = self.is_watched && is_idle;
        if must_notify {
            self.is_watched = false;
            self.moments = self.moments.wrapping_add(1);
        }
        must_notify
    }
}

cfg_arc! {
    use alloc::boxed::Box;
    use core::pin::Pin;
    use core::task::{Context, ready};

    /// A wait that owns what it borrows from. Safe code can build that only with an `async` block,
    /// and name it only in a box.
    pub(crate) type BoxedWait<'a, T> = Pin<Box<dyn Future<Output = T> + Send + Sync + 'a>>;

    /// Waits for a limit to change, from a `poll` function. It keeps the limit that was last seen,
    /// and the wait for another.
    #[derive(Default)]
    pub(crate) struct LimitWatch<'a>(Option<(usize, BoxedWait<'a, ()>)>);

    impl<'a> LimitWatch<'a> {
        /// `wait` makes a future that finishes once the limit differs from `seen`.
        pub(crate) fn poll_change<F: Future<Output = ()> + Send + Sync + 'a>(
            &mut self,
            seen: usize,
            wait: impl FnOnce() -> F,
            cx: &mut Context<'_>,
        ) -> Poll<()> {
            self.0.take_if(|(limit, _)| *limit != seen);
            let (_, change) = self.0.get_or_insert_with(|| (seen, Box::pin(wait())));
            ready!(change.as_mut().poll(cx));
            self.0 = None;
            Poll::Ready(())
        }
    }
}
