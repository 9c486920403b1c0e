//! The pool on three runtimes or, with `--cfg loom`, under loom.

#[cfg(loom)]
mod models;
#[cfg(not(loom))]
mod runtimes;

use connection_pool::Connect;
use std::sync::atomic::{AtomicU32, Ordering};

/// Numbers its connections from 0, and refuses to open more than it has.
struct Server {
    opened: AtomicU32,
    capacity: u32,
}

impl Server {
    fn accepting(capacity: u32) -> Self {
        let opened = AtomicU32::new(0);
        Self { opened, capacity }
    }
}

impl Connect for Server {
    type Connection = u32;
    type Error = &'static str;

    async fn connect(&self) -> Result<u32, &'static str> {
        let number = self.opened.fetch_add(1, Ordering::Relaxed);
        (number < self.capacity).then_some(number).ok_or("refused")
    }
}
