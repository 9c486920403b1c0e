//! Waiting for a pool's limit to change, from a `poll` function.

use alloc::boxed::Box;
use core::task::{Context, Poll, ready};

use super::PoolRef;
use super::owned::BoxedWait;

/// The limit that was last seen, and the wait for another.
#[derive(Default)]
pub(super) struct LimitWatch<'a>(Option<(usize, BoxedWait<'a, ()>)>);

impl<'a> LimitWatch<'a> {
    pub(super) fn poll_change(
        &mut self,
        pool: &PoolRef<'a>,
        seen: usize,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.0.take_if(|(limit, _)| *limit != seen);
        let (_, change) = self.0.get_or_insert_with(|| {
            let pool = pool.clone();
            let change =
                async move { pool.limit_changed.wait_until(|| pool.limit() != seen).await };
            (seen, Box::pin(change))
        });
        ready!(change.as_mut().poll(cx));
        self.0 = None;
        Poll::Ready(())
    }
}
