use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use anysem::{Spawn, Timer};
use async_task::{Builder, Runnable, Task};
use parking_lot::Mutex;

use crate::{Clock, CountingWaker};

/// Runs tasks on the calling thread in the order they were woken, and moves its [`Clock`] on
/// whenever all of them are waiting. Clones share their tasks.
#[derive(Clone, Debug, Default)]
pub struct Executor {
    clock: Clock,
    woken: Arc<Mutex<VecDeque<Runnable>>>,
}

impl Executor {
    /// An executor with an exact clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// An executor that drives `clock`.
    pub fn with_clock(clock: Clock) -> Self {
        Self {
            clock,
            woken: Arc::default(),
        }
    }

    /// The clock that this executor drives.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    /// Runs `future`, and the spawned tasks beside it, until it finishes.
    ///
    /// # Panics
    ///
    /// If it never can: nothing is awake and no sleep is due to end.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        let waker = CountingWaker::new();
        loop {
            let wakes = waker.wakes();
            if let Poll::Ready(output) = waker.poll(future.as_mut()) {
                return output;
            }
            self.run_woken();
            while waker.wakes() == wakes {
                assert!(
                    self.run_woken() || self.clock.advance_to_next(),
                    "deadlock at {:?}: every task waits and no sleep will end",
                    self.clock.now()
                );
            }
        }
    }

    /// Runs the spawned tasks until all of them wait, without moving the clock.
    pub fn run_until_stalled(&self) {
        while self.run_woken() {}
    }

    /// Like [`Spawn::spawn`], for a future that is not `Send`.
    pub fn spawn_local<F: Future + 'static>(&self, future: F) -> Task<F::Output> {
        let woken = Arc::clone(&self.woken);
        let (runnable, task) =
            async_task::spawn_local(future, move |task| woken.lock().push_back(task));
        runnable.schedule();
        task
    }

    /// Polls each woken task once. Returns whether there was any.
    fn run_woken(&self) -> bool {
        let woken = std::mem::take(&mut *self.woken.lock());
        let any = !woken.is_empty();
        for task in woken {
            task.run();
        }
        any
    }
}

impl Spawn for Executor {
    type Task<T: Send + 'static> = Task<T>;

    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let woken = Arc::clone(&self.woken);
        let (runnable, task) = Builder::new()
            .propagate_panic(true)
            .spawn(|()| future, move |task| woken.lock().push_back(task));
        runnable.schedule();
        task
    }
}
