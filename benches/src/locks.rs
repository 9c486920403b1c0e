//! The races of `Mutex` and `RwLock`.

use std::hint::black_box;
use std::pin::pin;
use std::time::Duration;

use crate::contender::{ready, yield_now};
use crate::executor::Executor;
use crate::race::{Entrant, Track, timed};
use crate::semaphore::TASKS;

/// A lock behind one interface. A mutex reads as it writes.
trait Lock: Default + Sync + 'static {
    fn shared(&'static self) -> impl Future<Output: Send> + Send;
    fn exclusive(&'static self) -> impl Future<Output: Send> + Send;

    /// A lock that tasks can borrow, on cache lines of its own.
    fn leaked() -> &'static Self {
        #[repr(align(128))]
        struct Aligned<T>(T);
        &Box::leak(Box::new(Aligned(Self::default()))).0
    }
}

macro_rules! locks {
    ($($type:ty: $shared:ident, $exclusive:ident;)*) => {$(
        impl Lock for $type {
            #[inline]
            fn shared(&'static self) -> impl Future<Output: Send> + Send {
                self.$shared()
            }

            #[inline]
            fn exclusive(&'static self) -> impl Future<Output: Send> + Send {
                self.$exclusive()
            }
        }
    )*};
}

locks! {
    anysem::Mutex<u64>: lock, lock;
    tokio::sync::Mutex<u64>: lock, lock;
    async_lock::Mutex<u64>: lock, lock;
    anysem::RwLock<u64>: read, write;
    tokio::sync::RwLock<u64>: read, write;
    async_lock::RwLock<u64>: read, write;
}

/// One entrant for each library's `$lock`, each running its own copy of `$work`.
macro_rules! entrants {
    ($lock:ident, $work:ident($($argument:expr),*)) => {
        vec![
            Entrant::new("anysem", |n| $work::<anysem::$lock<u64>>(n, $($argument),*)),
            Entrant::new("tokio", |n| $work::<tokio::sync::$lock<u64>>(n, $($argument),*)),
            Entrant::new("async-lock", |n| $work::<async_lock::$lock<u64>>(n, $($argument),*))
                .fair(false),
        ]
    };
}

pub(crate) fn run(track: &mut Track) {
    let (one, two) = (Executor::tokio(1), Executor::tokio(2));
    let uncontended = [
        ("Mutex", entrants!(Mutex, writes())),
        ("RwLock, reads", entrants!(RwLock, reads())),
        ("RwLock, writes", entrants!(RwLock, writes())),
    ];
    for (name, entrants) in uncontended {
        track.race(&format!("{name}, uncontended"), 500_000, entrants);
    }
    for (threads, executor) in [("1 thread", &one), ("2 threads", &two)] {
        let contended = [
            ("Mutex", entrants!(Mutex, tasks(executor, 1))),
            (
                "RwLock, 1 write in 10",
                entrants!(RwLock, tasks(executor, 10)),
            ),
            (
                "RwLock, 1 write in 100",
                entrants!(RwLock, tasks(executor, 100)),
            ),
        ];
        for (name, entrants) in contended {
            let title = format!("{name}, {TASKS} tasks, {threads}");
            track.race(&title, 64_000, entrants);
        }
    }
}

fn reads<L: Lock>(operations: usize) -> Duration {
    let lock = L::leaked();
    timed(|| (0..operations).for_each(|_| drop(ready(pin!(black_box(lock).shared())))))
}

fn writes<L: Lock>(operations: usize) -> Duration {
    let lock = L::leaked();
    timed(|| (0..operations).for_each(|_| drop(ready(pin!(black_box(lock).exclusive())))))
}

/// Every task holds the lock across a yield, which is what an async lock is for.
fn tasks<L: Lock>(operations: usize, executor: &Executor, write_every: usize) -> Duration {
    let lock = L::leaked();
    let task = |index: usize| async move {
        for round in 0..operations / TASKS {
            if (index * 7 + round).is_multiple_of(write_every) {
                let _guard = lock.exclusive().await;
                yield_now().await;
            } else {
                let _guard = lock.shared().await;
                yield_now().await;
            }
        }
    };
    timed(|| drop(executor.run_all((0..TASKS).map(task))))
}
