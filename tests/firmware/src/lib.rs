//! What a HAL would provide on a real board, and tools that the tests and benchmarks share.
#![no_std]

pub mod clock;
pub mod contestant;
pub mod latency;
pub mod systick;
pub mod urgent;
pub mod waker;

use core::fmt::Display;

use cortex_m_semihosting::{debug, hprint, hprintln};

/// Whether this is the Cortex-M3 board rather than the Cortex-M0 one.
pub const IS_M3: bool = cfg!(target_has_atomic = "ptr");

/// Ends QEMU with success.
pub fn exit() -> ! {
    debug::exit(debug::EXIT_SUCCESS);
    unreachable!("QEMU has ended")
}

/// Prints a row of a table.
pub fn print_row(name: &str, cells: &[impl Display]) {
    hprint!("{:<36}", name);
    for cell in cells {
        hprint!("{:>9}", cell);
    }
    hprintln!();
}
