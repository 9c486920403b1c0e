//! The races of `Mutex` and `RwLock`.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::contender::{ready, yield_now};
use crate::executor::Executor;
use crate::ordered_lock::OrderedLock;
use crate::race::{Entrant, Track, timed};
use crate::semaphore::TASKS;
use crate::table::{Table, count};

const OPERATIONS: usize = 64_000;
/// Where nearly every task reads, the number of tasks decides who wins.
const READING_TASKS: [usize; 3] = [16, TASKS, 256];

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
    OrderedLock: read, write;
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
        let mut race = |name: &str, task_count: usize, entrants| {
            let title = format!("{name}, {task_count} tasks, {threads}");
            track.race(&title, OPERATIONS, entrants);
        };
        race("Mutex", TASKS, entrants!(Mutex, tasks(executor, TASKS, 1)));
        let entrants = entrants!(RwLock, tasks(executor, TASKS, 10));
        race("RwLock, 1 write in 10", TASKS, entrants);
        for task_count in &READING_TASKS {
            let mut entrants = entrants!(RwLock, tasks(executor, *task_count, 100));
            if std::ptr::eq(executor, &one) {
                let run = |n| tasks::<OrderedLock>(n, executor, *task_count, 100);
                entrants.push(Entrant::new("order alone", run));
            }
            race("RwLock, 1 write in 100", *task_count, entrants);
        }
    }
    waits(track, &one);
}

/// What the order of each `RwLock` costs and buys, where nearly every task reads. It runs on one
/// thread, so the operating system has no part in it.
fn waits(track: &mut Track, executor: &Executor) {
    if !track.starts("RwLock waits") {
        return;
    }
    let operations = track.scaled(OPERATIONS);
    let header = ["", "Waits in 100 locks", "Longest wait, in locks by others"];
    let mut table = Table::new("docs/benchmarks.md: RwLock waits", header);
    for task_count in READING_TASKS {
        let ours = count_waits::<anysem::RwLock<u64>>(operations, executor, task_count);
        let peers = count_waits::<async_lock::RwLock<u64>>(operations, executor, task_count);
        for (name, (waits, longest)) in [("anysem", ours), ("async-lock", peers)] {
            let cells = [waits * 100 / operations, longest].map(count);
            table.row(&format!("{task_count} tasks: {name}"), cells);
        }
    }
    table.print();
}

/// How often a lock was pending, and the most locks by others that one waited through.
fn count_waits<L: Lock>(
    operations: usize,
    executor: &Executor,
    task_count: usize,
) -> (usize, usize) {
    async fn hold(lock: impl Future, taken: &AtomicUsize, counts: &mut (usize, usize)) {
        let (mut lock, before) = (pin!(lock), taken.load(Relaxed));
        let _guard = poll_fn(|cx| {
            let poll = lock.as_mut().poll(cx);
            counts.0 += usize::from(poll.is_pending());
            poll
        })
        .await;
        counts.1 = counts.1.max(taken.fetch_add(1, Relaxed) - before);
        yield_now().await;
    }
    let (lock, taken) = (L::leaked(), &*Box::leak(Box::new(AtomicUsize::new(0))));
    let task = |index: usize| async move {
        let mut counts = (0, 0);
        for round in 0..operations / task_count {
            match writes_in(index, round, 100) {
                true => hold(lock.exclusive(), taken, &mut counts).await,
                false => hold(lock.shared(), taken, &mut counts).await,
            }
        }
        counts
    };
    let counts = executor.run_all((0..task_count).map(task)).into_iter();
    counts.fold((0, 0), |all, one| (all.0 + one.0, all.1.max(one.1)))
}

fn writes_in(task: usize, round: usize, write_every: usize) -> bool {
    (task * 7 + round).is_multiple_of(write_every)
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
fn tasks<L: Lock>(
    operations: usize,
    executor: &Executor,
    task_count: usize,
    write_every: usize,
) -> Duration {
    let lock = L::leaked();
    let task = |index: usize| async move {
        for round in 0..operations / task_count {
            if writes_in(index, round, write_every) {
                let _guard = lock.exclusive().await;
                yield_now().await;
            } else {
                let _guard = lock.shared().await;
                yield_now().await;
            }
        }
    };
    timed(|| drop(executor.run_all((0..task_count).map(task))))
}
