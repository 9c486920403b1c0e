//! Acquire, release and cancel, to be weighed and never run.
//!
//! `WEIGH`, set when it is built, names the semaphore. Without it, this is the bare program.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::pin::pin;
use core::task::{Context, Waker};

use anysem_firmware::contestant::{Anysem, Contestant, Fair, Greedy};
use cortex_m_rt::entry;
// A handler that printed would add the same formatting code to any real program.
use panic_halt as _;

fn exercise(semaphore: &impl Contestant, cx: &mut Context<'_>) {
    let mut acquire = pin!(black_box(semaphore).one());
    let gives_up = || black_box(false);
    while black_box(acquire.as_mut().poll(cx)).is_pending() && !gives_up() {}
}

#[entry]
fn main() -> ! {
    let cx = &mut Context::from_waker(black_box(Waker::noop()));
    loop {
        match option_env!("WEIGH") {
            None => cortex_m::asm::nop(),
            Some("anysem") => exercise(&Anysem::new(1), cx),
            Some("Fair") => exercise(&Fair::<8>::new(1), cx),
            Some("Greedy") => exercise(&Greedy::new(1), cx),
            Some(_) => panic!("no such semaphore"),
        }
    }
}
