//! A copy of `PoolState::demand`, so that a map can check it between items without the lock.

cfg_arc! {
    use core::sync::atomic::Ordering::Relaxed;

    use crate::atomic::AtomicUsize;

    /// `Relaxed`: it publishes nothing else.
    pub(super) struct Demand(AtomicUsize);

    impl Demand {
        const_unless_loom! {
            pub(super) const fn new() -> Self {
                Self(AtomicUsize::new(0))
            }
        }

        #[inline]
        pub(super) fn set(&self, demand: usize) {
            self.0.store(demand, Relaxed);
        }

        #[inline]
        pub(super) fn get(&self) -> usize {
            self.0.load(Relaxed)
        }
    }
}

cfg_not_arc! {
    /// There are no maps to read it, and some chips have no atomics.
    pub(super) struct Demand;

    impl Demand {
        pub(super) const fn new() -> Self {
            Self
        }

        #[inline]
        pub(super) fn set(&self, _demand: usize) {}
    }
}
