//! The primitives underneath: loom's in a model, the machine's otherwise.

#[cfg(all(loom, feature = "loom"))]
pub(crate) use loom::{
    cell::{Cell, UnsafeCell},
    sync::{atomic, atomic as load_store},
};
#[cfg(not(all(loom, feature = "loom")))]
pub(crate) use real::{Cell, UnsafeCell, atomic, load_store};

#[cfg(not(all(loom, feature = "loom")))]
mod real {
    pub(crate) use core::cell::Cell;
    #[cfg(not(feature = "portable-atomic"))]
    pub(crate) use core::sync::atomic;
    /// Atomics that are only loaded and stored. Chips without compare-and-swap have those, and
    /// `portable-atomic` would spend a critical section on each access.
    pub(crate) use core::sync::atomic as load_store;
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

/// Without `std` there is nothing to park on, so parking spins.
#[cfg(not(any(feature = "std", target_os = "none", feature = "critical-section")))]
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
