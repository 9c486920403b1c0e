//! The public semaphore.

use core::fmt;

#[cfg(any(feature = "std", doc))]
use crate::AcquireError;
use crate::engine::{Engine, MAX_PERMITS};
use crate::permit::Handle;
use crate::request::Terms;
use crate::sync::const_unless_loom;
use crate::{Acquire, Request, SemaphorePermit, TryAcquireError};

/// A fair async semaphore: it lets so many in, and puts the rest to sleep.
///
/// It works on any executor, on several at once, from blocking threads and from interrupts. It
/// never allocates, and any number may wait.
///
/// ```
/// # futures_executor::block_on(async {
/// # use anysem_core::Semaphore;
/// let memory = Semaphore::new(10);
///
/// let small = memory.acquire().await?;
/// let large = memory.request(8).priority(1).acquire().await?;
/// assert!(memory.try_acquire_many(2).is_err());
///
/// drop((small, large));
/// assert_eq!(memory.available_permits(), 10);
/// # Ok::<(), anysem_core::AcquireError>(()) }).unwrap();
/// ```
///
/// # Fairness
///
/// Higher priority goes first, and within a priority whoever was first polled. Nobody passes a
/// waiter of the same or higher priority, even if its own smaller request would fit.
///
/// # Waiting for other threads
///
/// The counter is lock-free. The waiter list takes arrivals and releases without blocking anyone,
/// but a hand-off is late while the thread doing it is descheduled. Two calls may wait for that
/// thread, because a waiter's memory is its future's: dropping a queued acquire, and polling it
/// with a different waker. They park with `std`, and spin without it and on wasm. On bare metal, or
/// with the feature `interrupt-safe`, short critical sections guard the list instead, and nothing
/// else waits.
///
/// - **Interrupts and signal handlers** need `interrupt-safe` (bare metal has it without asking)
///   and a critical section that masks them. Otherwise, dropping or polling a queued acquire in a
///   handler can wait for ever for the code that it interrupted. Releasing, adding, closing and
///   `try_acquire` never wait, but they run wakers, which must be safe to call from the handler.
/// - **Real-time threads** get no priority inheritance. An urgent thread in one of those two calls
///   waits for as long as the list's holder is kept off the CPU. If it spins on the holder's core,
///   that is for ever. Use `interrupt-safe` with your RTOS's critical section.
/// - **On wasm** the `blocking_*` calls are for worker threads. One that has to wait traps on a
///   browser's main thread, and never returns in a module without threads.
///
/// # Coming from tokio
///
/// Every method of `tokio::sync::Semaphore` is here and behaves the same, except that:
///
/// - `new` is `const`, and the futures have names;
/// - the `blocking_*` calls cannot tell that they are on a runtime's thread;
/// - a free permit never makes the task yield (`anysem-tokio` has an acquire that does);
/// - [`MAX_PERMITS`](Self::MAX_PERMITS) is lower.
pub struct Semaphore(Engine);

impl Handle for &Semaphore {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.0
    }
}

cfg_arc! {
    impl Handle for alloc::sync::Arc<Semaphore> {
        #[inline]
        fn engine(&self) -> &Engine {
            &self.0
        }
    }
}

impl Semaphore {
    /// The most permits that can be free, owed or requested: `usize::MAX >> 6`.
    ///
    /// | Pointer width | `MAX_PERMITS` | tokio's |
    /// | --- | --- | --- |
    /// | 16 bits | 1,023 | |
    /// | 32 bits | 67,108,863 (2²⁶ − 1) | 2²⁹ − 1 |
    /// | 64 bits | 2⁵⁸ − 1 | 2⁶¹ − 1 |
    ///
    /// So on a 32-bit target, wasm32 included, `Semaphore::new(64 << 20)` panics. To budget that
    /// much memory, let a permit stand for a KiB.
    pub const MAX_PERMITS: usize = MAX_PERMITS;

    const_unless_loom! {
        /// Makes a semaphore with `permits` free.
        ///
        /// # Panics
        ///
        /// If `permits` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
        #[track_caller]
        pub const fn new(permits: usize) -> Self {
            Self(Engine::new(permits))
        }
    }

    const_unless_loom! {
        /// The same as [`new`](Self::new), under tokio's name, panic included.
        #[track_caller]
        pub const fn const_new(permits: usize) -> Self {
            Self::new(permits)
        }
    }

    /// Waits for one permit.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes on any permit it was granted.
    #[inline]
    pub fn acquire(&self) -> Acquire<'_> {
        self.request(1).acquire()
    }

    /// Waits for `n` permits, and takes them all at once. Otherwise like
    /// [`acquire`](Self::acquire).
    ///
    /// A request for none succeeds at once. One for more than exist waits until more are added,
    /// and holds up those behind it.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn acquire_many(&self, n: u32) -> Acquire<'_> {
        self.request(widen(n)).acquire()
    }

    /// Takes one permit if it is free now.
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    #[inline]
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.request(1).try_acquire()
    }

    /// Takes `n` permits if they are all free now. Otherwise like
    /// [`try_acquire`](Self::try_acquire).
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn try_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.request(widen(n)).try_acquire()
    }

    /// Blocks this thread until it has a permit. It waits in the same line as tasks do.
    ///
    /// Called from a task, it stalls that executor thread, and may deadlock.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    #[cfg(feature = "std")]
    pub fn blocking_acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.request(1).blocking_acquire()
    }

    /// Blocks this thread until it has `n` permits. Otherwise like
    /// [`blocking_acquire`](Self::blocking_acquire).
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn blocking_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.request(widen(n)).blocking_acquire()
    }

    /// Starts a request for `n` permits, which can be given a priority.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn request(&self, n: usize) -> Request<'_> {
        Request {
            semaphore: self,
            terms: Terms::new(n),
        }
    }

    /// Adds `n` permits. They repay any debt first, then serve waiters.
    ///
    /// # Panics
    ///
    /// If the semaphore would hold more than [`MAX_PERMITS`](Self::MAX_PERMITS), before serving
    /// anyone. None are added then.
    #[inline]
    #[track_caller]
    pub fn add_permits(&self, n: usize) {
        self.0.add(n);
    }

    /// Adds up to `n` permits, but never past `max` free ones, and returns how many it added.
    ///
    /// It suits a producer, such as an interrupt, whose signals nobody may be consuming. Permits
    /// that repay debt or go to waiters are not free, so they do not count against `max`. Only
    /// while another thread is in the middle of a call may those bound for waiters count too.
    ///
    /// ```
    /// # use anysem_core::Semaphore;
    /// let samples = Semaphore::new(7);
    /// assert_eq!(samples.add_permits_up_to(3, 8), 1);
    /// assert_eq!(samples.available_permits(), 8);
    /// ```
    pub fn add_permits_up_to(&self, n: usize, max: usize) -> usize {
        self.0.add_up_to(n, max)
    }

    /// Removes up to `n` of the [available permits](Self::available_permits), and returns how many.
    pub fn forget_permits(&self, n: usize) -> usize {
        self.0.word.forget(n)
    }

    /// Removes exactly `n` permits: those that are free now, and the rest as they come back.
    /// Nothing is granted until that debt is repaid.
    ///
    /// ```
    /// # use anysem_core::Semaphore;
    /// let workers = Semaphore::new(4);
    /// let busy = workers.try_acquire_many(3).unwrap();
    /// workers.reduce_permits(2); // takes one, owes one
    /// drop(busy);
    /// assert_eq!(workers.available_permits(), 2);
    /// ```
    ///
    /// # Panics
    ///
    /// If more than [`MAX_PERMITS`](Self::MAX_PERMITS) would be owed. None are removed then.
    #[track_caller]
    pub fn reduce_permits(&self, n: usize) {
        assert!(
            self.0.word.reduce(n),
            "a semaphore cannot owe more than MAX_PERMITS permits"
        );
    }

    /// How many permits are free: 0 while someone is queued or debt is owed. Closing does not
    /// zero it.
    #[inline]
    pub fn available_permits(&self) -> usize {
        self.0.word.available()
    }

    /// How many acquires are waiting. Exact when no other call is in progress.
    #[inline]
    pub fn queued(&self) -> usize {
        self.0.queued()
    }

    /// Makes every unfinished and future acquire fail with [`AcquireError`], and wakes the waiters.
    /// Permits already handed out stay valid.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.word.is_closed()
    }
}

/// On a 16-bit target, a count that does not fit must stay too large rather than wrap.
#[inline]
pub(crate) fn widen(n: u32) -> usize {
    usize::try_from(n).unwrap_or(usize::MAX)
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = self.0.snapshot();
        let mut semaphore = f.debug_struct("Semaphore");
        semaphore.field("permits", &self.available_permits());
        if now.count < 0 {
            semaphore.field("debt", &now.count.unsigned_abs());
        }
        semaphore.field("queued", &now.queued);
        if let Some(weight) = now.head_weight {
            semaphore.field("head_wants", &weight);
            semaphore.field("head_has", &now.count.max(0));
        }
        semaphore.field("closed", &self.is_closed()).finish()
    }
}
