//! Every way to hold or wait has a row with the caller's own line, and leaves none behind.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;

use anysem::{
    BargingSemaphore, KeyedPool, Limiter, Mutex, MutexGuard, PollSemaphore, Pool, Rate,
    RateLimiter, Retry, RwLock, Semaphore, SerialQueue, SharedPool, channel, diagnostics,
};
use anysem_testkit::{Executor, secs};
use futures_core::Stream;

use crate::support::*;

/// Checks that each `$call` adds a row that begins with `$row` and ends with the call's line.
macro_rules! rows {
    ($row:literal: $($call:expr),+) => {$({
        let _kept = $call;
        assert_row($row, line!());
    })+};
}

#[track_caller]
fn assert_row(row: &str, line: u32) {
    let (report, site) = (plain(&report()), format!("{}:{line}", file!()));
    let is_it = |it: &str| it.starts_with(row) && it.ends_with(&site);
    assert!(report.lines().any(is_it), "no {row:?} at {site}:\n{report}");
    let sites = report.split_whitespace().filter(|it| it.contains(".rs:"));
    let foreign: Vec<_> = sites.filter(|it| !it.starts_with(file!())).collect();
    assert!(foreign.is_empty(), "lines of anysem's own:\n{report}");
}

/// A source that always has an item.
struct Units;

impl Stream for Units {
    type Item = ();

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<()>> {
        Poll::Ready(Some(()))
    }
}

async fn next(stream: impl Stream) {
    let mut stream = pin!(stream);
    poll_fn(|cx| stream.as_mut().poll_next(cx)).await;
}

#[test]
fn of_semaphores() {
    let _alone = alone();
    let semaphore = Arc::new(Semaphore::new(3));
    let mut held = semaphore.try_acquire_many(3).unwrap();
    let arc = || Arc::clone(&semaphore);
    let mut polled = PollSemaphore::new(arc());
    rows!("waiting 1 permit": Task::start(semaphore.acquire()), Task::start(arc().acquire_owned()));
    rows!("waiting 2 permits": Task::start(semaphore.request(2).priority(1).acquire()));
    rows!("waiting 1 permit": Task::start(poll_fn(|cx| polled.poll_acquire(cx))));

    let part = held.split(1).unwrap();
    assert_shows("holding 2 permits");
    assert_shows("holding 1 permit");
    held.merge(part);
    assert_shows("holding 3 permits");
    drop(polled);

    let barging = BargingSemaphore::new(1, 4);
    rows!("holding 1 permit": (barging.try_acquire(), Task::start(barging.acquire())));
    rows!("waiting 2 permits": Task::start(barging.acquire_many(2)));
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn of_locks() {
    let _alone = alone();
    let (mutex, lock) = (Arc::new(Mutex::new(())), Arc::new(RwLock::default()));
    let waiter = || Task::start(mutex.lock());
    rows!("holding lock": (MutexGuard::map(mutex.blocking_lock(), |it| it), waiter()));
    rows!("waiting lock": (mutex.try_lock(), Task::start(Arc::clone(&mutex).lock_owned())));

    let writer = || Task::start(async { *lock.write().await = () });
    rows!("holding write": (lock.try_write(), writer()));
    rows!("holding read": (lock.blocking_write().downgrade(), writer()));
    rows!("waiting read": (lock.try_write(), Task::start(Arc::clone(&lock).read_owned())));
    rows!("waiting write": (lock.try_read(), Task::start(Arc::clone(&lock).write_owned())));
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn of_pools() {
    let _alone = alone();
    let (pool, executor) = (Arc::new(Pool::new(1)), Executor::new());
    let (waiter, job) = (|| Task::start(pool.acquire()), |()| endless());
    rows!("holding 1 slot": (pool.try_acquire(), waiter()), (pool.blocking_acquire(), waiter()));
    rows!("holding 1 slot": (Arc::clone(&pool).try_acquire_owned(), waiter()));
    rows!("holding 1 slot": (Task::start(pool.run(endless())), waiter()));
    rows!("holding 1 slot": Task::start(pool.map([(); 2], job)));
    assert_eq!(report(), "Nothing is waiting.\n");

    let held = pool.try_acquire();
    rows!("waiting 1 slot": Task::start(Arc::clone(&pool).acquire_owned()));
    rows!("waiting 1 slot": Task::start(pool.try_map([()], job)));
    rows!("waiting 1 slot": Task::start(pool.first_ok([()], job)));
    rows!("waiting 1 slot": Task::start(next(pool.stream(Units, job))));
    rows!("waiting 1 slot": Task::start(next(pool.stream_unordered(Units, job))));
    rows!("waiting 1 slot": Task::start(pool.spawn_map(&executor, [()], job)));
    rows!("waiting 1 slot": Task::start(next(pool.spawn_stream(&executor, Units, job))));
    drop(held);

    let keyed = KeyedPool::new(1);
    rows!("holding 1 slot": (keyed.try_acquire(1), Task::start(keyed.acquire(1))));
    rows!("waiting 1 slot": [(); 2].map(|()| Task::start(keyed.run(1, endless()))));
    let queue = SerialQueue::new();
    rows!("waiting 1 permit": [(); 2].map(|()| Task::start(queue.enqueue(endless()))));
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn a_map_has_a_row_for_each_running_job_and_none_for_a_finished_one() {
    let _alone = alone();
    let pool = Pool::new(2);
    let _map = Task::start(pool.map(0..9, |item| async move {
        if item >= 5 {
            _ = endless().await;
        }
    }));
    assert_eq!(report().matches("holding").count(), 2);
    assert_shows("2 of 2 in use");
}

#[test]
fn of_limiters() {
    let _alone = alone();
    let clock = Executor::new().clock();
    let limiter = Limiter::builder(clock.clone()).limit(2).build();
    let waiter = || Task::start(limiter.acquire().weight(2));
    rows!("holding 1 slot": (limiter.try_acquire(), waiter()));
    rows!("holding 2 slots": (Task::start(limiter.run(|_| endless()).weight(2)), waiter()));
    rows!("holding 1 slot": (Task::start(limiter.run_once(endless())), waiter()));
    rows!("holding 1 slot": (Executor::new().block_on(limiter.acquire()), waiter()));
    rows!("waiting 1 slot": Task::start(limiter.map([(); 3], |(), _| endless())));
    rows!("waiting 1 slot": Task::start(next(limiter.stream_unordered(Units, |(), _| endless()))));

    let rate = RateLimiter::new(clock, Rate::per_second(1).burst(2));
    assert_eq!(rate.try_acquire_many(2), Ok(true));
    rows!("waiting 1 token": Task::start(rate.acquire()));
    rows!("waiting 2 tokens": Task::start(rate.acquire_many(2)));
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn a_job_that_backs_off_holds_nothing() {
    let _alone = alone();
    let builder = Limiter::builder(Executor::new().clock());
    let limiter = builder.limit(1).retry(Retry::new()).build();
    let _backing_off = Task::start(limiter.run(|_| async { Err::<(), ()>(()) }));
    let _others = (limiter.try_acquire(), Task::start(limiter.acquire()));
    assert_eq!(report().matches("holding").count(), 1);
}

#[test]
fn what_waits_inside_a_channel_or_for_idleness_has_no_row() {
    let _alone = alone();
    let (_sender, receiver) = channel::bounded::<()>(1);
    let pool = Pool::new(1);
    let _slot = pool.try_acquire();
    let _tasks = (Task::start(receiver.recv()), Task::start(pool.wait_idle()));
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn blocked_threads_are_seen_from_another_thread() {
    let _alone = alone();
    let (semaphore, pool) = (Semaphore::new(0), Pool::new(1));
    pool.pause();
    let seen = thread::scope(|scope| {
        scope.spawn(|| drop(semaphore.blocking_acquire_timeout(secs(600))));
        scope.spawn(|| drop(pool.blocking_acquire()));
        while semaphore.queued() == 0 || !report().contains("Pool #") {
            thread::yield_now();
        }
        let seen = plain(&report());
        semaphore.close();
        pool.resume();
        seen
    });
    assert!(seen.contains("waiting 1 permit thread"), "{seen}");
    assert!(seen.contains("waiting 1 slot thread"), "{seen}");
}

#[test]
fn many_rows_of_one_line_are_counted_unless_all_are_asked_for() {
    let _alone = alone();
    let semaphore = Semaphore::new(0);
    let _waiters = [(); 25].map(|()| Task::start(semaphore.acquire()));
    let report = diagnostics::report();
    assert_eq!(format!("{report}").matches("1 permit").count(), 10);
    assert_eq!(format!("{report:#}").matches("1 permit").count(), 25);
    assert_shows("waiting 15 more at");
}
