//! There is no cap on waiters. Anything worse than O(log n) an operation would never end here.

use std::cmp::Reverse;
use std::task::{Poll, Waker};

use anysem_core::Semaphore;

use crate::task::poll_with;

#[test]
fn a_million_waiters_of_mixed_priority_cancel_in_random_order() {
    const WAITERS: usize = crate::sized(1_000_000, 100);
    const SURVIVORS: usize = crate::sized(10_000, 20);
    let mut random = fastrand::Rng::with_seed(1);
    let semaphore = Semaphore::new(0);
    let mut waiters: Vec<_> = (0..WAITERS)
        .map(|arrival| {
            let priority = random.i8(..);
            let mut acquire = Box::pin(semaphore.request(1).priority(priority).acquire());
            assert!(poll_with(acquire.as_mut(), Waker::noop()).is_pending());
            ((Reverse(priority), arrival), acquire)
        })
        .collect();
    assert_eq!(semaphore.queued(), WAITERS);

    random.shuffle(&mut waiters);
    waiters.truncate(SURVIVORS);
    assert_eq!(semaphore.queued(), SURVIVORS);

    // One permit walks down what is left, so each must be granted exactly in its turn.
    waiters.sort_by_key(|(turn, _)| *turn);
    semaphore.add_permits(1);
    for (_, acquire) in &mut waiters {
        assert!(matches!(
            poll_with(acquire.as_mut(), Waker::noop()),
            Poll::Ready(Ok(_))
        ));
    }
    assert_eq!((semaphore.queued(), semaphore.available_permits()), (0, 1));
}
