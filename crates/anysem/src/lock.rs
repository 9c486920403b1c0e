//! The short lock around a pattern's bookkeeping. Under it no callback of the user's runs, and no
//! waker is woken or dropped.

macro_rules! define_lock {
    ($inner:ty, fn($value:ident) $new:expr, |$cell:ident, $work:ident| $with:expr) => {
        pub(crate) struct Lock<T>($inner);

        impl<T> Lock<T> {
            const_unless_loom! {
                pub(crate) const fn new($value: T) -> Self {
                    Self($new)
                }
            }

            #[inline]
            pub(crate) fn with<R>(&self, $work: impl FnOnce(&mut T) -> R) -> R {
                let $cell = &self.0;
                $with
            }
        }
    };
}

/// Defines the lock of the first arm whose condition holds.
macro_rules! select_lock {
    (else => $lock:tt) => {
        define_lock! $lock;
    };
    ($condition:meta => $lock:tt $($rest:tt)*) => {
        #[cfg($condition)]
        define_lock! $lock;
        #[cfg(not($condition))]
        select_lock!($($rest)*);
    };
}

select_lock! {
    all(loom, feature = "loom") => (
        loom::sync::Mutex<T>,
        fn(value) loom::sync::Mutex::new(value),
        |cell, work| work(&mut cell.lock().unwrap())
    )
    // The core's `cfg_engine!` has the same condition.
    any(feature = "interrupt-safe", target_os = "none") => (
        critical_section::Mutex<core::cell::RefCell<T>>,
        fn(value) critical_section::Mutex::new(core::cell::RefCell::new(value)),
        |cell, work| critical_section::with(|section| work(&mut cell.borrow_ref_mut(section)))
    )
    // On wasm a contended `parking_lot` lock panics, and a browser's main thread may not park.
    all(feature = "std", not(target_family = "wasm")) => (
        parking_lot::Mutex<T>,
        fn(value) parking_lot::Mutex::new(value),
        |cell, work| work(&mut cell.lock())
    )
    else => (
        anysem_core::Mutex<T>,
        fn(value) anysem_core::Mutex::new(value),
        |cell, work| loop {
            match cell.try_lock() {
                Ok(mut guard) => break work(&mut guard),
                Err(_) => core::hint::spin_loop(),
            }
        }
    )
}
