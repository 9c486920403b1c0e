//! Real threads acquire, cancel and change wakers at random. Made for the sanitizers: every waiter
//! is freed the moment its future ends, and the mutex guards a plain value.
//!
//! `ANYSEM_STRESS_ROUNDS` sets the rounds for each thread.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::thread;

use anysem_core::{BargingSemaphore, Mutex, Semaphore};
use fastrand::Rng;

use crate::task::Task;

fn on_threads(round: impl Fn(&mut Rng) + Sync) {
    let rounds = std::env::var("ANYSEM_STRESS_ROUNDS").map_or(5_000, |rounds| {
        rounds
            .parse()
            .expect("ANYSEM_STRESS_ROUNDS is not a number")
    });
    thread::scope(|scope| {
        for seed in 0..4 {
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
