//! Conditions that many items share.

/// Keeps its items only where there is an `Arc`: with an allocator and compare-and-swap.
macro_rules! cfg_arc {
    ($($item:item)*) => {
        $(#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))] $item)*
    };
}

/// Keeps the first items where the list is guarded by a critical section, and the others where
/// threads take turns to own it.
macro_rules! cfg_engine {
    (masked { $($masked:item)* } threads { $($threads:item)* }) => {
        $(#[cfg(any(feature = "interrupt-safe", target_os = "none"))] $masked)*
        $(#[cfg(not(any(feature = "interrupt-safe", target_os = "none")))] $threads)*
    };
}
