//! loom's atomics, with loads that its search cannot overlook. Public only for `anysem`; not stable.
//!
//! loom moves a write ahead of another thread's load only if that load was the last access to the
//! atomic. So the load that starts a compare-and-swap loop hides the other thread's, and a racy
//! model passes. Here each load first updates a second atomic, which makes loom try the loads in
//! every order. That update is `Relaxed`, so it hides no missing ordering and no stale value.

use core::ops::Deref;
use core::sync::atomic::Ordering::{self, Relaxed};

use loom::sync::atomic;

macro_rules! atomics {
    ($($name:ident($value:ty)),+) => {$(
        #[derive(Debug)]
        pub struct $name {
            value: atomic::$name,
            loads: atomic::AtomicUsize,
        }

        impl $name {
            #[track_caller]
            pub fn new(value: $value) -> Self {
                Self { value: atomic::$name::new(value), loads: atomic::AtomicUsize::new(0) }
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                self.loads.fetch_add(1, Relaxed);
                self.value.load(order)
            }

            #[track_caller]
            pub fn fetch_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.loads.fetch_add(1, Relaxed);
                self.value.fetch_update(set_order, fetch_order, change)
            }
        }

        /// No other method starts with a load.
        impl Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &atomic::$name {
                &self.value
            }
        }
    )+};
}

atomics!(AtomicU8(u8), AtomicUsize(usize), AtomicIsize(isize));
