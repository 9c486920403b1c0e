//! Finds the longest stretch with interrupts masked, and fails if it grows with the queue.
#![no_std]
#![no_main]

use core::arch::asm;
use core::array;
use core::pin::pin;

use anysem::{Pool, Semaphore};
use anysem_firmware::contestant::{Contestant, Fair};
use anysem_firmware::latency::{longest_stretch, on_interrupt};
use anysem_firmware::waker::CountingWaker;
use anysem_firmware::{exit, print_row};
use cortex_m_rt::{entry, exception};
use embassy_futures::select::select_array;
use fastrand::Rng;
use panic_semihosting as _;

/// How far two samplings of one stretch may differ, in instructions.
const SLACK: u32 = 8;

static TASKS: [CountingWaker; 2] = [const { CountingWaker::new() }; 2];

#[exception]
fn SysTick() {
    static mut RANDOM: Rng = Rng::with_seed(1);
    on_interrupt(RANDOM);
}

/// Queues the acquires that `acquire` makes, has each change its waker, calls `then`, and drops
/// them from the first on.
#[inline(never)]
fn crowd<const WAITERS: usize, F: Future>(acquire: impl FnMut(usize) -> F, then: impl FnOnce()) {
    let mut waiters = pin!(select_array::<F, WAITERS>(array::from_fn(acquire)));
    for task in &TASKS {
        assert!(task.poll(waiters.as_mut()).is_pending());
    }
    then();
}

/// One crowd cancels. Another is granted in part, and then closed out.
fn semaphore<const WAITERS: usize>(priority: fn(usize) -> i8) -> u32 {
    longest_stretch(|| {
        let semaphore = Semaphore::new(0);
        let acquire = |nth| semaphore.request(1).priority(priority(nth)).acquire();
        crowd::<WAITERS, _>(acquire, || ());
        crowd::<WAITERS, _>(acquire, || {
            semaphore.add_permits(WAITERS / 4);
            semaphore.add_permits_up_to(WAITERS / 4, 0);
            semaphore.close();
        });
    })
}

/// Half of the crowd is granted, and half cancels.
fn pool<const WAITERS: usize>() -> u32 {
    longest_stretch(|| {
        let pool = Pool::new(WAITERS / 2);
        pool.pause();
        crowd::<WAITERS, _>(|_| pool.acquire(), || pool.resume());
    })
}

/// Half of the crowd may go, and all of it cancels.
fn embassy_fair<const WAITERS: usize>() -> u32 {
    longest_stretch(|| {
        let semaphore = Fair::<WAITERS>::new(0);
        crowd::<WAITERS, _>(|_| semaphore.one(), || semaphore.add(WAITERS / 2));
    })
}

#[entry]
fn main() -> ! {
    let known = longest_stretch(|| {
        for _ in 0..10 {
            // SAFETY: it only masks interrupts and unmasks them again.
            unsafe { asm!("cpsid i", "2: subs {0}, #1", "bne 2b", "cpsie i", inout(reg) 49 => _) };
        }
    });
    assert_eq!(known, 100, "the method is off");

    let same = |_| 0;
    // Each arrival outranks all the others, which moves every level of the queue's tree.
    let rising = |nth| nth as i8;
    let one_priority = [semaphore::<4>(same), semaphore::<64>(same)];
    let mixed = [semaphore::<4>(rising), semaphore::<64>(rising)];
    let pool = [pool::<4>(), pool::<64>()];

    print_row("Instructions masked, with waiters", &[4, 64]);
    print_row("Semaphore, one priority", &one_priority);
    print_row("Semaphore, each its own priority", &mixed);
    print_row("Pool", &pool);
    print_row(
        "embassy-sync Fair",
        &[embassy_fair::<4>(), embassy_fair::<64>()],
    );

    // The tree has nine levels, and 24 rising priorities already reach them all.
    let all_levels = semaphore::<24>(rising);
    for [few, many] in [one_priority, pool, [all_levels, mixed[1]]] {
        assert!(many <= few + SLACK, "a stretch grew from {few} to {many}");
    }
    exit()
}
