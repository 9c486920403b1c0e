//! The atomic updates that anysem makes in a race, with nothing around them.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use crate::contender::Contender;
use crate::race::timed;

/// A count of permits and no queue, so it serves only where a permit is always free.
pub(crate) struct Counter(AtomicUsize);

struct Permit(&'static Counter);

impl Contender for Counter {
    const NAME: &'static str = "atomic updates alone";
    const FAIR: bool = false;

    fn with_permits(permits: usize) -> Self {
        Self(AtomicUsize::new(permits))
    }

    #[inline]
    fn take(&'static self) -> impl Future<Output: Send> + Send {
        let taken = (self.0).fetch_update(Acquire, Relaxed, |free| free.checked_sub(1));
        assert!(taken.is_ok(), "no permit is free");
        std::future::ready(Permit(self))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Release);
    }
}

/// One operation takes a lock and leaves it, twice, by compare-and-swap.
pub(crate) fn four_updates(operations: usize) -> Duration {
    let word = AtomicUsize::new(0);
    timed(|| {
        for _ in 0..operations {
            let word = black_box(&word);
            for (old, new) in [(0, 1), (1, 0), (0, 1), (1, 0)] {
                assert!(word.compare_exchange(old, new, AcqRel, Relaxed).is_ok());
            }
        }
    })
}
