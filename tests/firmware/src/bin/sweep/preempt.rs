//! Interrupting one closure with another.

use core::cell::Cell;
use core::mem::transmute;

use anysem_firmware::systick;
use cortex_m_rt::exception;
use critical_section::Mutex;

type Handler<'a> = &'a mut (dyn FnMut() + Send);

static HANDLER: Mutex<Cell<Option<Handler<'static>>>> = Mutex::new(Cell::new(None));

fn replace_handler(handler: Option<Handler<'static>>) -> Option<Handler<'static>> {
    critical_section::with(|section| HANDLER.borrow(section).replace(handler))
}

#[exception]
fn SysTick() {
    if let Some(handler) = replace_handler(None) {
        handler();
    }
}

/// Runs `task`, and `handler` in an interrupt `cycles` later. Returns whether `task` was over by then.
pub fn preempt(cycles: u32, task: impl FnOnce(), handler: Handler<'_>) -> bool {
    // SAFETY: it is taken back below, and a panic does not unwind.
    replace_handler(Some(unsafe {
        transmute::<Handler<'_>, Handler<'static>>(handler)
    }));
    systick::interrupt_after(cycles);
    task();
    systick::stop_interrupts();
    replace_handler(None).map(|late| late()).is_some()
}
