//! `critical-section` with `std` on. A Unix signal stands for an interrupt, and the critical section
//! masks it. Without that feature, the handler waits for the thread that it interrupted.

use std::cell::Cell;
use std::os::unix::thread::JoinHandleExt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anysem::{Pool, Semaphore};

static SECTION_IS_TAKEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// While this thread is in the section: whether the signal was masked before.
    static WAS_MASKED: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Masks or unmasks the signal, and returns whether it was masked.
fn set_masked(masked: bool) -> bool {
    let how = if masked {
        libc::SIG_BLOCK
    } else {
        libc::SIG_UNBLOCK
    };
    // SAFETY: both sets are local, and are filled before they are read.
    unsafe {
        let (mut signals, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGUSR1);
        libc::pthread_sigmask(how, &signals, &mut before);
        libc::sigismember(&before, libc::SIGUSR1) == 1
    }
}

struct MaskSignal;
critical_section::set_impl!(MaskSignal);

// SAFETY: the mask keeps the handler out, and the flag other threads.
unsafe impl critical_section::Impl for MaskSignal {
    unsafe fn acquire() -> bool {
        let was_masked = set_masked(true);
        let is_outermost = WAS_MASKED.get().is_none();
        if is_outermost {
            while SECTION_IS_TAKEN.swap(true, SeqCst) {
                thread::yield_now();
            }
            WAS_MASKED.set(Some(was_masked));
        }
        is_outermost
    }

    unsafe fn release(is_outermost: bool) {
        if is_outermost {
            let was_masked = WAS_MASKED.take() == Some(true);
            SECTION_IS_TAKEN.store(false, SeqCst);
            set_masked(was_masked);
        }
    }
}

static SEMAPHORE: Semaphore = Semaphore::new(0);
static POOL: Pool = Pool::new(1);
static HANDLED: AtomicUsize = AtomicUsize::new(0);

/// Uses the core's list, and the lock of a pattern.
fn queue_and_cancel() {
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(pin!(SEMAPHORE.acquire()).poll(cx).is_pending());
    assert!(pin!(POOL.acquire()).poll(cx).is_pending());
    POOL.set_limit(1);
}

extern "C" fn on_signal(_signal: libc::c_int) {
    queue_and_cancel();
    HANDLED.fetch_add(1, SeqCst);
}

#[test]
fn a_handler_may_queue_and_cancel_whatever_it_interrupts() {
    const SIGNALS: usize = 500;
    let _slot = POOL.try_acquire().unwrap();
    // SAFETY: that the handler is safe to run at any point is what this tests.
    unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as libc::sighandler_t) };
    let worker = thread::spawn(|| {
        while HANDLED.load(SeqCst) < SIGNALS {
            queue_and_cancel();
        }
    });

    for sent in 1..=SIGNALS {
        // SAFETY: the worker runs until it has handled every signal.
        let error = unsafe { libc::pthread_kill(worker.as_pthread_t(), libc::SIGUSR1) };
        assert_eq!(error, 0);
        let start = Instant::now();
        while HANDLED.load(SeqCst) < sent {
            assert!(
                start.elapsed().as_secs() < 30,
                "the handler of signal {sent} hangs"
            );
            thread::sleep(Duration::from_micros(50));
        }
    }
    worker.join().unwrap();
    assert_eq!(SEMAPHORE.queued(), 0);
}

#[test]
fn a_thread_may_still_block() {
    let semaphore = Semaphore::new(0);
    thread::scope(|scope| {
        scope.spawn(|| semaphore.blocking_acquire().unwrap().forget());
        while semaphore.queued() == 0 {
            thread::yield_now();
        }
        semaphore.add_permits(3);
    });
    assert_eq!(semaphore.available_permits(), 2);
}
