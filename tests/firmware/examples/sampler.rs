//! An interrupt announces samples, and three tasks send them, at most two at a time.
//!
//! On a real board, your HAL replaces `anysem_firmware`, and a peripheral's interrupt `SysTick`.
#![no_std]
#![no_main]

use core::time::Duration;

use anysem::{Pool, Semaphore, timeout};
use anysem_embassy::Embassy;
use anysem_firmware::{clock, exit};
use cortex_m_rt::exception;
use cortex_m_semihosting::hprintln;
use embassy_executor::Spawner;
use embassy_time::Timer;
use panic_semihosting as _;

/// One permit for each sample that is waiting to be sent.
static SAMPLES: Semaphore = Semaphore::new(0);
static RADIO: Pool = Pool::new(2);

#[exception]
fn SysTick() {
    clock::tick();
    // If nobody keeps up, at most eight pile up.
    SAMPLES.add_permits_up_to(1, 8);
}

#[embassy_executor::task(pool_size = 3)]
async fn sender(name: char) {
    while let Ok(sample) = SAMPLES.acquire().await {
        sample.forget(); // used up, so it does not go back
        let send = RADIO.run(async { Timer::after_millis(10).await });
        match timeout(Embassy, Duration::from_millis(15), send).await {
            Ok(()) => hprintln!("{} sent a sample", name),
            Err(_) => hprintln!("{} gave up", name),
        }
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    clock::start();
    for name in ['A', 'B', 'C'] {
        spawner.spawn(sender(name).unwrap());
    }
    Timer::after_millis(30).await;
    SAMPLES.close();
    RADIO.wait_idle().await;
    exit()
}
