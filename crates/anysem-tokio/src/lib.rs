//! Runs anysem's patterns on tokio.
//!
//! # Give up on an acquire after a time
//!
//! ```
//! use anysem::{Semaphore, timeout};
//! use anysem_tokio::Tokio;
//! use std::time::Duration;
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() {
//!     let none_free = Semaphore::new(0);
//!     assert!(timeout(Tokio, Duration::from_millis(1), none_free.acquire()).await.is_err());
//! }
//! ```
#![forbid(unsafe_code)]

mod spawn;
mod timer;

pub use spawn::Task;
pub use timer::Sleep;

/// The [`Timer`](anysem_core::Timer) and [`Spawn`](anysem_core::Spawn) of the current tokio runtime. It
/// follows tokio's paused test clock.
///
/// # Panics
///
/// Spawning or sleeping panics outside a tokio runtime, and sleeping also on one whose timer is
/// not enabled.
///
/// # Give each of a pool's jobs a task
///
/// ```
/// use anysem::{Pool, SharedPool};
/// use anysem_tokio::Tokio;
///
/// static POOL: Pool = Pool::new(2);
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let squares = POOL.spawn_map(Tokio, 1..=3, |n| async move { n * n });
///     assert_eq!(squares.await, [1, 4, 9]);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokio;

/// Charges an acquire to the task's [cooperative budget](tokio::task::coop), as tokio's own
/// semaphore does, so that a loop that always finds a free permit still lets other tasks run.
///
/// It suits any future that gives a guard: an acquire, a lock or a pool's slot.
///
/// # Fairness
///
/// The acquire takes its place in the queue on the first poll, even if the budget is spent. The task
/// yields afterwards, with the guard in hand.
///
/// # Cancel safety
///
/// Dropping it during that yield drops the output. That is harmless for a guard, but would lose a
/// message, so wrap a receive in [`cooperative_recv`] instead.
///
/// # Acquire in a loop without holding up other tasks
///
/// ```
/// use anysem::Semaphore;
/// use anysem_tokio::cooperative;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let semaphore = Semaphore::new(1);
///     for _ in 0..1000 {
///         let _permit = cooperative(semaphore.acquire()).await.unwrap();
///     }
/// }
/// ```
pub async fn cooperative<F: Future>(acquire: F) -> F::Output {
    let guard = acquire.await;
    tokio::task::coop::consume_budget().await;
    guard
}

/// Charges a receive to the task's [cooperative budget](tokio::task::coop), as tokio's own channel
/// does, so that a loop over a channel that is never empty still lets other tasks run.
///
/// It suits any future whose output must not be lost: a `recv`, or a stream's `next`.
///
/// # Fairness
///
/// If the budget is spent, the task yields first, and the receive joins the queue afterwards.
///
/// # Cancel safety
///
/// As safe as `receive` itself: its output is returned in the poll that produces it.
///
/// # Drain a channel without holding up other tasks
///
/// ```
/// use anysem_tokio::cooperative_recv;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let (sender, receiver) = anysem::channel::unbounded();
///     (1..=1000).for_each(|number| sender.send(number).unwrap());
///     drop(sender);
///
///     let mut sum = 0;
///     while let Some(number) = cooperative_recv(receiver.recv()).await {
///         sum += number;
///     }
///     assert_eq!(sum, 500_500);
/// }
/// ```
pub async fn cooperative_recv<F: Future>(receive: F) -> F::Output {
    tokio::task::coop::cooperative(receive).await
}
