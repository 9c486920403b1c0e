//! An async semaphore that belongs to no runtime, and the patterns people build on it.
//!
//! # Fetch many pages, two at a time
//!
//! ```
//! use anysem::Pool;
//!
//! async fn fetch(url: &str) -> usize {
//!     url.len()
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() {
//!     let pool = Pool::new(2);
//!     let sizes = pool.map(["/a", "/bb", "/ccc"], |url| fetch(url)).await;
//!     assert_eq!(sizes, [2, 3, 4]);
//! }
//! ```
//!
//! # Which to use
//!
//! | To | Use |
//! | --- | --- |
//! | Count a resource, with weights and priorities | [`Semaphore`] |
//! | Guard a value | [`Mutex`], [`RwLock`] |
//! | Run at most N jobs at a time | [`Pool`], or [`KeyedPool`] for N for each key |
//! | Add a rate, timeouts, retries or a bounded queue to that | [`Limiter`] |
//! | Keep to an API's quotas, share fairly among tenants, or let the limit find itself | [`Limiter`], through its [`Builder`](limiter::Builder) |
//! | Retry, time out or pace calls without a limit | [`retry`], [`timeout`], [`RateLimiter`] |
//! | Run jobs in groups, or one by one in order | [`batches`], [`SerialQueue`] |
//! | Hand values to workers | [`channel`] |
//!
//! What needs a clock or a task takes a [`Timer`] or a [`Spawn`] as an argument. The crates
//! `anysem-tokio`, `anysem-smol`, `anysem-async-std` and `anysem-embassy` provide them.
//!
//! Most examples on these pages run on tokio. To paste one, add `anysem-tokio`, `futures-util`, and
//! `tokio` with the features `macros`, `rt` and `test-util`. Those with `start_paused` run on
//! tokio's virtual clock, so they take no time.
//!
//! # Features
//!
//! With none, [`Semaphore`], [`Mutex`], [`RwLock`], [`Pool::run`], [`retry`], [`timeout`],
//! [`RateLimiter`] and [`StaticChannel`](channel::StaticChannel) work without an allocator.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `std` (default) | The `blocking_*` calls and [`KeyedPool`]; a thread that must wait parks. Implies `alloc`. |
//! | `alloc` | Everything else, on targets that have `Arc`. |
//! | `tower` | Layers that put a service's requests under a [`Limiter`] or a [`Pool`]. Implies `std`. |
//! | `http` | A layer for HTTP servers such as axum, which answers refusals with 429 or 503. Implies `tower`. |
//! | `tracing` | Events for retries, timeouts and refusals. Implies `alloc`. |
//! | `defmt` | `defmt::Format` for the errors, and for the state of what needs no allocator. |
//! | `critical-section` | Every lock is a [critical section](https://docs.rs/critical-section), whatever else is on, so that interrupts may call in. The program must link an implementation. |
//! | `interrupt-safe` | The same, but leaves `portable-atomic` for your HAL to set up. |
//! | `portable-atomic` | Chips without compare-and-swap. Use it with `critical-section`, unless your HAL sets `portable-atomic` up. |
//! | `loom` | With `--cfg loom`, lets your loom models see through anysem. |
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod macros;

#[cfg(feature = "std")]
mod block_on;
pub mod channel;
#[cfg(all(anysem_diagnostics, feature = "std"))]
pub mod diagnostics;
mod events;
mod invalid_limit;
#[cfg(feature = "std")]
pub mod keyed;
mod lock;
mod notify;
pub mod pool;
mod rate;
mod retry;
#[cfg(feature = "tower")]
pub mod tower;

use anysem_core::Finally;

#[cfg(feature = "std")]
pub use anysem_core::AcquireTimeoutError;
pub use anysem_core::{
    Acquire, AcquireError, BargingAcquire, BargingPermit, BargingSemaphore, Lock, MappedMutexGuard,
    Mutex, MutexGuard, ReadLock, Request, RwLock, RwLockMappedWriteGuard, RwLockReadGuard,
    RwLockWriteGuard, Semaphore, SemaphorePermit, Spawn, TimedOut, Timeout, Timer, TryAcquireError,
    TryLockError, WriteLock, timeout,
};
pub use invalid_limit::InvalidLimit;
#[cfg(feature = "std")]
#[doc(inline)]
pub use keyed::{KeyedPool, KeyedSlot};
#[doc(inline)]
pub use pool::{Pool, Slot};
pub use rate::{Rate, RateLimiter, TooCostly};
#[cfg(feature = "http")]
pub use retry::retry_after;
pub use retry::{Retry, Retrying, retry};

cfg_arc! {
    mod atomic;
    mod batches;
    pub mod limiter;
    mod many;
    mod serial_queue;
    mod shrink;
    mod wake;

    pub use anysem_core::{
        AcquireOwned, AnySleep, AnyTimer, BargingAcquireOwned, LockOwned, OwnedBargingPermit,
        OwnedMappedMutexGuard, OwnedMutexGuard, OwnedRequest, OwnedRwLockMappedWriteGuard,
        OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit, PollSemaphore,
        ReadLockOwned, WriteLockOwned,
    };
    pub use batches::{Batches, batches};
    #[doc(inline)]
    pub use limiter::{Breaker, Error, KeyLimits, Limiter};
    #[doc(inline)]
    pub use pool::SharedPool;
    pub use serial_queue::{Enqueued, SerialQueue};
}
