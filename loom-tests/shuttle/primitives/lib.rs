//! shuttle's primitives under loom's names, so that the core's loom build runs on them unchanged.

pub use shuttle::{lazy_static, thread_local};

/// As `loom::cell`. shuttle does not look for data races, so these are plain cells.
pub mod cell {
    pub use std::cell::Cell;

    /// As loom's.
    #[derive(Debug)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    #[allow(missing_docs, reason = "these are loom's methods")]
    impl<T> UnsafeCell<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }

        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}

/// As `loom::sync`.
pub mod sync {
    use shuttle::rand::{Rng, thread_rng};
    use shuttle::sync::Condvar;
    pub use shuttle::sync::{Mutex, atomic};

    /// As loom's.
    #[derive(Debug, Default)]
    pub struct Notify {
        is_notified: Mutex<bool>,
        changed: Condvar,
    }

    impl Notify {
        /// One that has not been notified.
        pub fn new() -> Self {
            Self::default()
        }

        /// Ends the current wait, or else the next.
        pub fn notify(&self) {
            *self.is_notified.lock().unwrap() = true;
            self.changed.notify_one();
        }

        /// Blocks until it is notified. One wait in eight returns spuriously.
        pub fn wait(&self) {
            if thread_rng().gen_ratio(1, 8) {
                return;
            }
            let is_notified = self.is_notified.lock().unwrap();
            *self.changed.wait_while(is_notified, |it| !*it).unwrap() = false;
        }
    }
}
