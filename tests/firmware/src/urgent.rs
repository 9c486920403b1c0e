//! An executor that runs in an interrupt: above the main executor, and below `SysTick`.

use cortex_m::interrupt::InterruptNumber;
use cortex_m_rt::exception;
use embassy_executor::{InterruptExecutor, SendSpawner};

static EXECUTOR: InterruptExecutor = InterruptExecutor::new();

#[derive(Clone, Copy)]
struct SpareInterrupt;

// SAFETY: both boards have an interrupt 0, and its peripheral is never turned on.
unsafe impl InterruptNumber for SpareInterrupt {
    fn number(self) -> u16 {
        0
    }
}

/// Starts the executor.
pub fn start() -> SendSpawner {
    // SAFETY: no critical section here relies on priorities.
    unsafe {
        let mut controller = cortex_m::Peripherals::steal().NVIC;
        controller.set_priority(SpareInterrupt, 0x80);
    }
    EXECUTOR.start(SpareInterrupt)
}

/// Without a crate for the chip, every interrupt comes here.
#[exception]
unsafe fn DefaultHandler(number: i16) {
    assert!(number == 0, "an interrupt has no handler");
    // SAFETY: this is the executor's interrupt, which only `start` unmasks.
    unsafe { EXECUTOR.on_interrupt() }
}
