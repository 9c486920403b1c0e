//! The guards of `Mutex` and `RwLock`. Each public guard wraps one of the three here, so this is
//! the only code that turns a permit into a reference.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::engine::Engine;
use crate::permit::{Handle, Permit};
use crate::{AcquireError, RwLock};

/// A value behind a semaphore that is never closed, and whose number of permits never changes.
/// Any permit allows reading the value, and all of them together allow writing it.
pub(crate) trait Lockable {
    type Value: ?Sized;

    fn engine(&self) -> &Engine;
    fn value(&self) -> &UnsafeCell<Self::Value>;
}

impl<L: Lockable + ?Sized> Handle for &L {
    #[inline]
    fn engine(&self) -> &Engine {
        L::engine(self)
    }
}

cfg_arc! {
    impl<L: Lockable + ?Sized> Handle for alloc::sync::Arc<L> {
        #[inline]
        fn engine(&self) -> &Engine {
            L::engine(self)
        }
    }
}

/// The handle of a guard whose type does not name its lock.
impl Handle for &Engine {
    #[inline]
    fn engine(&self) -> &Engine {
        self
    }
}

/// The same for a reader of a `RwLock` that has `all` permits.
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    engine: &'a Engine,
    all: usize,
}

impl Handle for Reader<'_> {
    #[inline]
    fn engine(&self) -> &Engine {
        self.engine
    }

    /// A reader's permit is never split, merged or forgotten, so it is one.
    #[inline]
    fn release(permit: &Permit<Self>) {
        debug_assert_eq!(permit.count(), 1);
        permit.handle.engine.add_one_of(permit.handle.all);
    }
}

/// `handle` leads to the same engine as the permit's own.
#[inline]
fn with_handle<H: Handle, New: Handle>(mut permit: Permit<H>, handle: New) -> Permit<New> {
    let mut erased = Permit::new(handle, permit.count(), false);
    erased.trace = permit.trace.take();
    permit.forget();
    erased
}

#[inline]
pub(crate) fn never_closed<H: Handle>(result: Result<Permit<H>, AcquireError>) -> Permit<H> {
    result.unwrap_or_else(|_| unreachable!("a lock is never closed"))
}

/// All of a lock's permits: exclusive access to its whole value.
// The marker makes it `Sync` only if the value is. The handle makes it invariant in `T`.
pub(crate) struct WriteGuard<H: Handle, T: ?Sized>(Permit<H>, PhantomData<T>);

impl<H: Handle, T: ?Sized> Unpin for WriteGuard<H, T> {}

impl<H: Handle + Deref<Target: Lockable<Value = T>>, T: ?Sized> WriteGuard<H, T> {
    /// # Safety
    ///
    /// `permit` holds all of its lock's permits.
    #[inline]
    pub(crate) unsafe fn new(permit: Permit<H>) -> Self {
        Self(permit, PhantomData)
    }

    #[inline]
    pub(crate) fn handle(&self) -> &H {
        &self.0.handle
    }

    #[inline]
    pub(crate) fn map<U: ?Sized>(
        mut self,
        select: impl FnOnce(&mut T) -> &mut U,
    ) -> MappedGuard<H, U> {
        let value: *mut U = select(&mut self);
        MappedGuard {
            value,
            permit: self.0,
        }
    }

    #[inline]
    pub(crate) fn try_map<U: ?Sized>(
        mut self,
        select: impl FnOnce(&mut T) -> Option<&mut U>,
    ) -> Result<MappedGuard<H, U>, Self> {
        match select(&mut self) {
            Some(value) => Ok(MappedGuard {
                value,
                permit: self.0,
            }),
            None => Err(self),
        }
    }

    /// Gives back all permits but one, so that no writer can come in between.
    #[inline]
    pub(crate) fn downgrade(self) -> ReadGuard<H, T> {
        ReadGuard::new(self.into_one_permit())
    }

    #[inline]
    pub(crate) fn downgrade_map<U: ?Sized>(self, select: impl FnOnce(&T) -> &U) -> ReadGuard<H, U> {
        let value: *const U = select(&self);
        ReadGuard {
            value,
            permit: self.into_one_permit(),
        }
    }

    #[inline]
    pub(crate) fn try_downgrade_map<U: ?Sized>(
        self,
        select: impl FnOnce(&T) -> Option<&U>,
    ) -> Result<ReadGuard<H, U>, Self> {
        match select(&self) {
            Some(value) => Ok(ReadGuard {
                value,
                permit: self.into_one_permit(),
            }),
            None => Err(self),
        }
    }

    fn into_one_permit(mut self) -> Permit<H> {
        let one = self.0.split(1).expect("a lock has at least one permit");
        // This may run a waker that panics, which would leak a value that is being returned.
        drop(self);
        one
    }
}

impl<H: Handle + Deref<Target: Lockable<Value = T>>, T: ?Sized> Deref for WriteGuard<H, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard has every permit, and the borrow cannot outlive the guard.
        unsafe { &*self.handle().value().get() }
    }
}

impl<H: Handle + Deref<Target: Lockable<Value = T>>, T: ?Sized> DerefMut for WriteGuard<H, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.handle().value().get() }
    }
}

/// All of a lock's permits, and a `&mut T` that was derived from its value.
///
/// A closure may return any reference that lasts as long as the lifetimes in `T`, or in the type
/// that it maps from, even one to a local. So no wrapper may shed those lifetimes: a borrowed one
/// has `T: 'a`, and an owned one is invariant in `T` and maps only from a `T: 'static`. The same
/// holds for [`ReadGuard`]. `must_not_compile.rs` tries each way.
pub(crate) struct MappedGuard<H: Handle, T: ?Sized> {
    permit: Permit<H>,
    /// Not a reference, which would have to stay valid for all of a call that drops the guard.
    value: *mut T,
}

// SAFETY: it is an `H` and a `&mut T`.
unsafe impl<H: Handle + Send, T: ?Sized + Send> Send for MappedGuard<H, T> {}
// SAFETY: as above.
unsafe impl<H: Handle + Sync, T: ?Sized + Sync> Sync for MappedGuard<H, T> {}

impl<H: Handle, T: ?Sized> MappedGuard<H, T> {
    cfg_arc! {
        #[inline]
        pub(crate) fn handle(&self) -> &H {
            &self.permit.handle
        }
    }

    #[inline]
    pub(crate) fn map<U: ?Sized>(
        mut self,
        select: impl FnOnce(&mut T) -> &mut U,
    ) -> MappedGuard<H, U> {
        let value: *mut U = select(&mut self);
        MappedGuard {
            value,
            permit: self.permit,
        }
    }

    #[inline]
    pub(crate) fn try_map<U: ?Sized>(
        mut self,
        select: impl FnOnce(&mut T) -> Option<&mut U>,
    ) -> Result<MappedGuard<H, U>, Self> {
        match select(&mut self) {
            Some(value) => Ok(MappedGuard {
                value,
                permit: self.permit,
            }),
            None => Err(self),
        }
    }
}

impl<'a, L: Lockable + ?Sized, T: ?Sized> MappedGuard<&'a L, T> {
    /// Drops the lock's type from the guard's.
    #[inline]
    pub(crate) fn erase(self) -> MappedGuard<&'a Engine, T> {
        let engine = L::engine(self.permit.handle);
        MappedGuard {
            value: self.value,
            permit: with_handle(self.permit, engine),
        }
    }
}

impl<H: Handle, T: ?Sized> Deref for MappedGuard<H, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the pointer came from a `&mut` that is good while these permits are held.
        unsafe { &*self.value }
    }
}

impl<H: Handle, T: ?Sized> DerefMut for MappedGuard<H, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.value }
    }
}

/// One of a lock's permits, and a `&T` that was derived from its value.
pub(crate) struct ReadGuard<H: Handle, T: ?Sized> {
    permit: Permit<H>,
    value: *const T,
}

// SAFETY: it is an `H` and a `&T`.
unsafe impl<H: Handle + Send, T: ?Sized + Sync> Send for ReadGuard<H, T> {}
// SAFETY: as above.
unsafe impl<H: Handle + Sync, T: ?Sized + Sync> Sync for ReadGuard<H, T> {}

impl<H: Handle + Deref<Target: Lockable<Value = T>>, T: ?Sized> ReadGuard<H, T> {
    #[inline]
    pub(crate) fn new(permit: Permit<H>) -> Self {
        assert!(permit.count() > 0, "a reader holds a permit");
        Self {
            value: permit.handle.value().get(),
            permit,
        }
    }
}

impl<H: Handle, T: ?Sized> ReadGuard<H, T> {
    cfg_arc! {
        #[inline]
        pub(crate) fn handle(&self) -> &H {
            &self.permit.handle
        }
    }

    #[inline]
    pub(crate) fn map<U: ?Sized>(self, select: impl FnOnce(&T) -> &U) -> ReadGuard<H, U> {
        let value: *const U = select(&self);
        ReadGuard {
            value,
            permit: self.permit,
        }
    }

    #[inline]
    pub(crate) fn try_map<U: ?Sized>(
        self,
        select: impl FnOnce(&T) -> Option<&U>,
    ) -> Result<ReadGuard<H, U>, Self> {
        match select(&self) {
            Some(value) => Ok(ReadGuard {
                value,
                permit: self.permit,
            }),
            None => Err(self),
        }
    }
}

impl<'a, V: ?Sized, T: ?Sized> ReadGuard<&'a RwLock<V>, T> {
    /// Drops the lock's type from the guard's.
    #[inline]
    pub(crate) fn erase(self) -> ReadGuard<Reader<'a>, T> {
        let lock = self.permit.handle;
        let reader = Reader {
            engine: Lockable::engine(lock),
            all: lock.permits,
        };
        ReadGuard {
            value: self.value,
            permit: with_handle(self.permit, reader),
        }
    }
}

impl<H: Handle, T: ?Sized> Deref for ReadGuard<H, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the pointer came from a `&` that is good while no writer can have every permit.
        unsafe { &*self.value }
    }
}

/// Makes a public guard stand for the value that its field leads to.
macro_rules! guard_traits {
    ([$($parameter:ident),+] $guard:ty => mut $value:ident) => {
        guard_traits!([$($parameter),+] $guard => $value);

        impl<$($parameter: ?Sized),+> core::ops::DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut $value {
                &mut self.0
            }
        }
    };
    ([$($parameter:ident),+] $guard:ty => $value:ident) => {
        impl<$($parameter: ?Sized),+> core::ops::Deref for $guard {
            type Target = $value;

            #[inline]
            fn deref(&self) -> &$value {
                &self.0
            }
        }

        impl<$($parameter: ?Sized),+> core::fmt::Debug for $guard
        where
            $value: core::fmt::Debug,
        {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                $value::fmt(self, f)
            }
        }

        #[cfg(feature = "defmt")]
        impl<$($parameter: ?Sized),+> defmt::Format for $guard
        where
            $value: defmt::Format,
        {
            fn format(&self, f: defmt::Formatter<'_>) {
                defmt::write!(f, "{}", &**self);
            }
        }

        impl<$($parameter: ?Sized),+> core::fmt::Display for $guard
        where
            $value: core::fmt::Display,
        {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                $value::fmt(self, f)
            }
        }
    };
}
pub(crate) use guard_traits;
