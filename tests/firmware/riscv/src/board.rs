//! What a HAL would provide: start-up, a timer interrupt on each core, output and exit.

use core::arch::{asm, global_asm};
use core::fmt::{self, Write};

const UART: *mut u8 = 0x1000_0000 as _;
const EXIT: *mut u32 = 0x10_0000 as _;
/// Counts at 10 MHz.
const TIME: *const u32 = 0x200_bff8 as _;
/// One 64-bit deadline for each core.
const DEADLINES: *mut [u32; 2] = 0x200_4000 as _;
const TICKS_BETWEEN_INTERRUPTS: u64 = 1_000;
const TIMER_INTERRUPT: usize = 1 << 31 | 7;

// Each core gets 64 KiB of stack. A trap saves the registers that a call may change.
global_asm!(
    r#"
    .section .text.start
    .global start
start:
    csrr a0, mhartid
    addi t0, a0, 1
    slli t0, t0, 16
    la sp, stacks
    add sp, sp, t0
    la t0, trap
    csrw mtvec, t0
    li t0, 1 << 7
    csrs mie, t0
    csrsi mstatus, 8
    j {main}

    .balign 4
trap:
    addi sp, sp, -128
    .irp n, 1, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29, 30, 31
    sw x\n, 4 * \n(sp)
    .endr
    csrr a0, mcause
    call {on_trap}
    .irp n, 1, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29, 30, 31
    lw x\n, 4 * \n(sp)
    .endr
    addi sp, sp, 128
    mret
    "#,
    main = sym crate::main,
    on_trap = sym on_trap,
);

extern "C" fn on_trap(cause: usize) {
    assert_eq!(cause, TIMER_INTERRUPT, "the core took an exception");
    crate::on_timer();
    // Counted from the handler's end, so that a slow host still leaves time for the main loop.
    let deadline = now() + TICKS_BETWEEN_INTERRUPTS;
    // SAFETY: the board has this register, and only this core uses it.
    unsafe {
        DEADLINES
            .add(this_core())
            .write_volatile([deadline as u32, (deadline >> 32) as u32])
    };
}

fn now() -> u64 {
    // SAFETY: the board has this register. Read in this order, a carry gives too early a time,
    // which only brings an interrupt forward.
    let (high, low) = unsafe { (TIME.add(1).read_volatile(), TIME.read_volatile()) };
    u64::from(high) << 32 | u64::from(low)
}

/// 0 or 1.
pub fn this_core() -> usize {
    let id;
    // SAFETY: it only reads a register.
    unsafe { asm!("csrr {}, mhartid", out(reg) id) };
    id
}

pub fn mask_interrupts() {
    // SAFETY: it only stops interrupts.
    unsafe { asm!("csrw mie, zero") };
}

pub fn wait_for_interrupt() {
    // SAFETY: it only pauses.
    unsafe { asm!("wfi") };
}

pub fn print(text: fmt::Arguments<'_>) {
    struct Uart;

    impl Write for Uart {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            // SAFETY: the board has this register.
            text.bytes()
                .for_each(|byte| unsafe { UART.write_volatile(byte) });
            Ok(())
        }
    }

    _ = writeln!(Uart, "{text}");
}

/// Ends QEMU.
pub fn exit(success: bool) -> ! {
    // SAFETY: the board has this register.
    unsafe { EXIT.write_volatile(if success { 0x5555 } else { 1 << 16 | 0x3333 }) };
    loop {
        wait_for_interrupt();
    }
}

#[panic_handler]
fn on_panic(info: &core::panic::PanicInfo<'_>) -> ! {
    print(format_args!("core {}: {info}", this_core()));
    exit(false)
}
