//! Programs that would be unsound if a guard's variance or bounds let them compile.
//!
//! Each has a twin that does compile, and differs only in the unsound part. So a typo cannot pass.

/// Makes two doc tests of the program in `$line`s: with `$sound` in front, and with `$unsound`.
macro_rules! twins {
    ($name:ident, $sound:expr, $unsound:expr, $($line:expr),+) => {
        #[doc = concat!("```\n", program!($sound, $($line),+), "```")]
        #[doc = concat!("```compile_fail\n", program!($unsound, $($line),+), "```")]
        mod $name {}
    };
}

macro_rules! program {
    ($($line:expr),+) => {
        concat!(
            "use {anysem_core::*, std::{marker::PhantomData, sync::Arc}};\n",
            "/// Contravariant: a `Part<'a>` is also a `Part<'static>`.\n",
            "struct Part<'a>(u8, PhantomData<fn(&'a ())>);\n",
            "let (mutex, lock) = (Arc::new(Mutex::new(0)), Arc::new(RwLock::new(0)));\n",
            $($line, "\n"),+
        )
    };
}

/// `$guard` is mapped to a local by `$map`, and used after that local has gone. `$next` is the type
/// of the mapped guard, and `$part` what the closure returns.
macro_rules! no_dangling_part {
    ($name:ident, $guard:expr, $map:expr, $part:expr, $unwrap:expr, $next:expr) => {
        mod $name {
            use_after_scope!(by_coercion, $guard, $map, $part, $unwrap, "mapped");
            use_after_scope!(
                by_mapping_again,
                $guard,
                $map,
                $part,
                $unwrap,
                concat!(
                    $next,
                    "::map(mapped, |part| match part { Part(byte, _) => byte })"
                )
            );
        }
    };
}

macro_rules! use_after_scope {
    ($name:ident, $guard:expr, $map:expr, $part:expr, $unwrap:expr, $escape:expr) => {
        twins!(
            $name,
            "macro_rules! place { ($local:ident) => { Box::leak(Box::new($local)) } }",
            "macro_rules! place { ($local:ident) => { &mut $local } }",
            "fn lend<'a>(part: &'a mut Part<'a>) -> &'a mut Part<'a> { part }",
            "let escaped = {",
            "    let mut local = Part(1, PhantomData);",
            "    let part = lend(place!(local));",
            concat!(
                "let mapped = ",
                $map,
                "(",
                $guard,
                ", move |_| ",
                $part,
                ")",
                $unwrap,
                ";"
            ),
            $escape,
            "};",
            "let _used = &*escaped;"
        );
    };
}

/// For each guard: how to get one, and each pair of its calls that map, with what they return.
macro_rules! maps {
    ($($module:ident: $type:ident = $guard:literal, $($map:ident $try_map:ident -> $next:ident),+;)+) => {$(
        mod $module {$(
            no_dangling_part!(
                $map, $guard, concat!(stringify!($type), "::", stringify!($map)),
                "{ part }", "", stringify!($next)
            );
            no_dangling_part!(
                $try_map, $guard, concat!(stringify!($type), "::", stringify!($try_map)),
                "Some({ part })", ".ok().unwrap()", stringify!($next)
            );
        )+}
    )+};
}

maps! {
    mutex: MutexGuard = "mutex.try_lock().unwrap()", map try_map -> MappedMutexGuard;
    mapped_mutex: MappedMutexGuard = "MutexGuard::map(mutex.try_lock().unwrap(), |it| it)",
        map try_map -> MappedMutexGuard;
    owned_mutex: OwnedMutexGuard = "mutex.try_lock_owned().unwrap()",
        map try_map -> OwnedMappedMutexGuard;
    owned_mapped_mutex: OwnedMappedMutexGuard =
        "OwnedMutexGuard::map(mutex.try_lock_owned().unwrap(), |it| it)",
        map try_map -> OwnedMappedMutexGuard;
    read: RwLockReadGuard = "lock.try_read().unwrap()", map try_map -> RwLockReadGuard;
    owned_read: OwnedRwLockReadGuard = "lock.try_read_owned().unwrap()",
        map try_map -> OwnedRwLockReadGuard;
    write: RwLockWriteGuard = "lock.try_write().unwrap()",
        map try_map -> RwLockMappedWriteGuard,
        downgrade_map try_downgrade_map -> RwLockReadGuard;
    mapped_write: RwLockMappedWriteGuard = "RwLockWriteGuard::into_mapped(lock.try_write().unwrap())",
        map try_map -> RwLockMappedWriteGuard;
    owned_write: OwnedRwLockWriteGuard = "lock.try_write_owned().unwrap()",
        map try_map -> OwnedRwLockMappedWriteGuard,
        downgrade_map try_downgrade_map -> OwnedRwLockReadGuard;
    owned_mapped_write: OwnedRwLockMappedWriteGuard =
        "OwnedRwLockWriteGuard::into_mapped(lock.try_write_owned().unwrap())",
        map try_map -> OwnedRwLockMappedWriteGuard;
}

/// A guard that can write, or that leads to its lock, takes a reference that is too short for the
/// lock's value `T`.
macro_rules! invariant {
    ($($name:ident: $guard:literal;)+) => {$(
        twins!(
            $name,
            "type Short<'a> = &'static str;",
            "type Short<'a> = &'a str;",
            concat!("type Guard<'a, T> = ", $guard, ";"),
            "fn shorten<'a>(guard: Guard<'a, &'static str>) -> Guard<'a, Short<'a>> { guard }"
        );
    )+};
}

mod shortened {
    invariant! {
        mutex: "MutexGuard<'a, T>";
        mapped_mutex: "MappedMutexGuard<'a, T>";
        owned_mutex: "OwnedMutexGuard<T>";
        owned_mapped_mutex: "OwnedMappedMutexGuard<T, u8>";
        owned_mapped_mutex_part: "OwnedMappedMutexGuard<u8, T>";
        owned_read: "OwnedRwLockReadGuard<T, u8>";
        write: "RwLockWriteGuard<'a, T>";
        mapped_write: "RwLockMappedWriteGuard<'a, T>";
        owned_write: "OwnedRwLockWriteGuard<T>";
        owned_mapped_write: "OwnedRwLockMappedWriteGuard<T, u8>";
        owned_mapped_write_part: "OwnedRwLockMappedWriteGuard<u8, T>";
    }
}

twins!(
    a_reference_outlives_its_guard,
    "macro_rules! keep { ($value:expr) => { $value } }",
    "macro_rules! keep { ($value:expr) => { &$value } }",
    "let guard = lock.try_read().unwrap();",
    "let value = keep!(*guard);",
    "drop(guard);",
    "println!(\"{value}\");"
);

twins!(
    a_reader_writes,
    "let take = RwLock::try_write;",
    "let take = RwLock::try_read;",
    "*take(&*lock).unwrap() = 2;"
);
