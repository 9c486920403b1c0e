//! Boilerplate that many types share.

/// Makes a constructor `const`, except under loom, whose types cannot be.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(all(loom, feature = "loom")))]
        $(#[$attribute])* $visibility const fn $($rest)*

        #[cfg(all(loom, feature = "loom"))]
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
