//! Retry, timeout, rate, batches, `SerialQueue` and the channel, on a virtual clock.

mod batches;
mod blocking;
mod channel;
mod channel_many;
mod channel_reserve;
mod channel_static;
mod rate;
mod rate_properties;
mod rate_queue;
mod retry;
mod serial_queue;
mod timeout;

use std::panic::{UnwindSafe, catch_unwind};

#[track_caller]
fn assert_panics_naming<T>(cause: &str, call: impl FnOnce() -> T + UnwindSafe) {
    let payload = catch_unwind(call).err().expect("it did not panic");
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap();
    assert!(message.contains(cause), "{message}");
}
