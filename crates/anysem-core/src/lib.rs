//! A fair async semaphore, mutex and reader-writer lock that belong to no runtime and need no allocator.
//!
//! With [`timeout`] and the [`Timer`] and [`Spawn`] traits, this is all that most libraries need.
//! Applications usually want the `anysem` crate, which re-exports everything here and adds a pool,
//! retry, rate limit and channel. All of anysem's `unsafe` code is in this crate.
//!
//! ```
//! # futures_executor::block_on(async {
//! use anysem_core::Semaphore;
//!
//! static UPLOADS: Semaphore = Semaphore::new(3);
//!
//! let permit = UPLOADS.acquire().await.unwrap();
//! assert_eq!(UPLOADS.available_permits(), 2);
//! drop(permit); // or return, `?`, a panic, a dropped task
//! assert_eq!(UPLOADS.available_permits(), 3);
//! # });
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `std` (default) | The `blocking_*` calls; a thread that must wait parks. Implies `alloc`. |
//! | `alloc` | The `*_owned` calls, `PollSemaphore` and `AnyTimer`, on targets that have `Arc`. |
//! | `tracing` | An event for each [`timeout`] that runs out. Implies `alloc`. |
//! | `defmt` | `defmt::Format` for the errors, and for the state of what needs no allocator. |
//! | `critical-section` | Every lock is a [critical section](https://docs.rs/critical-section), whatever else is on, so that interrupts may call in. The program must link an implementation. |
//! | `interrupt-safe` | The same, but leaves `portable-atomic` for your HAL to set up. |
//! | `portable-atomic` | Chips without compare-and-swap. Use it with `critical-section`, unless your HAL sets `portable-atomic` up. |
//! | `loom` | With `--cfg loom`, lets your loom models see through the semaphore. |
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(not(any(target_has_atomic = "ptr", feature = "portable-atomic")))]
compile_error!(
    "this target has no compare-and-swap: add the features `portable-atomic` and \
     `critical-section` to your anysem dependency"
);

#[macro_use]
mod macros;

#[doc(hidden)]
pub mod diagnostics;
#[cfg(all(loom, feature = "loom"))]
#[doc(hidden)]
pub mod loom_atomic;

mod acquire;
mod barging;
mod engine;
mod error;
mod guard;
#[cfg(all(doctest, feature = "alloc"))]
mod must_not_compile;
mod mutex;
mod permit;
mod request;
mod runtime;
mod rwlock;
mod semaphore;
mod sync;
#[cfg(feature = "std")]
mod time_limit;
mod timeout;
mod unwind;

pub use acquire::Acquire;
pub use barging::{BargingAcquire, BargingPermit, BargingSemaphore};
#[cfg(feature = "std")]
pub use error::AcquireTimeoutError;
pub use error::{AcquireError, TryAcquireError, TryLockError};
pub use mutex::mapped::MappedMutexGuard;
pub use mutex::{Lock, Mutex, MutexGuard};
pub use permit::SemaphorePermit;
pub use request::Request;
pub use runtime::{Spawn, Timer};
pub use rwlock::RwLock;
pub use rwlock::read::{ReadLock, RwLockReadGuard};
pub use rwlock::write::{RwLockMappedWriteGuard, RwLockWriteGuard, WriteLock};
pub use semaphore::Semaphore;
pub use timeout::{TimedOut, Timeout, timeout};
#[doc(hidden)]
pub use unwind::Finally;

cfg_arc! {
    mod any_timer;
    mod owned;
    mod poll;

    pub use any_timer::{AnySleep, AnyTimer};
    pub use barging::{BargingAcquireOwned, OwnedBargingPermit};
    pub use mutex::owned::{LockOwned, OwnedMappedMutexGuard, OwnedMutexGuard};
    pub use owned::{AcquireOwned, OwnedRequest, OwnedSemaphorePermit};
    pub use poll::PollSemaphore;
    pub use rwlock::owned_read::{OwnedRwLockReadGuard, ReadLockOwned};
    pub use rwlock::owned_write::{
        OwnedRwLockMappedWriteGuard, OwnedRwLockWriteGuard, WriteLockOwned,
    };
}
