//! Waiting for a limiter to be idle, and keeping it from being so.

use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::scheduler::{Generation, IdleWatch};
use super::shared::{ReadClock, Shared};

pub(super) struct WaitIdle {
    shared: Arc<Shared>,
    watch: IdleWatch,
}

impl WaitIdle {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: Arc::clone(shared),
            watch: IdleWatch::default(),
        }
    }
}

impl Future for WaitIdle {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { shared, watch } = self.get_mut();
        let mut waker = Some(cx.waker().clone());
        match shared.with(|state| state.poll_idle(shared.entered(), watch, &mut waker)) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl Drop for WaitIdle {
    fn drop(&mut self) {
        drop((self.shared).with(|state| state.cancel_idle_watch(&self.watch)));
    }
}

/// Keeps a limiter from being idle between the items of a map.
pub(super) struct MapGuard {
    shared: Arc<Shared>,
    pub(super) generation: Generation,
}

impl MapGuard {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            generation: shared.enter(),
            shared: Arc::clone(shared),
        }
    }
}

impl Drop for MapGuard {
    fn drop(&mut self) {
        (self.shared).update(ReadClock::NEVER, |state| state.leave(None));
    }
}
