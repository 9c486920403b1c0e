//! Counts instructions and bytes of RAM beside embassy-sync, and fails if anysem loses its lead.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::pin::pin;
use core::task::{Context, Waker};

use anysem_firmware::contestant::{Anysem, Contestant, Fair, Greedy};
use anysem_firmware::systick::instructions_per_round;
use anysem_firmware::{IS_M3, exit, print_row};
use cortex_m_rt::entry;
use panic_semihosting as _;

/// Each count is of a whole round, which leaves the semaphore as it found it.
struct Costs {
    try_acquire: u32,
    acquire: u32,
    hand_off: u32,
    cancel: u32,
    semaphore_bytes: usize,
    future_bytes: usize,
}

/// `semaphore` has one permit.
fn measure(semaphore: &impl Contestant) -> Costs {
    let semaphore = black_box(semaphore);
    let cx = &mut Context::from_waker(black_box(Waker::noop()));
    Costs {
        try_acquire: instructions_per_round(|| assert!(semaphore.try_one().is_some())),
        acquire: instructions_per_round(|| assert!(pin!(semaphore.one()).poll(cx).is_ready())),
        hand_off: instructions_per_round(|| {
            let holder = semaphore.try_one();
            let mut waiter = pin!(semaphore.one());
            assert!(waiter.as_mut().poll(cx).is_pending());
            drop(holder);
            assert!(waiter.poll(cx).is_ready());
        }),
        cancel: {
            let _holder = semaphore.try_one();
            instructions_per_round(|| assert!(pin!(semaphore.one()).poll(cx).is_pending()))
        },
        semaphore_bytes: size_of_val(semaphore),
        future_bytes: size_of_val(&semaphore.one()),
    }
}

#[entry]
fn main() -> ! {
    let [anysem, fair, greedy] = [
        measure(&Anysem::new(1)),
        measure(&Fair::<8>::new(1)),
        measure(&Greedy::new(1)),
    ];
    let all = [&anysem, &fair, &greedy];
    print_row("Instructions", &["anysem", "Fair<8>", "Greedy"]);
    print_row("try_acquire, release", &all.map(|it| it.try_acquire));
    print_row("acquire a free permit, release", &all.map(|it| it.acquire));
    print_row("take, queue, hand off, release", &all.map(|it| it.hand_off));
    print_row("queue, cancel", &all.map(|it| it.cancel));
    print_row("bytes in the semaphore", &all.map(|it| it.semaphore_bytes));
    print_row("bytes in its future", &all.map(|it| it.future_bytes));

    if IS_M3 {
        assert!(
            anysem.try_acquire <= greedy.try_acquire,
            "dearer than Greedy"
        );
    } else {
        assert!(
            3 * anysem.try_acquire <= 2 * fair.try_acquire,
            "not 1.5 times cheaper than Fair"
        );
    }
    exit()
}
