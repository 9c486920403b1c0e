//! The blocking calls of `RateLimiter` and `Limiter`, on plain threads.

use std::sync::Barrier;
use std::thread;

use anysem::{Error, Limiter, Rate, RateLimiter, Retry, Timer};
use anysem_testkit::{Clock, ms, secs};

/// Runs `work` on a thread, and moves the clock on whenever that sleeps.
fn on_a_thread<T: Send>(clock: &Clock, work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|threads| {
        let worker = threads.spawn(work);
        while !worker.is_finished() {
            clock.advance_to_next();
            thread::yield_now();
        }
        worker.join().unwrap()
    })
}

#[test]
fn a_thread_keeps_to_the_rate() {
    let clock = Clock::new();
    let limiter = RateLimiter::new(&clock, Rate::per_second(10));
    on_a_thread(&clock, || {
        limiter.blocking_acquire_many(3).unwrap();
        limiter.blocking_acquire();
        assert!(limiter.blocking_acquire_many(11).is_err());
    });
    assert_eq!(clock.now(), ms(300));
}

#[test]
fn a_blocking_job_is_retried_and_a_blocking_wait_times_out() {
    let clock = Clock::new();
    let retry = Retry::new().first_delay(secs(1)).jitter(0.0);
    let api = Limiter::builder(clock.clone())
        .limit(1)
        .retry(retry)
        .build();
    on_a_thread(&clock, || {
        let call = |attempt| (attempt == 2).then(|| clock.now()).ok_or(());
        assert_eq!(api.blocking_run(call), Ok(secs(3)));

        let _slot = api.blocking_acquire().unwrap();
        let second = api.acquire().queue_timeout(secs(5)).blocking_wait();
        assert_eq!(second.err(), Some(Error::QueueTimedOut));
    });
    assert_eq!((clock.now(), api.running(), api.queued()), (secs(8), 0, 0));
}

/// Each job blocks inside its poll until all have started, so none may keep the others' timer.
#[test]
fn a_job_that_blocks_does_not_hold_up_those_that_wait_for_the_rate() {
    let clock = Clock::new();
    let rate = Rate::per_second(1);
    let api = Limiter::builder(clock.clone()).rate(rate).build();
    let all_started = Barrier::new(4);
    let job = || api.blocking_run(|_| Ok::<_, ()>(all_started.wait()));
    on_a_thread(&clock, || {
        thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| job().unwrap())));
    });
    assert!(clock.now() >= secs(3));
}
