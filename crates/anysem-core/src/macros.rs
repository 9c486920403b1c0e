//! Conditions that many items share.

/// Keeps its items only where there is an `Arc`: with an allocator and compare-and-swap.
macro_rules! cfg_arc {
    ($($item:item)*) => {
        $(#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))] $item)*
    };
}
