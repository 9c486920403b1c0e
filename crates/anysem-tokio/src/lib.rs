//! Runs [`anysem`]'s patterns on tokio.
//!
//! ```
//! use anysem::{Semaphore, timeout};
//! use anysem_tokio::Tokio;
//! use std::time::Duration;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let none_free = Semaphore::new(0);
//! assert!(timeout(Tokio, Duration::from_millis(1), none_free.acquire()).await.is_err());
//! # }
//! ```
#![forbid(unsafe_code)]

mod spawn;
mod timer;

pub use spawn::Task;
pub use timer::Sleep;

/// The [`Timer`](anysem::Timer) and [`Spawn`](anysem::Spawn) of the current tokio runtime. It
/// follows tokio's paused test clock.
///
/// # Panics
///
/// Spawning or sleeping panics outside a tokio runtime, and sleeping also on one whose timer is
/// not enabled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokio;

/// Charges an acquire to the task's [cooperative budget](tokio::task::coop), as tokio's own
/// semaphore does, so that a loop that always finds a free permit still lets other tasks run.
///
/// It suits any future that gives a guard: an acquire, a lock or a pool's slot.
///
/// ```
/// use anysem::Semaphore;
/// use anysem_tokio::cooperative;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), anysem::AcquireError> {
/// let semaphore = Semaphore::new(1);
/// let permit = cooperative(semaphore.acquire()).await?;
/// # drop(permit); Ok(()) }
/// ```
///
/// # Fairness
///
/// The acquire takes its place in line on the first poll, even if the budget is spent. The task
/// yields afterwards, with the guard in hand.
///
/// # Cancel safety
///
/// Dropping it during that yield drops the output. That is harmless for a guard, but would lose a
/// message, so do not wrap a receive in it.
pub async fn cooperative<F: Future>(acquire: F) -> F::Output {
    let guard = acquire.await;
    tokio::task::coop::consume_budget().await;
    guard
}
