//! A blocked thread whose time runs out loses no permit. Under loom it runs out at once.

use std::sync::Arc;
use std::time::Duration;

use crate::anysem::Semaphore;
use crate::harness::*;

#[test]
fn a_grant_that_races_the_time_limit_is_kept_or_passed_on() {
    unbounded(|| {
        let semaphore = Arc::new(Semaphore::new(0));
        let (releaser, waiter) = (Arc::clone(&semaphore), Arc::clone(&semaphore));
        run_together(vec![
            Box::new(move || releaser.add_permits(1)),
            Box::new(move || {
                let result = waiter.blocking_acquire_timeout(Duration::ZERO);
                sometimes(result.is_ok());
                sometimes(result.is_err());
            }),
        ]);
        assert_eq!((semaphore.available_permits(), semaphore.queued()), (1, 0));
    });
}
