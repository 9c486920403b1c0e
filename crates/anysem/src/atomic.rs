//! The atomics that loom must see.

#[cfg(not(all(loom, feature = "loom")))]
pub(crate) use core::sync::atomic::AtomicUsize;

#[cfg(all(loom, feature = "loom"))]
pub(crate) use anysem_core::loom_atomic::AtomicUsize;
