//! Permits: guards that give back what they hold when dropped.

use core::task::Waker;
use core::{fmt, ptr};

use crate::diagnostics::Trace;
use crate::engine::Engine;
use crate::{Semaphore, TryAcquireError};

/// A borrowed or shared way to a semaphore or mutex. It leads to the same engine every time.
pub(crate) trait Handle: Clone {
    fn engine(&self) -> &Engine;

    /// Gives back what `permit` holds. Only a barging semaphore counts permits outside its engine.
    #[inline]
    fn release(permit: &Permit<Self>) {
        let engine = permit.handle.engine();
        match permit.packed {
            ONE_UNQUEUED => engine.add_one(),
            0 | 1 => {}
            packed if packed & 1 == 1 => engine.pass_on(permit.count()),
            _ => engine.add(permit.count()),
        }
    }
}

/// The one guard behind every public permit and mutex guard.
pub(crate) struct Permit<H: Handle> {
    pub(crate) handle: H,
    /// The number of permits, above one bit that says whether they were waited for. If so, others
    /// probably wait too, and the release goes straight to the list.
    packed: usize,
    pub(crate) trace: Trace,
}

const ONE_UNQUEUED: usize = 1 << 1;

impl<H: Handle> Permit<H> {
    /// Guards `count` permits that the caller has taken.
    #[inline]
    pub(crate) fn new(handle: H, count: usize, queued: bool) -> Self {
        let packed = (count << 1) | usize::from(queued);
        Self {
            handle,
            packed,
            trace: Trace::here(),
        }
    }

    /// Records this guard as a holder, for the task of `waker` or else for this thread.
    #[inline(always)]
    pub(crate) fn traced(mut self, trace: Trace, waker: Option<&Waker>) -> Self {
        self.trace = trace;
        self.trace
            .holding(&self.handle.engine().resource, self.count(), waker);
        self
    }

    /// `count` is at most `MAX_PERMITS`.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(crate) fn try_acquire(handle: H, count: usize) -> Result<Self, TryAcquireError> {
        let word = &handle.engine().word;
        match word.try_take(count) {
            Ok(()) => Ok(Self::new(handle, count, false).traced(Trace::here(), None)),
            // The second look is the one that synchronises with `close`.
            Err(seen) if seen.is_closed() && word.is_closed() => Err(TryAcquireError::Closed),
            Err(_) => Err(TryAcquireError::NoPermits),
        }
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.packed >> 1
    }

    #[inline]
    pub(crate) fn forget(mut self) {
        self.packed = 0;
        self.trace.forget();
    }

    #[track_caller]
    pub(crate) fn merge(&mut self, mut other: Self) {
        assert!(
            ptr::eq(self.handle.engine(), other.handle.engine()),
            "merging permits from different semaphore instances"
        );
        let sum = self.packed.checked_add(other.count() << 1);
        self.packed = sum.expect("number of permits overflowed");
        self.trace.merge(other.trace.take());
        other.forget();
    }

    pub(crate) fn split(&mut self, count: usize) -> Option<Self> {
        (count <= self.count()).then(|| {
            self.packed -= count << 1;
            let mut part = Self::new(self.handle.clone(), count, false);
            part.trace = self.trace.split(count);
            part
        })
    }

    pub(crate) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("permits", &self.count())
            .finish_non_exhaustive()
    }
}

impl<H: Handle> Drop for Permit<H> {
    #[inline]
    fn drop(&mut self) {
        H::release(self);
    }
}

/// Permits from a borrowed [`Semaphore`]. Dropping this gives them back.
///
/// # Panics
///
/// The drop panics if the semaphore would pass [`Semaphore::MAX_PERMITS`].
///
/// # Example: give a part back early
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// let megabytes = anysem::Semaphore::new(100);
/// let mut memory = megabytes.acquire_many(80).await?;
///
/// drop(memory.split(50)); // the scratch space is no longer needed
/// assert_eq!(memory.num_permits(), 30);
/// assert_eq!(megabytes.available_permits(), 70);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[must_use = "dropping a permit gives it back at once"]
#[clippy::has_significant_drop]
pub struct SemaphorePermit<'a>(pub(crate) Permit<&'a Semaphore>);

impl<'a> SemaphorePermit<'a> {
    /// Keeps the permits out of the semaphore for good.
    ///
    /// # Example: spend a credit
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let credits = anysem::Semaphore::new(5);
    /// credits.try_acquire()?.forget();
    /// assert_eq!(credits.available_permits(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn forget(self) {
        self.0.forget();
    }

    /// Moves the permits of `other` into this guard.
    ///
    /// # Panics
    ///
    /// If they come from another semaphore, or the sum passes `isize::MAX`.
    ///
    /// # Example: grow a reservation
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// let pages = anysem::Semaphore::new(10);
    /// let mut buffer = pages.try_acquire_many(2)?;
    /// buffer.merge(pages.try_acquire_many(3)?);
    /// assert_eq!(buffer.num_permits(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    /// Moves `n` permits into a new guard, or returns `None` if this one holds fewer.
    pub fn split(&mut self, n: usize) -> Option<Self> {
        self.0.split(n).map(Self)
    }

    /// The semaphore that the permits come from.
    #[inline]
    pub fn semaphore(&self) -> &'a Semaphore {
        self.0.handle
    }

    /// How many permits this guard holds.
    #[inline]
    pub fn num_permits(&self) -> usize {
        self.0.count()
    }
}

impl fmt::Debug for SemaphorePermit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("SemaphorePermit", f)
    }
}
