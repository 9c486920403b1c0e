//! Nothing allocates.

use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;

use anysem_core::{Mutex, Semaphore};

use crate::task::poll_with;

fn allocations(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).count_total
}

#[test]
fn the_counter_counts() {
    assert_eq!(allocations(|| drop(std::hint::black_box(Box::new(1)))), 1);
}

#[test]
fn queueing_granting_cancelling_and_closing() {
    let semaphore = Arc::new(Semaphore::new(0));
    let mutex = Mutex::new(());
    let other_waker = waker_fn::waker_fn(|| ());
    let count = allocations(|| {
        let mut granted = pin!(semaphore.clone().acquire_owned());
        let mut closed = pin!(semaphore.request(9).priority(-1).acquire());
        assert!(poll_with(granted.as_mut(), Waker::noop()).is_pending());
        assert!(poll_with(closed.as_mut(), Waker::noop()).is_pending());
        assert!(poll_with(granted.as_mut(), &other_waker).is_pending());
        assert!(
            poll_with(
                pin!(semaphore.request(2).priority(5).acquire()),
                Waker::noop()
            )
            .is_pending()
        );
        semaphore.reduce_permits(1);
        semaphore.add_permits_up_to(2, 1);
        assert!(poll_with(granted, &other_waker).is_ready());
        semaphore.close();
        assert!(poll_with(closed, Waker::noop()).is_ready());

        let _guard = mutex.try_lock();
        assert!(poll_with(pin!(mutex.lock()), Waker::noop()).is_pending());
    });
    assert_eq!(count, 0);
}

#[cfg(feature = "std")]
#[test]
fn parking_and_unparking() {
    use std::thread;

    let semaphore = Semaphore::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            let _handle = thread::current();
            assert_eq!(allocations(|| drop(semaphore.blocking_acquire())), 0);
        });
        while semaphore.queued() == 0 {
            thread::yield_now();
        }
        assert_eq!(allocations(|| semaphore.add_permits(1)), 0);
    });
}
