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
        cfg_engine! {
            any(
                feature = "interrupt-safe",
                all(not(feature = "std"), any(target_os = "none", feature = "critical-section"))
            ),
            { $($masked)* } { $($threads)* }
        }
    };
    ($is_masked:meta, { $($masked:item)* } { $($threads:item)* }) => {
        $(#[cfg($is_masked)] $masked)*
        $(#[cfg(not($is_masked))] $threads)*
    };
}
