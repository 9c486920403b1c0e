//! A timer for the models.

use std::future::{Pending, pending};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::anysem::Timer;

/// Whole seconds. It stands still during a race, and its sleeps never end.
#[derive(Clone, Default)]
pub(crate) struct StoppedClock(pub(crate) Arc<AtomicU64>);

impl Timer for StoppedClock {
    type Sleep = Pending<()>;

    fn now(&self) -> Duration {
        Duration::from_secs(self.0.load(Relaxed))
    }

    fn sleep(&self, _: Duration) -> Pending<()> {
        pending()
    }
}
