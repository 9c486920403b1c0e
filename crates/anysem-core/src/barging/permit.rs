//! A barging semaphore's permits: the core's guard, with another place to give them back to.

use core::fmt;
use core::ops::Deref;

use super::BargingSemaphore;
use crate::engine::Engine;
use crate::permit::{Handle, Permit};

/// `&BargingSemaphore` or `Arc<BargingSemaphore>`.
pub(super) trait Pointer: Deref<Target = BargingSemaphore> + Clone {}

impl<S: Deref<Target = BargingSemaphore> + Clone> Pointer for S {}

/// The way to the free permits.
#[derive(Clone)]
pub(super) struct PermitHandle<S>(pub(super) S);

impl<S: Pointer> Handle for PermitHandle<S> {
    #[inline]
    fn engine(&self) -> &Engine {
        &self.0.queue
    }

    #[inline]
    fn release(permit: &Permit<Self>) {
        if permit.count() > 0 {
            permit.handle.0.release(permit.count());
        }
    }
}

/// Permits from a borrowed [`BargingSemaphore`]. Dropping this gives them back.
///
/// # Panics
///
/// The drop panics if the semaphore would pass [`BargingSemaphore::MAX_PERMITS`].
///
/// # Example: give back what a job did not need
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::BargingSemaphore;
///
/// let buffers = BargingSemaphore::new(8, 16);
/// let mut reserved = buffers.try_acquire_many(5).unwrap();
/// drop(reserved.split(2));
/// assert_eq!((reserved.num_permits(), buffers.available_permits()), (3, 5));
/// ```
#[must_use = "dropping a permit gives it back at once"]
#[clippy::has_significant_drop]
pub struct BargingPermit<'a>(pub(super) Permit<PermitHandle<&'a BargingSemaphore>>);

impl<'a> BargingPermit<'a> {
    /// Keeps the permits out of the semaphore for good.
    #[inline]
    pub fn forget(self) {
        self.0.forget();
    }

    /// Moves the permits of `other` into this guard.
    ///
    /// # Panics
    ///
    /// If they come from another semaphore, or the sum passes `isize::MAX`.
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
    pub fn semaphore(&self) -> &'a BargingSemaphore {
        self.0.handle.0
    }

    /// How many permits this guard holds.
    #[inline]
    pub fn num_permits(&self) -> usize {
        self.0.count()
    }
}

impl fmt::Debug for BargingPermit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("BargingPermit", f)
    }
}
