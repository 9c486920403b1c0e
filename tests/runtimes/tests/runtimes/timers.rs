use std::future::{pending, ready};
use std::time::{Duration, Instant};

use anysem::{Rate, RateLimiter, Retry, Semaphore, retry, timeout};
use anysem_testkit::{ms, secs};

use crate::Runtime;

crate::on_every_runtime!(
    a_sleep_is_never_short_on_either_clock,
    the_longest_durations_never_fire,
    a_timeout_frees_the_slot_of_its_job,
    a_retry_waits_out_its_delays,
    a_rate_keeps_its_windows,
    a_new_rate_wakes_the_sleeper,
);

async fn a_sleep_is_never_short_on_either_clock(runtime: impl Runtime) {
    for length in [Duration::ZERO, Duration::from_micros(100), ms(15)] {
        let (began, really_began) = (runtime.now(), Instant::now());
        runtime.sleep(length).await;
        assert!(runtime.now() - began >= length && really_began.elapsed() >= length);
    }
}

async fn the_longest_durations_never_fire(runtime: impl Runtime) {
    // Around the points where a runtime's own arithmetic could overflow.
    let near_the_end = secs(i64::MAX as u64) - secs(1 << 32);
    for forever in [Duration::MAX, near_the_end, Duration::from_nanos(u64::MAX)] {
        let limited = timeout(runtime, forever, pending::<()>());
        assert!(timeout(runtime, ms(2), limited).await.is_err());

        let policy = Retry::new().first_delay(forever).max_delay(forever);
        let backing_off = retry(runtime, policy, |_| ready(Err::<(), _>(())));
        assert!(timeout(runtime, ms(2), backing_off).await.is_err());
    }
}

async fn a_timeout_frees_the_slot_of_its_job(runtime: impl Runtime) {
    let (semaphore, began) = (Semaphore::new(1), Instant::now());
    let stuck = async {
        let _permit = semaphore.acquire().await;
        pending::<()>().await;
    };
    assert!(timeout(runtime, ms(20), stuck).await.is_err());
    assert!(began.elapsed() >= ms(20));
    assert_eq!(semaphore.available_permits(), 1);
}

async fn a_retry_waits_out_its_delays(runtime: impl Runtime) {
    let (policy, began) = (Retry::new().first_delay(ms(5)).jitter(0.0), Instant::now());
    let job = |attempt| ready(if attempt < 3 { Err(()) } else { Ok(attempt) });
    assert_eq!(runtime.spawn(retry(runtime, policy, job)).await, Ok(3));
    assert!(began.elapsed() >= ms(5 + 10 + 20));
}

async fn a_rate_keeps_its_windows(runtime: impl Runtime) {
    let limiter = RateLimiter::new(runtime, Rate::per(100, ms(20)));
    // A start lies somewhere between the two readings around it.
    let mut starts = Vec::new();
    for _ in 0..400 {
        let before = Instant::now();
        limiter.acquire().await;
        starts.push(before..Instant::now());
    }
    assert!(
        starts
            .windows(101)
            .all(|run| run[100].end - run[0].start >= ms(20))
    );
}

async fn a_new_rate_wakes_the_sleeper(runtime: impl Runtime) {
    let limiter = RateLimiter::new(runtime, Rate::per(1, Duration::MAX));
    let began = Instant::now();
    limiter.acquire().await;
    let speed_up = async { limiter.set_rate(Rate::per_second(100)) };
    futures_util::future::join(limiter.acquire(), speed_up).await;
    assert!(began.elapsed() >= ms(10));
}
