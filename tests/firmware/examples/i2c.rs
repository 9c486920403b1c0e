//! Drivers written for `embedded-hal-async` share one I2C bus, and an urgent one goes first.
//!
//! On a real board, your HAL's I2C replaces `Bus`, and your drivers `read_sensor`.
#![no_std]
#![no_main]

use core::convert::Infallible;

use anysem::Mutex;
use anysem_firmware::{clock, exit};
use cortex_m_rt::exception;
use cortex_m_semihosting::hprintln;
use embassy_executor::Spawner;
use embassy_futures::join::join_array;
use embassy_time::Timer;
use embedded_hal_async::i2c::{ErrorType, I2c, Operation};
use panic_semihosting as _;

/// One driver's handle on a shared bus.
struct Device<'a, B> {
    bus: &'a Mutex<B>,
    priority: i8,
}

impl<B: ErrorType> ErrorType for Device<'_, B> {
    type Error = B::Error;
}

impl<B: I2c> I2c for Device<'_, B> {
    async fn transaction(
        &mut self,
        address: u8,
        operations: &mut [Operation<'_>],
    ) -> Result<(), B::Error> {
        let mut bus = self.bus.lock().priority(self.priority).await;
        bus.transaction(address, operations).await
    }
}

/// A driver, which knows nothing of the sharing.
async fn read_sensor<I: I2c>(mut i2c: I, address: u8) -> Result<u8, I::Error> {
    let mut value = [0];
    i2c.write_read(address, &[0x00], &mut value).await?;
    Ok(value[0])
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    clock::start();
    // To share it among spawned tasks, put it in a `static_cell::StaticCell`.
    let bus = &Mutex::new(Bus { transactions: 0 });
    let read = async |(address, priority)| {
        let Ok(turn) = read_sensor(Device { bus, priority }, address).await;
        hprintln!("sensor {:#x} had turn {}", address, turn);
        turn
    };
    let turns = join_array([(0x40, 0), (0x41, 0), (0x42, 0), (0x68, 5)].map(read)).await;
    assert_eq!(turns, [1, 3, 4, 2]);
    exit()
}

/// QEMU's stand-in for a bus. Each read gives the number of its transaction.
struct Bus {
    transactions: u8,
}

impl ErrorType for Bus {
    type Error = Infallible;
}

impl I2c for Bus {
    async fn transaction(
        &mut self,
        _address: u8,
        operations: &mut [Operation<'_>],
    ) -> Result<(), Infallible> {
        self.transactions += 1;
        for operation in operations {
            Timer::after_millis(1).await;
            if let Operation::Read(buffer) = operation {
                buffer.fill(self.transactions);
            }
        }
        Ok(())
    }
}

#[exception]
fn SysTick() {
    clock::tick();
}
