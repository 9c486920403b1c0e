//! Runs [`anysem`]'s patterns on async-std.
//!
//! async-std is discontinued ([RUSTSEC-2025-0052]). This adapter is for programs that still use
//! it; new ones should take `anysem-smol` or `anysem-tokio`.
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

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anysem::{Spawn, Timer};
use futures_util::future::{FutureExt, Map, RemoteHandle};

/// The [`Timer`] and [`Spawn`] of async-std.
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncStd;

impl Timer for AsyncStd {
    type Sleep = Map<async_io::Timer, fn(Instant)>;

    fn now(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_CALL.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        // The timer behind `async_std::task::sleep`, whose own future has no name.
        async_io::Timer::after(duration).map(drop)
    }
}

impl Spawn for AsyncStd {
    type Task<T: Send + 'static> = RemoteHandle<T>;

    fn spawn<F>(&self, future: F) -> RemoteHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        // async-std's own handle lets its task run on when dropped.
        let (task, handle) = future.remote_handle();
        async_std::task::spawn(task);
        handle
    }
}
