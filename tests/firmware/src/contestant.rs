//! One face for the semaphores that the benchmarks compare, all of them safe under interrupts.

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::semaphore::{FairSemaphore, GreedySemaphore, Semaphore};

pub type Anysem = anysem::Semaphore;
/// With room for `WAITERS`.
pub type Fair<const WAITERS: usize> = FairSemaphore<CriticalSectionRawMutex, WAITERS>;
pub type Greedy = GreedySemaphore<CriticalSectionRawMutex>;

pub trait Contestant {
    /// Takes a permit now.
    fn try_one(&self) -> Option<impl Sized>;
    /// Waits for a permit.
    fn one(&self) -> impl Future<Output = Result<impl Sized, impl Sized>>;
    /// Adds permits.
    fn add(&self, permits: usize);
}

impl Contestant for Anysem {
    fn try_one(&self) -> Option<impl Sized> {
        self.try_acquire().ok()
    }

    fn one(&self) -> impl Future<Output = Result<impl Sized, impl Sized>> {
        self.acquire()
    }

    fn add(&self, permits: usize) {
        self.add_permits(permits);
    }
}

macro_rules! embassy_contestant {
    ($($header:tt)*) => {
        $($header)* {
            fn try_one(&self) -> Option<impl Sized> {
                self.try_acquire(1)
            }

            fn one(&self) -> impl Future<Output = Result<impl Sized, impl Sized>> {
                self.acquire(1)
            }

            fn add(&self, permits: usize) {
                self.release(permits);
            }
        }
    };
}

embassy_contestant!(impl<const WAITERS: usize> Contestant for Fair<WAITERS>);
embassy_contestant!(impl Contestant for Greedy);
