//! Six tasks keep a bus busy with transfers of 5 ms. How long does an urgent seventh wait for it?
#![no_std]
#![no_main]

use core::future::poll_fn;
use core::pin::pin;
use core::sync::atomic::Ordering::Relaxed;

use anysem_firmware::{clock, exit, print_row, urgent};
use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_time::{Instant, Timer};
use panic_semihosting as _;
use portable_atomic::{AtomicBool, AtomicU32};

const OTHERS: usize = 6;
const TRANSFER_MILLIS: u64 = 5;
const URGENT_TRANSFERS: u64 = 10;

static OURS: anysem::Mutex<()> = anysem::Mutex::new(());
static THEIRS: embassy_sync::mutex::Mutex<CriticalSectionRawMutex, ()> =
    embassy_sync::mutex::Mutex::new(());

static POLLS: AtomicU32 = AtomicU32::new(0);
static LONGEST_WAIT: AtomicU32 = AtomicU32::new(0);
static IS_OVER: AtomicBool = AtomicBool::new(false);
/// Gets a permit from each task that ends.
static ENDED: anysem::Semaphore = anysem::Semaphore::new(0);

#[derive(Clone, Copy)]
enum Lock {
    Anysem { priority: i8 },
    Embassy,
}

#[exception]
fn SysTick() {
    clock::tick();
    assert!(Instant::now().as_secs() < 5, "a task hangs");
}

/// Returns how many milliseconds it waited for the bus.
async fn transfer(lock: Lock) -> u32 {
    async fn holding(lock: impl Future) -> u32 {
        let (began, mut lock) = (Instant::now(), pin!(lock));
        let counted = poll_fn(|cx| {
            POLLS.add(1, Relaxed);
            lock.as_mut().poll(cx)
        });
        let _bus = counted.await;
        let waited = began.elapsed();
        Timer::after_millis(TRANSFER_MILLIS).await;
        waited.as_millis() as u32
    }

    match lock {
        Lock::Anysem { priority } => holding(OURS.lock().priority(priority)).await,
        Lock::Embassy => holding(THEIRS.lock()).await,
    }
}

#[embassy_executor::task(pool_size = OTHERS)]
async fn other(lock: Lock) {
    while !IS_OVER.load(Relaxed) {
        transfer(lock).await;
        Timer::after_millis(1).await;
    }
    ENDED.add_permits(1);
}

#[embassy_executor::task(pool_size = 3)]
async fn in_a_hurry(lock: Lock) {
    // Each comes at another point of a transfer.
    for round in 0..URGENT_TRANSFERS {
        Timer::after_millis(11 + round).await;
        LONGEST_WAIT.fetch_max(transfer(lock).await, Relaxed);
    }
    IS_OVER.store(true, Relaxed);
    ENDED.add_permits(1);
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    clock::start();
    let urgent_spawner = urgent::start();
    let race = async |name, others, urgent| {
        IS_OVER.store(false, Relaxed);
        (0..OTHERS).for_each(|_| spawner.spawn(other(others).unwrap()));
        urgent_spawner.spawn(in_a_hurry(urgent).unwrap());
        ENDED.request(OTHERS + 1).acquire().await.unwrap().forget();
        let figures = [LONGEST_WAIT.swap(0, Relaxed), POLLS.swap(0, Relaxed)];
        print_row(name, &figures);
        figures
    };

    print_row("An urgent task on a bus", &["wait, ms", "polls"]);
    let (plain, first) = (Lock::Anysem { priority: 0 }, Lock::Anysem { priority: 1 });
    let [in_turn, _] = race("lock()", plain, plain).await;
    let [ahead, polls] = race("lock().priority(1)", plain, first).await;
    race("embassy's Mutex", Lock::Embassy, Lock::Embassy).await;

    assert!(
        u64::from(ahead) <= TRANSFER_MILLIS,
        "it waited for more than the holder"
    );
    assert!(in_turn > 4 * ahead, "the bus was not busy");
    assert!(polls < 200, "waiters are woken for nothing");
    exit()
}
