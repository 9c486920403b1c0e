//! What may cross threads or move. These are checked by compiling.

use std::cell::Cell;
use std::error::Error;
use std::marker::PhantomPinned;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use anysem_core::*;
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_impl_all!(Semaphore: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
assert_impl_all!(SemaphorePermit<'_>: Send, Sync, Unpin, UnwindSafe);
assert_impl_all!(OwnedSemaphorePermit: Send, Sync, Unpin, UnwindSafe);
assert_not_impl_any!(SemaphorePermit<'_>: Clone);
assert_not_impl_any!(OwnedSemaphorePermit: Clone);
assert_impl_all!(AcquireError: Error, Send, Sync);
assert_impl_all!(TryAcquireError: Error, Send, Sync);
assert_impl_all!(TryLockError: Error, Send, Sync);

// A future that could be moved would leave the list pointing at its old place.
assert_impl_all!(Acquire<'_>: Send, Sync);
assert_impl_all!(AcquireOwned: Send, Sync);
assert_not_impl_any!(Acquire<'_>: Unpin);
assert_not_impl_any!(AcquireOwned: Unpin);
assert_not_impl_any!(Lock<'_, u8>: Unpin);
assert_not_impl_any!(LockOwned<u8>: Unpin);

// A value that may move between threads, but not be shared by them.
assert_impl_all!(Mutex<Cell<u8>>: Send, Sync);
assert_impl_all!(Lock<'_, Cell<u8>>: Send);
assert_impl_all!(MutexGuard<'_, Cell<u8>>: Send);
assert_impl_all!(OwnedMutexGuard<Cell<u8>>: Send);
assert_not_impl_any!(MutexGuard<'_, Cell<u8>>: Sync);
assert_not_impl_any!(OwnedMutexGuard<Cell<u8>>: Sync);

// A value that must stay on its thread.
assert_not_impl_any!(Mutex<Rc<u8>>: Send, Sync);
assert_not_impl_any!(Lock<'_, Rc<u8>>: Send, Sync);
assert_not_impl_any!(LockOwned<Rc<u8>>: Send, Sync);
assert_not_impl_any!(MutexGuard<'_, Rc<u8>>: Send, Sync);
assert_not_impl_any!(OwnedMutexGuard<Rc<u8>>: Send, Sync);

assert_impl_all!(MutexGuard<'_, PhantomPinned>: Sync, Unpin);
assert_impl_all!(OwnedMutexGuard<PhantomPinned>: Sync, Unpin);
