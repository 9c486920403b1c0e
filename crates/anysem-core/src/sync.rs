//! The primitives underneath: loom's in a model, the machine's otherwise.

#[cfg(not(all(loom, feature = "loom")))]
pub(crate) use real::{Cell, UnsafeCell, atomic, load_store};
#[cfg(all(loom, feature = "loom"))]
pub(crate) use {
    crate::{loom_atomic as atomic, loom_atomic as load_store},
    loom::cell::{Cell, UnsafeCell},
};

#[cfg(not(all(loom, feature = "loom")))]
mod real {
    pub(crate) use core::cell::Cell;
    #[cfg(not(feature = "portable-atomic"))]
    pub(crate) use core::sync::atomic;
    /// Atomics that are only loaded and stored. Chips without compare-and-swap have those, and
    /// `portable-atomic` would spend a critical section on each access.
    #[cfg(not(target_arch = "msp430"))]
    pub(crate) use core::sync::atomic as load_store;
    /// `core` has no atomics at all here.
    #[cfg(target_arch = "msp430")]
    pub(crate) use portable_atomic as load_store;
    #[cfg(feature = "portable-atomic")]
    pub(crate) use portable_atomic as atomic;

    /// `core`'s cell with the interface of loom's.
    pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(core::cell::UnsafeCell::new(value))
        }

        pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}

/// A field that is not in a cell. Under loom each use counts as a read and its drop as a write, so
/// that a use after free is reported as a race.
pub(crate) struct Tracked<T> {
    value: T,
    #[cfg(all(loom, feature = "loom"))]
    alive: UnsafeCell<()>,
}

impl<T> Tracked<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        Self {
            value,
            #[cfg(all(loom, feature = "loom"))]
            alive: UnsafeCell::new(()),
        }
    }
}

impl<T> core::ops::Deref for Tracked<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        #[cfg(all(loom, feature = "loom"))]
        self.alive.with(|_| ());
        &self.value
    }
}

#[cfg(all(loom, feature = "loom"))]
impl<T> Drop for Tracked<T> {
    fn drop(&mut self) {
        if !crate::unwind::is_unwinding() {
            self.alive.with_mut(|_| ());
        }
    }
}

#[cfg(all(feature = "std", not(all(loom, feature = "loom"))))]
pub(crate) use std::thread;

/// loom's own `unpark` fails the model if it comes late, when its thread is in a `join` or a lock.
#[cfg(all(feature = "std", loom, feature = "loom"))]
pub(crate) mod thread {
    use alloc::sync::Arc;

    #[derive(Clone, Default)]
    pub(crate) struct Thread(Arc<loom::sync::Notify>);

    impl Thread {
        pub(crate) fn unpark(&self) {
            self.0.notify();
        }
    }

    pub(crate) fn current() -> Thread {
        loom::thread_local!(static CURRENT: Thread = Thread::default());
        CURRENT.with(Thread::clone)
    }

    pub(crate) fn park() {
        current().0.wait();
    }
}

cfg_engine! {
    masked {
        #[cfg(not(all(loom, feature = "loom")))]
        pub(crate) use critical_section::with as in_critical_section;

        /// The critical section of a chip with several cores: one lock for the whole program.
        ///
        /// Interrupts on one core are a subset of what threads do under it. Unlike the real one it
        /// does not nest, so a waker that is run inside it and calls back in fails the model.
        #[cfg(all(loom, feature = "loom"))]
        pub(crate) fn in_critical_section<R>(work: impl FnOnce(()) -> R) -> R {
            loom::lazy_static! {
                static ref SECTION: loom::sync::Mutex<()> = loom::sync::Mutex::new(());
            }
            let _inside = SECTION.lock().unwrap();
            work(())
        }

        /// Without `std` nothing parks.
        #[cfg(not(feature = "std"))]
        pub(crate) mod thread {
            pub(crate) enum Thread {}

            impl Thread {
                pub(crate) fn unpark(&self) {
                    match *self {}
                }
            }
        }
    }
    threads {
        /// Without `std` there is nothing to park on, so parking spins.
        #[cfg(not(feature = "std"))]
        pub(crate) mod thread {
            pub(crate) use core::hint::spin_loop as park;

            pub(crate) struct Thread;

            impl Thread {
                pub(crate) fn unpark(&self) {}
            }

            pub(crate) fn current() -> Thread {
                Thread
            }
        }
    }
}

/// Declares a `const fn` that is a plain `fn` under loom, whose constructors are not `const`.
// A `cfg` on the function itself would show in its docs as a condition for having it at all.
#[cfg(not(all(loom, feature = "loom")))]
macro_rules! const_unless_loom {
    ($function:item) => {
        $function
    };
}
#[cfg(all(loom, feature = "loom"))]
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis const fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_unless_loom;
