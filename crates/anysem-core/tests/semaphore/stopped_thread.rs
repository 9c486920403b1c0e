//! A signal stops one thread at arbitrary points in its calls. The other's calls must all return.

use std::os::unix::thread::JoinHandleExt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::thread;

use anysem_core::Semaphore;

use crate::task::poll_with;

static SEMAPHORE: Semaphore = Semaphore::new(0);
static STOPPED: AtomicBool = AtomicBool::new(false);
static FINISHED: AtomicBool = AtomicBool::new(false);

extern "C" fn stand_still(_signal: libc::c_int) {
    STOPPED.store(true, SeqCst);
    while STOPPED.load(SeqCst) {
        thread::yield_now();
    }
}

/// Makes every call that must not wait. Returns whether the stopped thread holds the list, which
/// shows in a hand-off that is late.
fn call_everything_then_resume() -> bool {
    let waker = Waker::noop();
    let mut acquire = pin!(SEMAPHORE.request(1).priority(1).acquire());
    assert!(poll_with(acquire.as_mut(), waker).is_pending());
    assert!(SEMAPHORE.try_acquire().is_err());
    assert!(SEMAPHORE.queued() > 0 && SEMAPHORE.available_permits() == 0 && !SEMAPHORE.is_closed());
    assert_eq!(SEMAPHORE.forget_permits(1), 0);
    SEMAPHORE.reduce_permits(1);
    assert_eq!(SEMAPHORE.add_permits_up_to(1, 0), 1);
    SEMAPHORE.add_permits(1);
    // A permit, if there is one, is dropped here.
    let late = poll_with(acquire.as_mut(), waker).is_pending();

    STOPPED.store(false, SeqCst);
    if late {
        drop(futures_executor::block_on(acquire));
    }
    SEMAPHORE.reduce_permits(1);
    late
}

#[test]
#[cfg_attr(miri, ignore = "Miri has no signals")]
fn nobody_waits_for_a_thread_stopped_in_a_call() {
    // SAFETY: the handler only uses atomics and yields.
    unsafe {
        libc::signal(
            libc::SIGUSR1,
            stand_still as *const () as libc::sighandler_t,
        )
    };
    let worker = thread::spawn(|| {
        while !FINISHED.load(SeqCst) {
            assert!(poll_with(pin!(SEMAPHORE.acquire_many(2)), Waker::noop()).is_pending());
        }
    });

    let mut stops_with_the_list_held = 0;
    for _ in 0..100_000 {
        // A signal sent at once would find the worker still where the last one left it.
        thread::sleep(std::time::Duration::from_micros(50));
        // SAFETY: the worker runs until it is told to finish.
        let error = unsafe { libc::pthread_kill(worker.as_pthread_t(), libc::SIGUSR1) };
        assert_eq!(error, 0);
        while !STOPPED.load(SeqCst) {
            thread::yield_now();
        }
        stops_with_the_list_held += usize::from(call_everything_then_resume());
        if stops_with_the_list_held == 20 {
            break;
        }
    }
    FINISHED.store(true, SeqCst);
    worker.join().unwrap();
    assert_eq!(stops_with_the_list_held, 20);
    assert_eq!((SEMAPHORE.available_permits(), SEMAPHORE.queued()), (0, 0));
}
