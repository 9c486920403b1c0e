//! Real threads acquire, cancel and change wakers at random. Made for the sanitizers and Miri:
//! every waiter is freed the moment its future ends, and the locks guard a plain value.
//!
//! `ANYSEM_STRESS_ROUNDS` sets the rounds for each thread.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::thread;

use anysem_core::{BargingSemaphore, Mutex, Semaphore};
use fastrand::Rng;

use crate::sized;
use crate::task::Task;

fn on_threads(round: impl Fn(&mut Rng) + Sync) {
    let rounds = std::env::var("ANYSEM_STRESS_ROUNDS").map_or(sized(5_000, 12), |rounds| {
        rounds
            .parse()
            .expect("ANYSEM_STRESS_ROUNDS is not a number")
    });
    thread::scope(|scope| {
        for seed in 0..sized(4, 3) {
            let (mut random, round) = (Rng::with_seed(seed), &round);
            scope.spawn(move || (0..rounds).for_each(|_| round(&mut random)));
        }
    });
}

/// Polls a few times with changing wakers, then either gives up or sleeps until it is woken.
fn wait_or_cancel<F: Future>(future: F, random: &mut Rng) -> Option<F::Output> {
    let mut task = Task::new(future);
    for _ in 0..random.u8(..4) {
        if let Poll::Ready(output) = task.poll() {
            return Some(output);
        }
        task.change_waker();
    }
    let patient = random.u8(..4) == 0;
    patient.then(|| futures_executor::block_on(poll_fn(|cx| task.poll_with(cx.waker()))))
}

#[test]
fn the_limit_holds_and_every_permit_comes_back() {
    const LIMIT: usize = 4;
    let semaphore = Semaphore::new(LIMIT);
    // Relaxed, so that it hides no missing ordering from ThreadSanitizer.
    let in_use = AtomicUsize::new(0);
    on_threads(|random| {
        let weight = random.usize(1..=LIMIT);
        let request = semaphore.request(weight).priority(random.i8(-1..=1));
        let permit = match random.u8(..16) {
            0 => request.try_acquire().ok(),
            #[cfg(feature = "std")]
            1 => request.blocking_acquire().ok(),
            2 => {
                semaphore.reduce_permits(weight);
                semaphore.add_permits(weight);
                None
            }
            _ => wait_or_cancel(request.acquire(), random).map(Result::unwrap),
        };
        if permit.is_some() {
            assert!(in_use.fetch_add(weight, Relaxed) + weight <= LIMIT);
            // Queues behind its own permit, which keeps the list busy.
            drop(Task::waiting(semaphore.request(LIMIT).acquire()));
            in_use.fetch_sub(weight, Relaxed);
        }
    });
    assert_eq!(
        (semaphore.available_permits(), semaphore.queued()),
        (LIMIT, 0)
    );
}

#[test]
fn the_mutex_loses_no_write() {
    let mutex = Mutex::new(0);
    let locks = AtomicUsize::new(0);
    on_threads(|random| {
        if let Some(mut guard) = wait_or_cancel(mutex.lock(), random) {
            let before = *guard;
            drop(Task::waiting(mutex.lock()));
            *guard = before + 1;
            locks.fetch_add(1, Relaxed);
        }
    });
    assert_eq!(*mutex.try_lock().unwrap(), locks.into_inner());
}

#[test]
fn a_barging_limit_holds_and_every_permit_comes_back() {
    const LIMIT: u32 = 4;
    let semaphore = BargingSemaphore::new(LIMIT as usize, 2);
    let in_use = AtomicU32::new(0);
    on_threads(|random| {
        let weight = random.u32(1..=LIMIT);
        let permit = match random.u8(..8) {
            0 => semaphore.try_acquire_many(weight).ok(),
            _ => wait_or_cancel(semaphore.acquire_many(weight), random).map(Result::unwrap),
        };
        if permit.is_some() {
            assert!(in_use.fetch_add(weight, Relaxed) + weight <= LIMIT);
            drop(Task::waiting(semaphore.acquire_many(LIMIT)));
            in_use.fetch_sub(weight, Relaxed);
        }
    });
    assert_eq!(semaphore.queued(), 0);
    assert!(semaphore.try_acquire_many(LIMIT).is_ok());
    assert_eq!(semaphore.available_permits(), LIMIT as usize);
}

#[cfg(feature = "std")]
#[test]
fn a_mix_of_every_kind_of_wait_leaves_everything_free() {
    use std::sync::Arc;
    use std::time::Duration;

    use anysem_core::{PollSemaphore, RwLock, RwLockWriteGuard};

    let (semaphore, barging) = (Arc::new(Semaphore::new(1)), BargingSemaphore::new(1, 1));
    let (lock, writes) = (Arc::new(RwLock::new(0)), AtomicUsize::new(0));
    let write = |value: &mut usize| {
        *value += 1;
        writes.fetch_add(1, Relaxed);
    };
    // Every guard is held over a yield, so that the others have to wait.
    fn hold<T>(guard: T) {
        thread::yield_now();
        drop(guard);
    }
    on_threads(|random| match random.u8(..9) {
        0 => hold(wait_or_cancel(
            semaphore.request(1).priority(1).acquire(),
            random,
        )),
        1 => hold(semaphore.clone().blocking_acquire_owned()),
        2 => hold(semaphore.blocking_acquire_timeout(Duration::from_micros(1))),
        3 => {
            let mut polled = PollSemaphore::new(semaphore.clone());
            hold(wait_or_cancel(
                poll_fn(|cx| polled.poll_acquire(cx)),
                random,
            ));
        }
        4 | 5 => hold(wait_or_cancel(barging.acquire(), random)),
        6 => hold(wait_or_cancel(lock.clone().read_owned(), random).map(|it| (*it, it))),
        7 => hold(wait_or_cancel(lock.write(), random).map(|mut guard| {
            write(&mut guard);
            guard.downgrade()
        })),
        _ => hold(RwLockWriteGuard::map(lock.blocking_write(), |value| {
            write(value);
            value
        })),
    });
    assert!(semaphore.try_acquire().is_ok() && barging.try_acquire().is_ok());
    assert_eq!(*lock.try_write().unwrap(), writes.into_inner());
}
