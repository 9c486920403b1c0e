//! loom's atomics, which report each step to `turns.rs`.

use std::ops::{BitAnd, BitOr};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{self, Relaxed};

use crate::trace;
use crate::turns::{self, Object};

/// How many writes to an atomic loom keeps for loads to read.
const KEPT: usize = 7;

/// What has been done to one atomic.
#[derive(Debug)]
struct History {
    /// The bits of each value, oldest first.
    written: Mutex<Vec<usize>>,
    loads: loom::sync::atomic::AtomicUsize,
}

impl History {
    fn new(value: usize) -> Self {
        Self {
            written: Mutex::new(vec![value]),
            loads: loom::sync::atomic::AtomicUsize::new(0),
        }
    }

    fn change<T>(&self, operation: impl FnOnce() -> T) -> T {
        turns::change(Object::of(self), operation)
    }

    fn record(&self, value: usize) {
        self.written.lock().unwrap().push(value);
    }

    fn load<T: Copy>(&self, bits: fn(T) -> usize, operation: impl FnOnce() -> T) -> T {
        let known = self.written.lock().unwrap().len();
        let was_racing = turns::is_racing();
        let value = turns::step(Some(Object::of(self)), operation);
        trace::read(bits(value));
        if !was_racing {
            return value;
        }
        self.conflict_with_other_loads();

        let written = self.written.lock().unwrap();
        // It let the other thread go first, and then read none of its writes.
        if turns::was_overtaken() && !written[known..].contains(&bits(value)) {
            turns::skip_the_rest();
        }
        // This load cannot be put off: after one more write, loom would not offer its value.
        if turns::has_waited() || written.iter().nth_back(KEPT - 1) == Some(&bits(value)) {
            turns::wake_for(Object::of(self));
        }
        value
    }

    /// loom reorders a write only against the last access, so a thread's own load hides the other's.
    /// This update, which orders nothing, makes loom try a switch before the other's load too.
    fn conflict_with_other_loads(&self) {
        loom::stop_exploring();
        self.loads.fetch_add(1, Relaxed);
        loom::explore();
    }
}

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty $(, $method:ident: $combine:ident)*) => {
        /// As loom's.
        #[derive(Debug)]
        pub struct $name $(<$pointee>)? {
            real: loom::sync::atomic::$name $(<$pointee>)?,
            history: History,
        }

        #[allow(missing_docs, reason = "these are loom's methods")]
        impl $(<$pointee>)? $name $(<$pointee>)? {
            pub fn new(value: $value) -> Self {
                let real = loom::sync::atomic::$name::new(value);
                Self { real, history: History::new(value as usize) }
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.history.load(|value| value as usize, || self.real.load(order))
            }

            pub fn store(&self, new: $value, order: Ordering) {
                self.history.change(|| self.real.store(new, order));
                self.history.record(new as usize);
            }

            pub fn swap(&self, new: $value, order: Ordering) -> $value {
                let old = self.history.change(|| self.real.swap(new, order));
                trace::read(old as usize);
                self.history.record(new as usize);
                old
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                // One that fails is a change too: loom lets it read only the latest value.
                self.history
                    .change(|| self.real.compare_exchange(old, new, success, failure))
                    .inspect(|_| self.history.record(new as usize))
                    .inspect(|&current| trace::read(current as usize))
                    .inspect_err(|&current| trace::read(current as usize))
            }

            pub fn compare_exchange_weak(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.compare_exchange(old, new, success, failure)
            }

            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                loop {
                    match self.compare_exchange(old, change(old).ok_or(old)?, success, failure) {
                        Ok(_) => return Ok(old),
                        Err(current) => old = current,
                    }
                }
            }

            $(pub fn $method(&self, operand: $value, order: Ordering) -> $value {
                let old = self.history.change(|| self.real.$method(operand, order));
                trace::read(old as usize);
                self.history.record(old.$combine(operand) as usize);
                old
            })*
        }
    };
}

atomic!(AtomicU8, u8);
atomic!(AtomicPtr<T>, *mut T);
atomic!(
    AtomicUsize, usize,
    fetch_add: wrapping_add, fetch_sub: wrapping_sub, fetch_or: bitor
);
atomic!(
    AtomicIsize, isize,
    fetch_add: wrapping_add, fetch_sub: wrapping_sub, fetch_or: bitor, fetch_and: bitand
);
