//! What a pool shows of who waits, and why.

use core::fmt;

use super::Pool;

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.with(|state| state.clone());
        // A waiter leaves the semaphore's queue when it is granted, and the pool's when it is polled.
        let granted = state.queued.saturating_sub(self.slots.queued());
        let mut pool = f.debug_struct("Pool");
        pool.field("limit", &state.limit)
            .field("running", &state.running)
            .field("queued", &state.queued)
            .field("paused", &state.paused);
        for (name, count) in [
            ("over_limit", state.running.saturating_sub(state.limit)),
            ("granted_unpolled", granted),
            ("unfinished", state.unfinished),
        ] {
            if count > 0 {
                pool.field(name, &count);
            }
        }
        pool.finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Pool {
    fn format(&self, f: defmt::Formatter<'_>) {
        let state = self.state.with(|state| state.clone());
        defmt::write!(
            f,
            "Pool {{ limit: {}, running: {}, queued: {}, paused: {=bool} }}",
            state.limit,
            state.running,
            state.queued,
            state.paused
        );
    }
}
