//! The core's timer, as a source of interrupts and, under `-icount`, a counter of instructions.

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

/// The core's clock on the MPS2 and on the micro:bit.
pub const HERTZ: u32 = if crate::IS_M3 { 25_000_000 } else { 16_000_000 };

/// The 24-bit counter runs down from here, which takes 2.6 million instructions or more.
const TOP: u32 = 0x00ff_ffff;

/// `-icount shift=8` makes an instruction last 256 ns.
const CYCLES_PER_1000_INSTRUCTIONS: u64 = HERTZ as u64 * 256 / 1_000_000;

/// A step in time that is short enough to miss no instruction.
pub const CYCLES_PER_INSTRUCTION: u32 = (CYCLES_PER_1000_INSTRUCTIONS / 1000) as u32;

fn timer() -> SYST {
    // SAFETY: only this module uses the timer, and no memory's safety depends on its registers.
    unsafe { cortex_m::Peripherals::steal() }.SYST
}

#[inline(always)]
fn restart(cycles: u32) {
    let mut timer = timer();
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(cycles);
    timer.enable_counter();
    timer.clear_current();
}

/// Raises `SysTick` at a steady pace, starting anew.
pub fn interrupt_every(cycles: u32) {
    restart(cycles - 1);
    timer().enable_interrupt();
}

/// Raises `SysTick` after `cycles`, and then counts for [`since_interrupt`].
#[inline(never)]
pub fn interrupt_after(cycles: u32) {
    // Long enough to set the second reload.
    const HEAD_START: u32 = 6 * CYCLES_PER_INSTRUCTION;
    interrupt_every(HEAD_START + cycles);
    timer().set_reload(TOP);
}

/// Raises no more interrupts.
pub fn stop_interrupts() {
    timer().disable_interrupt();
}

/// The cycles since the interrupt of [`interrupt_after`] fell due.
#[inline(always)]
pub fn since_interrupt() -> u32 {
    TOP - SYST::get_current()
}

/// The instructions that take `cycles`.
pub fn instructions(cycles: u32) -> u32 {
    let per_1000 = CYCLES_PER_1000_INSTRUCTIONS;
    ((u64::from(cycles) * 1000 + per_1000 / 2) / per_1000) as u32
}

/// The instructions that `round` takes on average, with the loop around it.
#[inline(never)]
pub fn instructions_per_round(mut round: impl FnMut()) -> u32 {
    const ROUNDS: u32 = 1000;
    restart(TOP);
    for _ in 0..ROUNDS {
        round();
    }
    let cycles = TOP - SYST::get_current();
    assert!(!timer().has_wrapped(), "too long to measure");
    (instructions(cycles) + ROUNDS / 2) / ROUNDS
}
