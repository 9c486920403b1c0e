//! The public semaphore.

use core::fmt;

#[cfg(any(feature = "std", doc))]
use crate::AcquireError;
use crate::diagnostics::Kind;
use crate::engine::{Engine, MAX_PERMITS};
use crate::permit::Handle;
use crate::request::Options;
use crate::sync::const_unless_loom;
use crate::{Acquire, Request, SemaphorePermit, TryAcquireError};

/// A fair async semaphore: it hands out a limited number of permits, and makes the rest wait.
///
/// It works on any executor, on several at once, from blocking threads and from interrupts. It
/// never allocates, and any number may wait.
///
/// # Example: limit how many run at a time
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{AcquireError, Semaphore};
///
/// static UPLOADS: Semaphore = Semaphore::new(3);
///
/// async fn upload(file: &str) -> Result<usize, AcquireError> {
///     let _permit = UPLOADS.acquire().await?; // `let _ =` would give it back at once
///     Ok(file.len()) // at most three calls are here at a time
/// }
///
/// assert_eq!(futures_executor::block_on(upload("a.txt")), Ok(5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Example: share a budget of memory
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let megabytes = anysem::Semaphore::new(10);
///
/// let small = megabytes.acquire().await?;
/// let large = megabytes.request(8).priority(1).acquire().await?;
/// assert!(megabytes.try_acquire_many(2).is_err());
///
/// drop((small, large));
/// assert_eq!(megabytes.available_permits(), 10);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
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
/// with the feature `critical-section`, short critical sections guard the list instead, and nothing
/// else waits.
///
/// - **Interrupts and signal handlers** need `critical-section` (bare metal has it without asking)
///   and a critical section that masks them. Otherwise, dropping or polling a queued acquire in a
///   handler can wait for ever for the code that it interrupted. Releasing, adding, closing and
///   `try_acquire` never wait, but they run wakers, which must be safe to call from the handler.
/// - **Real-time threads** get no priority inheritance. An urgent thread in one of those two calls
///   waits for as long as the list's holder is kept off the CPU. If it spins on the holder's core,
///   that is for ever. Use `critical-section` with your RTOS's implementation.
/// - **On wasm** the `blocking_*` calls are for worker threads. One that has to wait traps on a
///   browser's main thread, and never returns in a module without threads.
///
/// # When it hangs
///
/// `Debug` shows any debt, and what the first waiter lacks. In a build with
/// `--cfg anysem_diagnostics`, `anysem::diagnostics::report()` lists every holder and waiter.
///
/// # Coming from tokio
///
#[doc = include_str!("../from-tokio.md")]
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
        ///
        /// # Example: make one in a `static`, or share one in an `Arc`
        ///
        /// ```
        /// # use anysem_core as anysem;
        /// use anysem::Semaphore;
        ///
        /// static DOWNLOADS: Semaphore = Semaphore::new(4);
        ///
        /// let uploads = std::sync::Arc::new(Semaphore::new(2));
        /// assert_eq!(DOWNLOADS.available_permits() + uploads.available_permits(), 6);
        /// ```
        #[track_caller]
        pub const fn new(permits: usize) -> Self {
            Self(Engine::new(permits))
        }
    }

    const_unless_loom! {
        /// The same as [`new`](Self::new), under tokio's name.
        ///
        /// # Panics
        ///
        /// If `permits` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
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
    ///
    /// # Example: hold a permit for the length of a block
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let connections = anysem::Semaphore::new(2);
    /// {
    ///     let _permit = connections.acquire().await?;
    ///     assert_eq!(connections.available_permits(), 1);
    /// }
    /// assert_eq!(connections.available_permits(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self) -> Acquire<'_> {
        self.request(1).acquire()
    }

    /// Waits for `n` permits, and takes them all at once.
    ///
    /// A request for none succeeds at once. One for more than exist waits until more are added,
    /// and holds up those behind it.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes on any permits it was granted.
    ///
    /// # Example: wait until all work has finished
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let workers = anysem::Semaphore::new(4);
    /// let everyone = workers.acquire_many(4).await?;
    /// assert_eq!(everyone.num_permits(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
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
    ///
    /// # Example: refuse a request when busy
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use anysem::{Semaphore, TryAcquireError};
    ///
    /// let requests = Semaphore::new(1);
    /// let _first = requests.try_acquire()?;
    /// assert_eq!(requests.try_acquire().unwrap_err(), TryAcquireError::NoPermits);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.request(1).try_acquire()
    }

    /// Takes `n` permits if they are all free now.
    ///
    /// # Errors
    ///
    /// If permits are short, someone is queued, or the semaphore is closed; never otherwise.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Example: take all or nothing
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let buffers = anysem::Semaphore::new(3);
    /// assert!(buffers.try_acquire_many(4).is_err());
    /// assert_eq!(buffers.try_acquire_many(3)?.num_permits(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
    ///
    /// # Example: share a limit with plain threads
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// static DISK: anysem::Semaphore = anysem::Semaphore::new(2);
    ///
    /// let worker = std::thread::spawn(|| {
    ///     let permit = DISK.blocking_acquire().unwrap();
    ///     permit.num_permits()
    /// });
    /// assert_eq!(worker.join().unwrap(), 1);
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.request(1).blocking_acquire()
    }

    /// Like [`blocking_acquire`](Self::blocking_acquire), for `n` permits at once.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Example: wait on the main thread for the workers
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let workers = anysem::Semaphore::new(4);
    /// std::thread::scope(|scope| {
    ///     let permit = workers.blocking_acquire().unwrap();
    ///     scope.spawn(move || drop(permit));
    ///     let everyone = workers.blocking_acquire_many(4).unwrap();
    ///     assert_eq!(everyone.num_permits(), 4);
    /// });
    /// ```
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn blocking_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.request(widen(n)).blocking_acquire()
    }

    /// Like [`blocking_acquire`](Self::blocking_acquire), but waits for at most `limit`. A free
    /// permit is taken even if `limit` is zero.
    ///
    /// For several permits or a priority, use [`Request::blocking_acquire_timeout`].
    ///
    /// # Errors
    ///
    /// If the time runs out or the semaphore is closed. It then holds no permit and no place in line.
    ///
    /// # Example: give up on a busy resource
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use anysem::{AcquireTimeoutError, Semaphore};
    /// use std::time::Duration;
    ///
    /// let printer = Semaphore::new(1);
    /// let _busy = printer.try_acquire()?;
    /// let second = printer.blocking_acquire_timeout(Duration::from_millis(10));
    /// assert_eq!(second.unwrap_err(), AcquireTimeoutError::TimedOut);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "std")]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire_timeout(
        &self,
        limit: core::time::Duration,
    ) -> Result<SemaphorePermit<'_>, crate::AcquireTimeoutError> {
        self.request(1).blocking_acquire_timeout(limit)
    }

    /// Starts a request for `n` permits, which can be given a priority. [`Request`] has an example.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn request(&self, n: usize) -> Request<'_> {
        Request {
            semaphore: self,
            options: Options::new(n),
        }
    }

    /// Adds `n` permits. They repay any debt first, then serve waiters.
    ///
    /// # Panics
    ///
    /// If the semaphore would hold more than [`MAX_PERMITS`](Self::MAX_PERMITS), before serving
    /// anyone. None are added then.
    ///
    /// # Example: signal that work has arrived
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let jobs = anysem::Semaphore::new(0);
    /// jobs.add_permits(1); // the producer
    /// jobs.acquire().await?.forget(); // the consumer
    /// assert_eq!(jobs.available_permits(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn add_permits(&self, n: usize) {
        // First, since a waker may panic.
        self.0.resource.add(n);
        self.0.add(n);
    }

    /// Adds up to `n` permits, but never past `max` free ones, and returns how many it added.
    ///
    /// It suits a producer, such as an interrupt, whose signals nobody may be consuming. Permits
    /// that repay debt or go to waiters are not free, so they do not count against `max`. While
    /// another thread is in the middle of a call, it may add fewer than the waiters could use.
    ///
    /// # Example: count the samples in a buffer of eight
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let samples = anysem::Semaphore::new(7);
    /// assert_eq!(samples.add_permits_up_to(3, 8), 1);
    /// assert_eq!(samples.available_permits(), 8);
    /// ```
    pub fn add_permits_up_to(&self, n: usize, max: usize) -> usize {
        self.0.add_up_to(n, max)
    }

    /// Removes up to `n` of the [available permits](Self::available_permits), and returns how many.
    ///
    /// # Example: drop the signals that nobody has consumed
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let signals = anysem::Semaphore::new(3);
    /// assert_eq!(signals.forget_permits(usize::MAX), 3);
    /// assert_eq!(signals.available_permits(), 0);
    /// ```
    pub fn forget_permits(&self, n: usize) -> usize {
        let removed = self.0.word.forget(n);
        self.0.resource.remove(removed);
        removed
    }

    /// Removes exactly `n` permits: those that are free now, and the rest as they come back.
    /// Nothing is granted until that debt is repaid.
    ///
    /// # Panics
    ///
    /// If more than [`MAX_PERMITS`](Self::MAX_PERMITS) would be owed. None are removed then.
    ///
    /// # Example: lower a limit while work is running
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let workers = anysem::Semaphore::new(4);
    /// let busy = workers.try_acquire_many(3)?;
    /// workers.reduce_permits(2); // takes one, owes one
    /// drop(busy);
    /// assert_eq!(workers.available_permits(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn reduce_permits(&self, n: usize) {
        assert!(
            self.0.word.reduce(n),
            "a semaphore cannot owe more than MAX_PERMITS permits"
        );
        self.0.resource.remove(n);
    }

    /// How many permits are free: 0 while someone is queued or debt is owed. Closing does not
    /// zero it.
    ///
    /// # Example: report how busy a server is
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let connections = anysem::Semaphore::new(10);
    /// let _open = connections.try_acquire_many(3)?;
    /// let (free, waiting) = (connections.available_permits(), connections.queued());
    /// assert_eq!(format!("{free} free, {waiting} waiting"), "7 free, 0 waiting");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
    ///
    /// # Example: shut down
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let requests = anysem::Semaphore::new(8);
    /// requests.close();
    /// assert!(requests.is_closed());
    /// assert!(requests.acquire().await.is_err());
    /// # });
    /// ```
    pub fn close(&self) {
        self.0.resource.close();
        self.0.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.word.is_closed()
    }

    /// Leaves a semaphore inside one of anysem's own types out of diagnostics. Not stable.
    #[doc(hidden)]
    #[inline]
    pub const fn internal(mut self) -> Self {
        self.0.resource.set_kind(Kind::Internal);
        self
    }
}

/// On a 16-bit target, a count that does not fit must stay too large rather than wrap.
#[inline]
pub(crate) fn widen(n: u32) -> usize {
    usize::try_from(n).unwrap_or(usize::MAX)
}

/// Never waits. Beside the free `permits`, it shows any `debt`, and if someone is queued, how many
/// permits the first waiter wants (`head_wants`) and how many are kept for it (`head_has`).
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

#[cfg(feature = "defmt")]
impl defmt::Format for Semaphore {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "Semaphore {{ permits: {=usize}, queued: {=usize}, closed: {=bool} }}",
            self.available_permits(),
            self.queued(),
            self.is_closed()
        );
    }
}
