//! Finds the longest stretch with interrupts masked, and fails if it grows with the queue.
//!
//! Nothing is instrumented. A workload runs over and over while interrupts fall due at random
//! instructions, and the handler notes how late it is.
#![no_std]
#![no_main]

use core::arch::asm;
use core::array;
use core::hint::black_box;
use core::pin::pin;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use anysem::{Pool, Rate, RateLimiter, Semaphore};
use anysem_embassy::Embassy;
use anysem_firmware::contestant::{Contestant, Fair};
use anysem_firmware::systick::{self, CYCLES_PER_INSTRUCTION};
use anysem_firmware::waker::CountingWaker;
use anysem_firmware::{clock, exit, print_row};
use cortex_m_rt::{entry, exception};
use embassy_futures::select::select_array;
use fastrand::Rng;
use panic_semihosting as _;
use portable_atomic::AtomicU32;

/// Together these land several interrupts on each instruction of a workload.
const ROUNDS: u32 = 32;
const MAX_GAP: u32 = 20 * CYCLES_PER_INSTRUCTION;
/// How far two samplings of one stretch may differ, in instructions.
const SLACK: u32 = 8;

static SOONEST: AtomicU32 = AtomicU32::new(0);
static LATEST: AtomicU32 = AtomicU32::new(0);
static TASKS: [CountingWaker; 2] = [const { CountingWaker::new() }; 2];

#[exception]
fn SysTick() {
    static mut RANDOM: Rng = Rng::with_seed(1);
    let lateness = systick::since_interrupt();
    SOONEST.fetch_min(lateness, Relaxed);
    LATEST.fetch_max(lateness, Relaxed);
    systick::interrupt_after(RANDOM.u32(..MAX_GAP));
}

/// The most instructions by which `workload` delays an interrupt.
fn longest_stretch(workload: impl Fn()) -> u32 {
    SOONEST.store(u32::MAX, Relaxed);
    LATEST.store(0, Relaxed);
    systick::interrupt_after(MAX_GAP);
    (0..ROUNDS).for_each(|_| workload());
    systick::stop_interrupts();
    systick::instructions(LATEST.load(Relaxed) - SOONEST.load(Relaxed))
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

/// Its waiters are a semaphore's, so only its own arithmetic is left to measure.
fn rate_limiter() -> [u32; 2] {
    let rates = [7, 9].map(|tokens| Rate::per(tokens, Duration::from_millis(11)));
    let limiter = RateLimiter::new(Embassy, rates[0]);
    let start = longest_stretch(|| {
        clock::tick();
        black_box([limiter.try_acquire(), limiter.try_acquire()]);
    });
    let set_rate = longest_stretch(|| {
        for rate in rates {
            limiter.set_rate(black_box(rate));
        }
    });
    [start, set_rate]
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
    let [start, set_rate] = rate_limiter();
    print_row("RateLimiter, a start", &[start]);
    print_row("RateLimiter::set_rate", &[set_rate]);

    // The tree has nine levels, and 24 rising priorities already reach them all.
    let all_levels = semaphore::<24>(rising);
    for [few, many] in [one_priority, pool, [all_levels, mixed[1]]] {
        assert!(many <= few + SLACK, "a stretch grew from {few} to {many}");
    }
    exit()
}
