//! `blocking_acquire_timeout`. It parks on the real clock, so these check no upper bound on time.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anysem_core::{AcquireTimeoutError, Semaphore};

/// Waits without end for a permit, while `then` runs on another thread once it is queued.
fn wait_while(then: fn(&Semaphore)) -> Result<usize, AcquireTimeoutError> {
    let semaphore = Semaphore::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            while semaphore.queued() == 0 {
                thread::yield_now();
            }
            then(&semaphore);
        });
        let permit = semaphore.blocking_acquire_timeout(Duration::MAX)?;
        Ok(permit.num_permits())
    })
}

#[test]
fn a_release_or_close_ends_the_wait() {
    assert_eq!(wait_while(|semaphore| semaphore.add_permits(1)), Ok(1));
    assert_eq!(
        wait_while(Semaphore::close),
        Err(AcquireTimeoutError::Closed)
    );
}

#[test]
fn no_time_is_needed_for_a_free_permit() {
    let semaphore = Arc::new(Semaphore::new(2));
    let permit = semaphore
        .request_owned(2)
        .blocking_acquire_timeout(Duration::ZERO);
    assert_eq!(permit.unwrap().num_permits(), 2);
}

#[test]
fn it_waits_its_whole_time_despite_a_stray_unpark_and_then_leaves_the_line() {
    let (semaphore, limit) = (Semaphore::new(1), Duration::from_millis(20));
    thread::current().unpark();
    let start = Instant::now();
    let result = semaphore.request(2).blocking_acquire_timeout(limit);
    assert!(start.elapsed() >= limit);
    assert_eq!(result.unwrap_err(), AcquireTimeoutError::TimedOut);
    assert_eq!((semaphore.queued(), semaphore.available_permits()), (0, 1));
}
