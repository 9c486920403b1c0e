//! Each pattern that needs no allocator, from a `static`, on embassy's executor and clock.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::time::Duration;

use anysem::{Mutex, Pool, Rate, RateLimiter, Retry, Semaphore, Timer, retry, timeout};
use anysem_embassy::Embassy;
use anysem_firmware::{clock, exit};
use cortex_m_rt::exception;
use cortex_m_semihosting::hprintln;
use embassy_executor::Spawner;
use embassy_futures::join::{join, join_array};
use embassy_time::Instant;
use panic_semihosting as _;

#[exception]
fn SysTick() {
    clock::tick();
    assert!(Instant::now().as_secs() < 2, "a pattern hangs");
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Checks that `job` takes `millis`, and no more than a tenth longer.
async fn lasts<T>(millis: u64, job: impl Future<Output = T>) -> T {
    let began = Embassy.now();
    let output = job.await;
    let took = Embassy.now() - began;
    let expected = ms(millis)..=ms(millis + millis / 10);
    assert!(expected.contains(&took), "took {took:?}, not {millis} ms");
    output
}

async fn mutex_lets_one_in_at_a_time_in_order() {
    static DIGITS: Mutex<u32> = Mutex::new(0);
    let append = |digit| async move {
        let mut digits = DIGITS.lock().await;
        let before = *digits;
        Embassy.sleep(ms(30)).await;
        *digits = before * 10 + digit;
    };
    lasts(90, join_array([1, 2, 3].map(append))).await;
    assert_eq!(*DIGITS.try_lock().unwrap(), 123);
}

async fn pool_runs_two_at_a_time() {
    static POOL: Pool = Pool::new(2);
    let job = |number| {
        POOL.run(async move {
            Embassy.sleep(ms(30)).await;
            number
        })
    };
    assert_eq!(
        lasts(60, join_array([1, 2, 3, 4].map(job))).await,
        [1, 2, 3, 4]
    );

    let slot = POOL.acquire().await;
    lasts(60, join(job(5), job(6))).await;
    drop(slot);
    assert_eq!((POOL.running(), POOL.queued()), (0, 0));
}

async fn timeout_cancels_an_acquire() {
    static NONE_FREE: Semaphore = Semaphore::new(0);
    let attempt = timeout(Embassy, ms(30), NONE_FREE.acquire());
    assert!(lasts(30, attempt).await.is_err());
    assert_eq!(NONE_FREE.queued(), 0);

    let patient = timeout(Embassy, Duration::MAX, Embassy.sleep(ms(30)));
    assert!(lasts(30, patient).await.is_ok());
}

async fn retry_backs_off() {
    static POLICY: Retry = Retry::new().first_delay(ms(40)).jitter(0.02).seed(7);
    let failures = Cell::new(0);
    let flaky = |attempt| async move { if attempt < 2 { Err(()) } else { Ok(attempt) } };
    let retrying =
        retry(Embassy, POLICY, flaky).on_retry(|_, _, _| failures.set(failures.get() + 1));
    assert_eq!(lasts(118, retrying).await, Ok(2));
    assert_eq!(failures.get(), 2);
}

async fn rate_limiter_spaces_starts() {
    static RATE: RateLimiter<Embassy> = RateLimiter::new(Embassy, Rate::per_second(20));
    lasts(200, join_array([(); 5].map(|()| RATE.acquire()))).await;
    assert!(!RATE.try_acquire());
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    clock::start();
    mutex_lets_one_in_at_a_time_in_order().await;
    pool_runs_two_at_a_time().await;
    timeout_cancels_an_acquire().await;
    retry_backs_off().await;
    rate_limiter_spaces_starts().await;
    hprintln!("Mutex, Pool, timeout, retry and RateLimiter work");
    exit()
}
