//! Runs anysem's patterns on smol.
//!
//! # Give up on an acquire after a time
//!
//! ```
//! use anysem::{Semaphore, timeout};
//! use anysem_smol::Smol;
//! use std::time::Duration;
//!
//! let none_free = Semaphore::new(0);
//! let attempt = timeout(Smol, Duration::from_millis(1), none_free.acquire());
//! assert!(smol::block_on(attempt).is_err());
//! ```
#![forbid(unsafe_code)]

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anysem_core::{Spawn, Timer};

/// smol's [`Timer`], which works under any executor, and [`Spawn`] on smol's global executor,
/// which has one thread unless `SMOL_THREADS` asks for more.
///
/// # Give each of a pool's jobs a task
///
/// ```
/// use anysem::{Pool, SharedPool};
/// use anysem_smol::Smol;
///
/// static POOL: Pool = Pool::new(2);
///
/// let squares = POOL.spawn_map(Smol, 1..=3, |n| async move { n * n });
/// assert_eq!(smol::block_on(squares), [1, 4, 9]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Smol;

impl Timer for Smol {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_CALL.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        Sleep(smol::Timer::after(duration))
    }
}

/// A sleep on smol's timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep(smol::Timer);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx).map(drop)
    }
}

impl Spawn for Smol {
    type Task<T: Send + 'static> = smol::Task<T>;

    fn spawn<F>(&self, future: F) -> smol::Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        smol::spawn(future)
    }
}
