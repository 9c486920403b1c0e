//! A critical section for two cores: it masks this core's interrupts, and locks the other out.
//!
//! The lock is the one-bit algorithm of Burns and Lamport, which needs no compare-and-swap.

use core::arch::asm;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::board::this_core;

static WANTS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// The bit of `mstatus` that lets interrupts in.
const INTERRUPTS_ON: u8 = 8;
const NESTED: u8 = 1;

struct TwoCores;
critical_section::set_impl!(TwoCores);

// SAFETY: between `acquire` and the outermost `release`, this core takes no interrupt and the other
// cannot pass `lock`. `SeqCst` orders one section before the next.
unsafe impl critical_section::Impl for TwoCores {
    unsafe fn acquire() -> u8 {
        let status: usize;
        // SAFETY: it only masks interrupts.
        unsafe { asm!("csrrci {}, mstatus, 8", out(reg) status) };
        if WANTS[this_core()].load(SeqCst) {
            return NESTED;
        }
        lock();
        status as u8 & INTERRUPTS_ON
    }

    unsafe fn release(before: u8) {
        if before != NESTED {
            WANTS[this_core()].store(false, SeqCst);
        }
        if before == INTERRUPTS_ON {
            // SAFETY: this was the outermost section, and it found interrupts on.
            unsafe { asm!("csrsi mstatus, 8") };
        }
    }
}

fn lock() {
    let core = this_core();
    WANTS[core].store(true, SeqCst);
    while WANTS[1 - core].load(SeqCst) {
        // Core 1 gives way.
        WANTS[core].store(core == 0, SeqCst);
        while WANTS[1 - core].load(SeqCst) {
            spin_loop();
        }
        WANTS[core].store(true, SeqCst);
    }
}
