//! A mutex: a value behind a semaphore of one permit.

cfg_arc! {
    pub(crate) mod owned;
}

use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;

use crate::acquire::{Acquiring, acquire_future};
use crate::engine::Engine;
use crate::permit::{Handle, Permit};
use crate::sync::const_unless_loom;
use crate::{AcquireError, TryLockError};

/// A fair async mutex, whose guard may be held across `.await`. A panic does not poison it.
///
/// ```
/// # futures_executor::block_on(async {
/// # use anysem_core::Mutex;
/// static LOG: Mutex<Vec<&str>> = Mutex::new(Vec::new());
///
/// LOG.lock().await.push("started");
/// assert_eq!(*LOG.try_lock().unwrap(), ["started"]);
/// # });
/// ```
///
/// # Fairness
///
/// The lock goes to waiters in the order in which they were first polled.
pub struct Mutex<T: ?Sized> {
    /// One permit, never added to or closed. Whoever has it has `value`.
    engine: Engine,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, and a release publishes its writes to the next.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T: ?Sized> Handle for &Mutex<T> {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.engine
    }
}

impl<T> Mutex<T> {
    const_unless_loom! {
        /// Makes an unlocked mutex.
        pub const fn new(value: T) -> Self {
            Self { engine: Engine::new(1), value: UnsafeCell::new(value) }
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes the lock on if it was granted.
    #[inline]
    pub fn lock(&self) -> Lock<'_, T> {
        Lock(Acquiring::new(self, 1, 0))
    }

    /// Takes the lock if it is free now.
    ///
    /// # Errors
    ///
    /// If it is held, or promised to a waiter.
    #[inline]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>, TryLockError> {
        let permit = Permit::try_acquire(self, 1).map_err(|_| TryLockError(()))?;
        Ok(MutexGuard(permit, PhantomData))
    }

    /// Blocks this thread until it has the lock. It waits in the same line as tasks do.
    ///
    /// Called from a task, it stalls that executor thread, and may deadlock.
    #[cfg(feature = "std")]
    pub fn blocking_lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(never_closed(self.lock().0.block()), PhantomData)
    }

    /// The value, which needs no lock while the mutex is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

#[inline]
fn never_closed<H: Handle>(result: Result<Permit<H>, AcquireError>) -> Permit<H> {
    result.unwrap_or_else(|_| unreachable!("a mutex is never closed"))
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut mutex = f.debug_struct("Mutex");
        match self.try_lock() {
            Ok(guard) => mutex.field("value", &guard),
            Err(_) => mutex.field("value", &format_args!("<locked>")),
        };
        mutex.finish()
    }
}

/// The future of [`Mutex::lock`]. It joins the queue when first polled.
#[must_use = "futures do nothing unless polled"]
pub struct Lock<'a, T: ?Sized>(Acquiring<&'a Mutex<T>>);

acquire_future!(
    ['a, T: ?Sized] Lock<'a, T> => MutexGuard<'a, T>,
    |result| MutexGuard(never_closed(result), PhantomData)
);

/// Access to the value of a borrowed [`Mutex`]. Dropping this unlocks it.
///
/// Sharing the guard shares the value, so it is `Sync` only if the value is:
///
/// ```compile_fail,E0277
/// let mutex = anysem_core::Mutex::new(std::cell::Cell::new(0_u8));
/// let guard = mutex.try_lock().unwrap();
/// std::thread::scope(|scope| {
///     scope.spawn(|| guard.set(1));
/// });
/// ```
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized>(Permit<&'a Mutex<T>>, PhantomData<&'a mut T>);

/// Makes a guard, whose first field is the mutex's permit, stand for the value.
macro_rules! guard_access {
    ($guard:ty) => {
        impl<T: ?Sized> core::ops::Deref for $guard {
            type Target = T;

            fn deref(&self) -> &T {
                // SAFETY: the guard has the only permit, and the borrow cannot outlive the guard.
                unsafe { &*self.0.handle.value.get() }
            }
        }

        impl<T: ?Sized> core::ops::DerefMut for $guard {
            fn deref_mut(&mut self) -> &mut T {
                // SAFETY: as in `deref`, and the guard is borrowed exclusively.
                unsafe { &mut *self.0.handle.value.get() }
            }
        }

        impl<T: ?Sized + core::fmt::Debug> core::fmt::Debug for $guard {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + core::fmt::Display> core::fmt::Display for $guard {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}
cfg_arc! {
    use guard_access;
}

guard_access!(MutexGuard<'_, T>);
