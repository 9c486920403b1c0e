use std::future::{pending, ready};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use anysem::{Semaphore, Timer, timeout};
use anysem_testkit::{Clock, CountingWaker, Executor, ms, secs};

#[test]
fn a_job_that_is_ready_arms_no_timer() {
    let executor = Executor::new();
    let outcome = executor.block_on(timeout(executor.clock(), Duration::ZERO, ready(7)));
    assert_eq!(outcome, Ok(7));
    assert_eq!(executor.clock().sleeps_made(), 0);
}

#[test]
fn a_job_that_ends_at_the_deadline_wins_and_a_later_one_loses() {
    let executor = Executor::new();
    let clock = executor.clock();
    let run = |needs| executor.block_on(timeout(clock.clone(), ms(100), clock.sleep(needs)));
    assert_eq!(run(ms(100)), Ok(()));
    assert_eq!(run(ms(101)).unwrap_err().to_string(), "timed out");
    assert_eq!(clock.now(), ms(200));
}

#[test]
fn the_limit_runs_from_the_start_of_the_first_poll() {
    let executor = Executor::new();
    let clock = executor.clock();
    let limited = timeout(clock.clone(), ms(100), async {
        clock.advance(ms(30));
        pending::<()>().await;
    });
    clock.advance(secs(1));
    assert!(executor.block_on(limited).is_err());
    assert_eq!(clock.now(), ms(1100));
}

#[test]
fn the_job_lets_go_of_its_permit_while_the_timeout_is_still_held() {
    let (clock, waker, semaphore) = (Clock::new(), CountingWaker::new(), Semaphore::new(1));
    let mut limited = pin!(timeout(clock.clone(), secs(1), async {
        let _permit = semaphore.acquire().await;
        pending::<()>().await;
    }));
    assert!(waker.poll(limited.as_mut()).is_pending());
    assert_eq!(semaphore.available_permits(), 0);

    clock.advance(secs(1));
    assert_eq!(waker.wakes(), 1);
    assert!(matches!(waker.poll(limited.as_mut()), Poll::Ready(Err(_))));
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn the_longest_limit_never_fires() {
    let (clock, waker) = (Clock::new(), CountingWaker::new());
    let mut limited = pin!(timeout(clock.clone(), Duration::MAX, pending::<()>()));
    assert!(waker.poll(limited.as_mut()).is_pending());
    assert!(!clock.advance_to_next());
}

#[test]
fn timing_out_becomes_the_matching_io_error() {
    let executor = Executor::new();
    let outcome = executor.block_on(timeout(executor.clock(), secs(1), pending::<()>()));
    let error = std::io::Error::from(outcome.unwrap_err());
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}
