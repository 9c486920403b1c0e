//! Runs anysem's patterns on async-std.
//!
//! async-std is discontinued ([RUSTSEC-2025-0052]). This adapter is for programs that still use
//! it; new ones should take `anysem-smol` or `anysem-tokio`.
//!
//! # Give up on an acquire after a time
//!
//! ```
//! use anysem::{Semaphore, timeout};
//! use anysem_async_std::AsyncStd;
//! use std::time::Duration;
//!
//! let none_free = Semaphore::new(0);
//! let attempt = timeout(AsyncStd, Duration::from_millis(1), none_free.acquire());
//! assert!(async_std::task::block_on(attempt).is_err());
//! ```
//!
//! [RUSTSEC-2025-0052]: https://rustsec.org/advisories/RUSTSEC-2025-0052.html
#![forbid(unsafe_code)]

use std::fmt;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anysem_core::{Spawn, Timer};
use futures_util::future::{FutureExt, RemoteHandle};

/// The [`Timer`] and [`Spawn`] of async-std.
///
/// # Give each of a pool's jobs a task
///
/// ```
/// use anysem::{Pool, SharedPool};
/// use anysem_async_std::AsyncStd;
///
/// static POOL: Pool = Pool::new(2);
///
/// let squares = POOL.spawn_map(AsyncStd, 1..=3, |n| async move { n * n });
/// assert_eq!(async_std::task::block_on(squares), [1, 4, 9]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncStd;

impl Timer for AsyncStd {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_CALL.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        // The timer behind `async_std::task::sleep`, whose own future has no name.
        Sleep(async_io::Timer::after(duration))
    }
}

/// A sleep on async-std's timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep(async_io::Timer);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_unpin(cx).map(drop)
    }
}

impl Spawn for AsyncStd {
    type Task<T: Send + 'static> = Task<T>;

    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        // async-std's own handle lets its task run on when dropped.
        let (task, handle) = future.remote_handle();
        async_std::task::spawn(task);
        Task(handle)
    }
}

/// The handle of an async-std task. Dropping it aborts the task.
///
/// # Panics
///
/// Awaiting it resumes the task's panic.
#[must_use = "dropping the handle aborts the task"]
pub struct Task<T>(RemoteHandle<T>);

impl<T: 'static> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.poll_unpin(cx)
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
