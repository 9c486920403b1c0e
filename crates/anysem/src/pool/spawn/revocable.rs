//! A wait for a slot that passes the slot on if nobody comes for it.
//!
//! A stream is not told when its `next()` is dropped. A plain wait would then be granted a slot
//! and keep it from everyone, the stream's own consumer included. So a grant also wakes a watchdog
//! task, which ends the wait unless the stream is polled soon.
//!
//! A pool has no clock, so "soon" is a number of yields. It doubles whenever it runs out, in case
//! the consumer was only slow.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::future::poll_fn;
use core::mem;
use core::task::{Context, Poll, Waker};

use anysem_core::diagnostics::Trace;

use crate::Spawn;
use crate::lock::Lock;
use crate::pool::slot::PoolRef;
use crate::pool::{AcquireOwned, Slot};
use crate::wake::wake_all;

const FIRST_GRACE: u32 = 1 << 8;
const LONGEST_GRACE: u32 = 1 << 16;

pub(super) struct RevocableAcquire(Arc<Shared>, Trace);

/// It is also the waker of the wait.
struct Shared(Lock<State>);

struct State {
    wait: Wait,
    consumer: Option<Waker>,
    /// The watchdog's handle, kept only because dropping it aborts the task.
    watchdog_task: Option<Box<dyn Send>>,
    watchdog: Option<Waker>,
    /// How many times the watchdog yields after a grant.
    grace: u32,
    /// How many of those are left, if the consumer was woken and has not come.
    yields_left: Option<u32>,
}

enum Wait {
    None,
    Queued(AcquireOwned),
    /// The consumer has taken it out, to poll it outside the lock.
    Polling,
}

impl RevocableAcquire {
    pub(super) fn new(trace: Trace) -> Self {
        let state = State {
            wait: Wait::None,
            consumer: None,
            watchdog_task: None,
            watchdog: None,
            grace: FIRST_GRACE,
            yields_left: None,
        };
        Self(Arc::new(Shared(Lock::new(state))), trace)
    }

    /// Like [`AcquireOwned::poll_slot`]. The first time it has to wait, it spawns the watchdog.
    pub(super) fn poll_slot(
        &mut self,
        pool: &PoolRef<'static>,
        runtime: &impl Spawn,
        cx: &mut Context<'_>,
    ) -> Poll<Slot<'static>> {
        let Shared(state) = &*self.0;
        let consumer = cx.waker().clone();
        let (wait, _old_consumer) = state.with(|state| {
            state.yields_left = None;
            let wait = mem::replace(&mut state.wait, Wait::Polling);
            (wait, state.consumer.replace(consumer))
        });
        let mut acquire = match wait {
            Wait::Queued(acquire) => acquire,
            Wait::None | Wait::Polling => AcquireOwned::new(pool.clone(), self.1.fork()),
        };
        let waker = Waker::from(Arc::clone(&self.0));
        if let Poll::Ready(slot) = acquire.poll_slot(&mut Context::from_waker(&waker)) {
            self.leave_queue();
            return Poll::Ready(slot);
        }
        let is_watched = state.with(|state| {
            state.wait = Wait::Queued(acquire);
            state.watchdog_task.is_some()
        });
        if !is_watched {
            let shared = Arc::clone(&self.0);
            let task = Box::new(runtime.spawn(poll_fn(move |cx| shared.poll_watchdog(cx))));
            state.with(|state| state.watchdog_task = Some(task));
        }
        Poll::Pending
    }

    pub(super) fn leave_queue(&mut self) {
        let _dropped_outside_the_lock = self.0.0.with(|state| {
            state.yields_left = None;
            (
                mem::replace(&mut state.wait, Wait::None),
                state.consumer.take(),
            )
        });
    }
}

impl Drop for RevocableAcquire {
    /// The wait and the watchdog both refer back to the state that holds them.
    fn drop(&mut self) {
        let _watchdog = self
            .0
            .0
            .with(|state| (state.watchdog_task.take(), state.watchdog.take()));
        self.leave_queue();
    }
}

impl Shared {
    /// Never finishes.
    fn poll_watchdog(&self, cx: &mut Context<'_>) -> Poll<()> {
        let watchdog = cx.waker().clone();
        let (_old_watchdog, _revoked, is_counting) = self.0.with(|state| {
            let revoked = state.count_yield();
            (
                state.watchdog.replace(watchdog),
                revoked,
                state.yields_left.is_some(),
            )
        });
        if is_counting {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl State {
    /// Returns the wait if its grace has run out. The consumer has been woken already, and joins
    /// the queue again when it comes.
    fn count_yield(&mut self) -> Option<Wait> {
        match (&self.wait, self.yields_left?) {
            (Wait::None, _) => self.yields_left = None,
            (Wait::Polling, _) => {}
            (Wait::Queued(_), 0) => {
                self.yields_left = None;
                self.grace = LONGEST_GRACE.min(self.grace * 2);
                return Some(mem::replace(&mut self.wait, Wait::None));
            }
            (Wait::Queued(_), left) => self.yields_left = Some(left - 1),
        }
        None
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        let (consumer, watchdog) = self.0.with(|state| {
            state.yields_left = Some(state.grace);
            (state.consumer.take(), state.watchdog.take())
        });
        wake_all(consumer.into_iter().chain(watchdog));
    }
}
