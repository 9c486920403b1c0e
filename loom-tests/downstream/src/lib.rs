//! A user's code, with one planted race. It has no `cfg(loom)`: `tests/models.rs` checks it as is.
//!
//! ```sh
//! RUSTFLAGS="--cfg loom" cargo test -p anysem-loom-downstream --target-dir target/loom
//! ```

use anysem::{Semaphore, SemaphorePermit};

/// Admits so many requests at a time.
#[derive(Debug)]
pub struct Door(Semaphore);

impl Door {
    /// A door that admits `limit` requests at a time.
    pub fn new(limit: usize) -> Self {
        Self(Semaphore::new(limit))
    }

    /// Waits for room.
    pub async fn enter(&self) -> SemaphorePermit<'_> {
        self.0.acquire().await.expect("a door is never closed")
    }

    /// Enters if there is room. The planted race: another thread can take it after the look.
    pub fn enter_if_room(&self) -> Option<SemaphorePermit<'_>> {
        (self.0.available_permits() > 0).then(|| self.0.try_acquire().expect("there was room"))
    }
}
