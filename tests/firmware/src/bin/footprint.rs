//! A task on embassy's executor and clock that uses one pattern, to be weighed and never run.
//!
//! `WEIGH`, set when it is built, names the task. The linker drops the others.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use anysem::channel::StaticChannel;
use anysem::{Mutex, Pool, Rate, RateLimiter, Retry, RwLock, Semaphore};
use anysem_embassy::Embassy;
use anysem_firmware::clock;
use anysem_firmware::contestant::{Contestant, Fair};
use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::{channel, mutex, rwlock};
// A handler that printed would add the same formatting code to any real program.
use panic_halt as _;

#[exception]
fn SysTick() {
    clock::tick();
}

fn work() -> embassy_time::Timer {
    embassy_time::Timer::after_millis(black_box(10))
}

/// A `static`, hidden from the optimizer as if other tasks used it too.
macro_rules! shared {
    ($type:ty = $value:expr) => {{
        static SHARED: $type = $value;
        black_box(&SHARED)
    }};
}

macro_rules! tasks {
    ($($name:ident $round:block)*) => {
        $(
            #[embassy_executor::task]
            async fn $name() {
                loop $round
            }
        )*

        #[embassy_executor::main]
        async fn main(spawner: Spawner) {
            clock::start();
            match option_env!("WEIGH") {
                $(Some(stringify!($name)) => spawner.spawn($name().unwrap()),)*
                _ => {}
            }
        }
    };
}

tasks! {
    bare {
        work().await;
    }
    semaphore {
        let _permit = shared!(Semaphore = Semaphore::new(1)).acquire().await;
        work().await;
    }
    embassy_semaphore {
        let _permit = shared!(Fair<8> = Fair::new(1)).one().await;
        work().await;
    }
    mutex {
        let _guard = shared!(Mutex<()> = Mutex::new(())).lock().await;
        work().await;
    }
    embassy_mutex {
        let _guard = shared!(mutex::Mutex<Raw, ()> = mutex::Mutex::new(())).lock().await;
        work().await;
    }
    rwlock {
        let lock = shared!(RwLock<()> = RwLock::new(()));
        drop(lock.read().await);
        let _guard = lock.write().await;
        work().await;
    }
    embassy_rwlock {
        let lock = shared!(rwlock::RwLock<Raw, ()> = rwlock::RwLock::new(()));
        drop(lock.read().await);
        let _guard = lock.write().await;
        work().await;
    }
    channel {
        let channel = shared!(StaticChannel<u16, 8> = StaticChannel::new());
        _ = channel.send(black_box(1)).await;
        black_box(channel.recv().await);
        work().await;
    }
    embassy_channel {
        let channel = shared!(channel::Channel<Raw, u16, 8> = channel::Channel::new());
        channel.send(black_box(1)).await;
        black_box(channel.receive().await);
        work().await;
    }
    pool {
        shared!(Pool = Pool::new(2)).run(work()).await;
    }
    timeout {
        let limit = Duration::from_millis(15);
        black_box(anysem::timeout(Embassy, limit, work()).await.is_ok());
    }
    embassy_timeout {
        let limit = embassy_time::Duration::from_millis(15);
        black_box(embassy_time::with_timeout(limit, work()).await.is_ok());
    }
    retry {
        let attempt = |_| async {
            work().await;
            black_box(Ok::<(), ()>(()))
        };
        black_box(anysem::retry(Embassy, Retry::new(), attempt).await.is_ok());
    }
    rate_limiter {
        let rate = shared!(RateLimiter<Embassy> = RateLimiter::new(Embassy, Rate::per_second(10)));
        rate.acquire().await;
        work().await;
    }
}
