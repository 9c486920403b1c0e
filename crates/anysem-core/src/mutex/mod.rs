//! A mutex: a value behind a semaphore of one permit.

pub(crate) mod mapped;
cfg_arc! {
    pub(crate) mod owned;
}

use core::cell::UnsafeCell;
use core::fmt;

use crate::TryLockError;
use crate::acquire::{Acquiring, lock_future};
use crate::diagnostics::Kind;
use crate::engine::Engine;
use crate::guard::{Lockable, WriteGuard, guard_traits, never_closed};
use crate::permit::Permit;
use crate::sync::const_unless_loom;
use mapped::MappedMutexGuard;

/// A fair async mutex, whose guard may be held across `.await`. A panic does not poison it.
///
/// Like [`Semaphore`](crate::Semaphore), it works on any executor, never allocates, and on bare
/// metal may be used from interrupts. It has every method of `tokio::sync::Mutex`, with
/// [a few differences](crate::Semaphore#coming-from-tokio): above all, a free lock never yields.
///
/// # Fairness
///
/// The lock goes to waiters in the order in which they were first polled, unless one has a
/// higher [`priority`](Lock::priority).
///
/// # Example: keep the lines of a message together
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::Mutex;
///
/// static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());
///
/// async fn record(name: &str, job: impl Future<Output = u32>) {
///     let mut log = LOG.lock().await;
///     log.push(format!("{name} started"));
///     let result = job.await; // nobody else writes meanwhile
///     log.push(format!("{name} gave {result}"));
/// }
///
/// futures_executor::block_on(record("sum", async { 1 + 2 }));
/// assert_eq!(*LOG.try_lock()?, ["sum started", "sum gave 3"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Mutex<T: ?Sized> {
    /// One permit, never added to or closed. Whoever has it has `value`.
    engine: Engine,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, and a release publishes its writes to the next.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T: ?Sized> Lockable for Mutex<T> {
    type Value = T;

    #[inline]
    fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    fn value(&self) -> &UnsafeCell<T> {
        &self.value
    }
}

impl<T> Mutex<T> {
    const_unless_loom! {
        /// Makes an unlocked mutex.
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub const fn new(value: T) -> Self {
            let mut engine = Engine::new(1);
            engine.resource.set_kind(Kind::Mutex);
            Self { engine, value: UnsafeCell::new(value) }
        }
    }

    const_unless_loom! {
        /// The same as [`new`](Self::new), under tokio's name.
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub const fn const_new(value: T) -> Self {
            Self::new(value)
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. A task that already holds it waits for ever.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes the lock on if it was granted.
    ///
    /// # Example: count a visit
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let visits = anysem::Mutex::new(0);
    /// *visits.lock().await += 1;
    /// assert_eq!(visits.into_inner(), 1);
    /// # });
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn lock(&self) -> Lock<'_, T> {
        Lock(Acquiring::new(self, 1, 0))
    }

    /// Takes the lock if it is free now.
    ///
    /// # Errors
    ///
    /// If it is held, or promised to a waiter.
    ///
    /// # Example: skip a refresh that is already under way
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let refreshing = anysem::Mutex::new(());
    /// let first = refreshing.try_lock();
    /// assert!(first.is_ok());
    /// assert!(refreshing.try_lock().is_err());
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>, TryLockError> {
        let permit = Permit::try_acquire(self, 1).map_err(|_| TryLockError::MUTEX)?;
        Ok(MutexGuard::new(permit))
    }

    /// Blocks this thread until it has the lock. It waits in the same line as tasks do.
    ///
    /// Called from a task, it stalls that executor thread, and may deadlock.
    ///
    /// # Example: lock from a plain thread
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let total = anysem::Mutex::new(0);
    /// std::thread::scope(|scope| {
    ///     scope.spawn(|| *total.blocking_lock() += 1);
    ///     futures_executor::block_on(async { *total.lock().await += 2 });
    /// });
    /// assert_eq!(total.into_inner(), 3);
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_lock(&self) -> MutexGuard<'_, T> {
        MutexGuard::new(never_closed(self.lock().0.block()))
    }

    /// The value, which needs no lock while the mutex is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Default> Default for Mutex<T> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// Never waits. Shows the value if the mutex is free, and how many wait if any do.
impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut mutex = f.debug_struct("Mutex");
        match self.try_lock() {
            Ok(guard) => mutex.field("value", &guard),
            Err(_) => mutex.field("value", &format_args!("<locked>")),
        };
        if let queued @ 1.. = self.engine.queued() {
            mutex.field("queued", &queued);
        }
        mutex.finish()
    }
}

#[cfg(feature = "defmt")]
impl<T: ?Sized + defmt::Format> defmt::Format for Mutex<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let queued = self.engine.queued();
        match self.try_lock() {
            Ok(value) => defmt::write!(
                f,
                "Mutex {{ value: {}, queued: {=usize} }}",
                &*value,
                queued
            ),
            Err(_) => defmt::write!(f, "Mutex {{ value: <locked>, queued: {=usize} }}", queued),
        }
    }
}

/// The future of [`Mutex::lock`]. It joins the queue when first polled.
///
/// # Example: let an urgent task go first
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let bus = anysem::Mutex::new(Vec::new());
/// let busy = bus.lock().await;
/// futures_util::future::join3(
///     async { bus.lock().await.push("log") },
///     async { bus.lock().priority(5).await.push("motor") },
///     async { drop(busy) },
/// )
/// .await;
/// assert_eq!(bus.into_inner(), ["motor", "log"]);
/// # });
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct Lock<'a, T: ?Sized>(Acquiring<&'a Mutex<T>>);

lock_future!(
    ['a, T: ?Sized] Lock<'a, T> => MutexGuard<'a, T>,
    |result| MutexGuard::new(never_closed(result))
);

/// Access to the value of a borrowed [`Mutex`]. Dropping this unlocks it.
///
/// Sharing the guard shares the value, so it is `Sync` only if the value is:
///
/// ```compile_fail,E0277
/// # use anysem_core as anysem;
/// let mutex = anysem::Mutex::new(std::cell::Cell::new(0_u8));
/// let guard = mutex.try_lock().unwrap();
/// std::thread::scope(|scope| {
///     scope.spawn(|| guard.set(1));
/// });
/// ```
///
/// # Example: unlock before slow work
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let inbox = anysem::Mutex::new(vec!["hello"]);
/// let mut guard = inbox.lock().await;
/// let message = guard.pop();
/// drop(guard); // others may go on while this task deals with the message
/// assert_eq!(message, Some("hello"));
/// # });
/// ```
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized>(WriteGuard<&'a Mutex<T>, T>);

guard_traits!([T] MutexGuard<'_, T> => mut T);

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline]
    fn new(permit: Permit<&'a Mutex<T>>) -> Self {
        // SAFETY: this module asks only for one permit, which is all that a mutex has.
        Self(unsafe { WriteGuard::new(permit) })
    }

    /// Narrows the guard to a part of the value. [`MappedMutexGuard`] has an example.
    ///
    /// Call it as `MutexGuard::map(guard, f)`: a method would hide the value's own `map`.
    #[inline]
    pub fn map<U: ?Sized, F>(this: Self, f: F) -> MappedMutexGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        MappedMutexGuard(this.0.map(f).erase())
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    ///
    /// # Example: change the first item, if there is one
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// use anysem::{Mutex, MutexGuard};
    ///
    /// let scores = Mutex::new(Vec::new());
    /// match MutexGuard::try_map(scores.lock().await, |all| all.first_mut()) {
    ///     Ok(mut first) => *first += 1,
    ///     Err(mut all) => all.push(1),
    /// }
    /// assert_eq!(*scores.lock().await, [1]);
    /// # });
    /// ```
    #[inline]
    pub fn try_map<U: ?Sized, F>(this: Self, f: F) -> Result<MappedMutexGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        let part = this.0.try_map(f).map_err(Self)?;
        Ok(MappedMutexGuard(part.erase()))
    }

    /// The mutex that this guard locks.
    #[inline]
    pub fn mutex(this: &Self) -> &'a Mutex<T> {
        this.0.handle()
    }
}
