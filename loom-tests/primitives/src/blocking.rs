//! loom's lock and its way to sleep, which report each step to `turns.rs`.

use std::convert::Infallible;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::trace;
use crate::turns::{self, Object};

/// As loom's.
#[derive(Debug)]
pub struct Mutex<T> {
    real: loom::sync::Mutex<T>,
    /// Stands for the value in a trace.
    times_locked: AtomicUsize,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Self {
            real: loom::sync::Mutex::new(value),
            times_locked: AtomicUsize::new(0),
        }
    }

    /// Blocks until it has the lock.
    pub fn lock(&self) -> Result<MutexGuard<'_, T>, Infallible> {
        let lock = Object::of(self);
        let real = turns::change(lock, || self.real.lock().unwrap());
        trace::read(self.times_locked.fetch_add(1, Relaxed));
        Ok(MutexGuard { real, lock })
    }
}

/// As loom's.
#[derive(Debug)]
pub struct MutexGuard<'a, T> {
    real: loom::sync::MutexGuard<'a, T>,
    lock: Object,
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.real
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.real
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        turns::wake_for(self.lock);
    }
}

/// As loom's. Its steps name no object, since a wait can end with no `notify`.
#[derive(Debug, Default)]
pub struct Notify(loom::sync::Notify);

impl Notify {
    /// One that has not been notified.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the current wait, or else the next.
    pub fn notify(&self) {
        turns::step(None, || self.0.notify());
    }

    /// Blocks until it is notified, or returns spuriously.
    pub fn wait(&self) {
        turns::wait(|| self.0.wait());
    }
}
