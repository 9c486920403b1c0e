//! `BargingSemaphore` and `RwLock`, which use the semaphore's engine in ways of their own.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use crate::Signal;
use crate::anysem::{BargingSemaphore, RwLock};
use crate::explore::{THREADS, below, race};

/// Counts what is held, unseen by shuttle.
struct InUse {
    count: AtomicUsize,
    limit: usize,
}

impl InUse {
    fn up_to(limit: usize) -> Self {
        Self {
            count: AtomicUsize::new(0),
            limit,
        }
    }

    /// Holds `weight` while other threads may run.
    fn occupy(&self, weight: usize) {
        let count = self.count.fetch_add(weight, Relaxed) + weight;
        assert!(count <= self.limit, "more is held than exists");
        // Unlike a yield, this leaves PCT's priorities as they are.
        shuttle::thread::sleep(std::time::Duration::ZERO);
        self.count.fetch_sub(weight, Relaxed);
    }
}

/// Polls it up to twice, each time with a new waker, and then either waits for it or cancels it.
fn finish_or_cancel<F: Future>(future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    for _ in 0..below(3) {
        if let Poll::Ready(output) = Signal::new().poll(future.as_mut()) {
            return Some(output);
        }
    }
    (below(3) > 0).then(|| Signal::new().block_on(future))
}

pub(crate) fn barging() {
    const PERMITS: usize = 3;
    let shared = Arc::new((
        BargingSemaphore::new(PERMITS, below(3)),
        InUse::up_to(PERMITS),
    ));
    let for_threads = Arc::clone(&shared);
    race(move |_| {
        let (semaphore, in_use) = &*for_threads;
        for _ in 0..3 {
            let weight = 1 + below(PERMITS);
            let permit = match below(4) {
                0 => semaphore.try_acquire_many(weight as u32).ok(),
                1 if below(32) == 0 => return semaphore.close(),
                _ => finish_or_cancel(semaphore.acquire_many(weight as u32)).and_then(Result::ok),
            };
            if let Some(permit) = permit {
                in_use.occupy(weight);
                if below(4) == 0 {
                    permit.forget();
                    semaphore.add_permits(weight);
                }
            }
        }
    });
    assert_eq!(
        (shared.0.available_permits(), shared.0.queued()),
        (PERMITS, 0)
    );
}

pub(crate) fn rw_lock() {
    let readers = 1 + below(THREADS);
    let shared = Arc::new((
        RwLock::with_max_readers((), readers as u32),
        InUse::up_to(readers),
    ));
    let for_threads = Arc::clone(&shared);
    race(move |_| {
        let (lock, in_use) = &*for_threads;
        for _ in 0..3 {
            let writer = match below(8) {
                0 => lock.try_write().ok(),
                1 => Some(lock.blocking_write()),
                2 | 3 => finish_or_cancel(lock.write()),
                _ => None,
            };
            let reader = match (writer, below(4)) {
                (Some(writer), choice) => {
                    in_use.occupy(readers);
                    (choice < 2).then(|| writer.downgrade())
                }
                (None, 0) => lock.try_read().ok(),
                (None, 1) => Some(lock.blocking_read()),
                (None, _) => finish_or_cancel(lock.read()),
            };
            if reader.is_some() {
                in_use.occupy(1);
            }
        }
    });
    let _writer = shared.0.try_write().expect("it is free");
    assert!(shared.0.try_read().is_err(), "a permit was made up");
}
