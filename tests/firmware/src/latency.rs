//! Finds the longest stretch for which a workload masks interrupts.
//!
//! Nothing is instrumented. The workload runs over and over while interrupts fall due at random
//! instructions, and the handler notes how late it is.

use core::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use portable_atomic::AtomicU32;

use crate::systick::{self, CYCLES_PER_INSTRUCTION};

/// Together these land several interrupts on each instruction of a workload.
const ROUNDS: u32 = 32;
const MAX_GAP: u32 = 20 * CYCLES_PER_INSTRUCTION;

static SOONEST: AtomicU32 = AtomicU32::new(0);
static LATEST: AtomicU32 = AtomicU32::new(0);

/// The program's `SysTick` handler calls this, and does nothing else.
#[inline(always)]
pub fn on_interrupt(random: &mut Rng) {
    let lateness = systick::since_interrupt();
    SOONEST.fetch_min(lateness, Relaxed);
    LATEST.fetch_max(lateness, Relaxed);
    systick::interrupt_after(random.u32(..MAX_GAP));
}

/// The most instructions by which `workload` delays an interrupt.
pub fn longest_stretch(workload: impl Fn()) -> u32 {
    stretch_in_one_run(|| (0..ROUNDS).for_each(|_| workload()))
}

/// As [`longest_stretch`], but a stretch that runs only once may come out 20 instructions short.
pub fn stretch_in_one_run(workload: impl FnOnce()) -> u32 {
    SOONEST.store(u32::MAX, Relaxed);
    LATEST.store(0, Relaxed);
    systick::interrupt_after(MAX_GAP);
    workload();
    systick::stop_interrupts();
    systick::instructions(LATEST.load(Relaxed) - SOONEST.load(Relaxed))
}
