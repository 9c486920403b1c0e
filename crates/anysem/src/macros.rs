//! Boilerplate that many types share.

/// Keeps its items only where there is an `Arc`: with an allocator and compare-and-swap.
macro_rules! cfg_arc {
    ($($item:item)*) => {
        $(#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))] $item)*
    };
}

/// Keeps its items only where `cfg_arc!` does not.
macro_rules! cfg_not_arc {
    ($($item:item)*) => {
        $(#[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))] $item)*
    };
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

/// `Debug` that prints only the type's name, for types that hold closures and futures.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:tt),+>)?) => {
        impl$(<$($parameter),+>)? core::fmt::Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
