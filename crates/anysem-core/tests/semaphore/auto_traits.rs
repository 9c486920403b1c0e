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

assert_impl_all!(MutexGuard<'_, PhantomPinned>: Sync, Unpin);
assert_impl_all!(OwnedMutexGuard<PhantomPinned>: Sync, Unpin);

assert_impl_all!(PollSemaphore: Send, Sync, Unpin, Clone);
assert_not_impl_any!(ReadLock<'_, u8>: Unpin);
assert_not_impl_any!(WriteLock<'_, u8>: Unpin);
assert_not_impl_any!(ReadLockOwned<u8>: Unpin);
assert_not_impl_any!(WriteLockOwned<u8>: Unpin);

/// A value that threads may share, but that must stay on its own.
type SyncOnly = std::sync::MutexGuard<'static, u8>;

/// Checks each type with a value that is `Send` and `Sync`, only `Send`, only `Sync`, and neither.
macro_rules! threads {
    ($($type:ty: $send_only:tt, $sync_only:tt;)*) => {$(
        const _: () = { type T = u8; threads!(@ $type, [Send Sync]); };
        const _: () = { type T = Cell<u8>; threads!(@ $type, $send_only); };
        const _: () = { type T = SyncOnly; threads!(@ $type, $sync_only); };
        const _: () = { type T = Rc<u8>; threads!(@ $type, []); };
    )*};
    (@ $type:ty, [Send Sync]) => { assert_impl_all!($type: Send, Sync); };
    (@ $type:ty, [Send]) => { assert_impl_all!($type: Send); assert_not_impl_any!($type: Sync); };
    (@ $type:ty, [Sync]) => { assert_impl_all!($type: Sync); assert_not_impl_any!($type: Send); };
    (@ $type:ty, []) => { assert_not_impl_any!($type: Send, Sync); };
}

threads! {
    Mutex<T>: [Send Sync], [];
    Lock<'static, T>: [Send Sync], [];
    LockOwned<T>: [Send Sync], [];
    MutexGuard<'static, T>: [Send], [];
    OwnedMutexGuard<T>: [Send], [];
    MappedMutexGuard<'static, T>: [Send], [Sync];
    OwnedMappedMutexGuard<u8, T>: [Send], [Sync];
    OwnedMappedMutexGuard<T, u8>: [Send Sync], [];
    RwLock<T>: [Send], [];
    ReadLock<'static, T>: [], [];
    WriteLock<'static, T>: [], [];
    ReadLockOwned<T>: [], [];
    WriteLockOwned<T>: [], [];
    RwLockReadGuard<'static, T>: [], [Send Sync];
    // Were it `Send` with a `Cell`, a downgrade on another thread would share that cell.
    RwLockWriteGuard<'static, T>: [], [];
    RwLockMappedWriteGuard<'static, T>: [Send], [Sync];
    OwnedRwLockReadGuard<u8, T>: [], [Send Sync];
    OwnedRwLockReadGuard<T, u8>: [], [];
    OwnedRwLockWriteGuard<T>: [], [];
    OwnedRwLockMappedWriteGuard<u8, T>: [Send], [Sync];
    OwnedRwLockMappedWriteGuard<T, u8>: [], [];
}

type Trimmer = Box<dyn Fn(&str) -> &str + Send>;

/// A value with lifetimes in its type can make a spawned task fail with "not general enough".
#[expect(dead_code, reason = "it only has to compile")]
fn guards_are_held_across_an_await<'a>(
    mutex: std::sync::Arc<Mutex<Trimmer>>,
    lock: &'a RwLock<(&'a str, Box<dyn Error + Send + Sync>)>,
) -> impl Future + Send {
    async move {
        let _borrowed = mutex.lock().await;
        let _owned = std::sync::Arc::clone(&mutex).lock_owned().await;
        let _mapped = RwLockWriteGuard::map(lock.write().await, |pair| &mut pair.0);
        let _guards = (lock.read().await, lock.write().await);
        std::future::ready(()).await;
    }
}
